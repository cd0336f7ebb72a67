//! Generates the exported C functions of one ABI.
//!
//! Each only widens its arguments and jumps to the function that [`crate::checks`] made for the
//! procedure, so that everything else is compiled once for all ABIs and count widths.

use crate::{Abi, Parameter, Procedure, Symbol, procedures};

/// Rust source for the crate that builds the library of `abi`.
pub fn exports(abi: Abi) -> String {
    let mut source =
        String::from("use std::ffi::c_void;\nuse weft_abi::{Abi, Entry, checked, express};\n");
    for procedure in procedures() {
        for symbol in procedure.symbols(abi) {
            let rest = signature_and_block(procedure, &symbol, abi);
            for prefix in ["", "P"] {
                let name = &symbol.name;
                source +=
                    &format!("#[unsafe(no_mangle)]\nunsafe extern \"C\" fn {prefix}{name}{rest}");
            }
        }
    }
    source
}

fn signature_and_block(procedure: &Procedure, symbol: &Symbol, abi: Abi) -> String {
    let large = symbol.large;
    let rust_type = |parameter: &Parameter| match parameter.is_value() {
        true => parameter.kind.rust_type(abi, large),
        false => "*mut c_void",
    };
    let mut parameters = String::new();
    let mut arguments = String::new();
    for parameter in procedure.fixed_parameters() {
        if parameter.large_only && !large {
            arguments += "0 as _, ";
        } else {
            let name = parameter.rust_name();
            parameters += &format!("{name}: {}, ", rust_type(parameter));
            arguments += &format!("{name} as _, ");
        }
    }
    let function = procedure.rust_name();
    let entry = format!("Entry {{ abi: Abi::{abi:?}, large: {large} }}");
    let express = match procedure.express {
        true => format!("if express::{function}({arguments}{entry}) {{ return 0; }}"),
        false => String::new(),
    };
    let returns = match procedure.returns {
        Some(kind) => kind.rust_type(abi, large),
        None => {
            arguments += &entry;
            "i32"
        }
    };
    format!(
        "({parameters}) -> {returns} {{ unsafe {{ {express} checked::{function}({arguments}) as _ }} }}\n"
    )
}
