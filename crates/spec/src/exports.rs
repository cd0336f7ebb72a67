//! Generates the exported C functions of one ABI.
//!
//! Each only widens its arguments and jumps to the function that [`crate::checks`] made for the
//! procedure, so that everything else is compiled once for all ABIs and count widths. The front
//! end's `export!` puts the tools' hook before that.

use crate::{Abi, Parameter, Procedure, Symbol, procedures};

/// The most parameters that a procedure has.
pub const MAX_ARGUMENTS: usize = 13;

/// Rust source for the crate that builds the library of `abi`.
pub fn exports(abi: Abi) -> String {
    let mut source = String::from(
        "use std::ffi::c_void;\n\
         use weft_abi::{Abi, Entry, checked, export, express, hooks::Function};\n",
    );
    source += &format!(
        "#[unsafe(no_mangle)]\nunsafe extern \"C\" fn weft_constant(name: *const c_void) -> isize \
         {{ unsafe {{ weft_abi::fortran::constant(name.cast(), Abi::{abi:?}) }} }}\n"
    );
    for (name, facts) in [("describe_comm", 5), ("describe_datatype", 3)] {
        source += &format!(
            "#[unsafe(no_mangle)]\nextern \"C\" fn weft_{name}(handle: usize, facts: &mut [i64; {facts}]) \
             {{ *facts = weft_abi::fortran::{name}(handle, Abi::{abi:?}) }}\n"
        );
    }
    for (index, procedure) in procedures().iter().enumerate() {
        for symbol in procedure.symbols(abi) {
            source += &functions(index, procedure, &symbol, abi);
        }
    }
    source
}

/// The `MPI_` and `PMPI_` functions of one symbol.
fn functions(index: usize, procedure: &Procedure, symbol: &Symbol, abi: Abi) -> String {
    let large = symbol.large;
    let rust_type = |parameter: &Parameter| match parameter.is_value() {
        true => parameter.kind.rust_type(abi, large),
        false => "*mut c_void",
    };
    let mut parameters = Vec::new();
    let mut arguments = String::new();
    for parameter in procedure.fixed_parameters() {
        if parameter.large_only && !large {
            arguments += "0 as _, ";
        } else {
            let name = parameter.rust_name();
            parameters.push(format!("{name}: {}", rust_type(parameter)));
            arguments += &format!("{name} as _, ");
        }
    }
    let function = procedure.rust_name();
    let entry = format!("Entry {{ abi: Abi::{abi:?}, large: {large} }}");
    let express = match procedure.express {
        true => format!("if express::{function}({arguments}{entry}) {{ return 0; }}"),
        false if procedure.empty => skip_if_empty(procedure, &entry),
        false => String::new(),
    };
    let returns = match procedure.returns {
        Some(kind) => kind.rust_type(abi, large),
        None => {
            arguments += &entry;
            "i32"
        }
    };
    let (name, count, parameters) = (&symbol.name, parameters.len(), parameters.join(", "));
    assert!(count <= MAX_ARGUMENTS, "{name} has too many parameters");
    let rest = format!(
        "({parameters}) -> {returns} {{ unsafe {{ {express} checked::{function}({arguments}) as _ }} }}\n"
    );
    let names = [name.clone(), format!("P{name}")];
    // The tools have no use for clocks and conversions.
    if procedure.returns.is_some() {
        let export = |name| format!("#[unsafe(no_mangle)]\nunsafe extern \"C\" fn {name}{rest}");
        return names.map(export).concat();
    }
    let plain = name.to_lowercase();
    let hook = format!("Function::new({index}, {count}, {entry})");
    let export = |name| format!("export!({name}({parameters}) = {plain}, {hook});\n");
    format!("unsafe extern \"C\" fn {plain}{rest}") + &names.map(export).concat()
}

/// The short cut of a collective that is marked `@empty`.
fn skip_if_empty(procedure: &Procedure, entry: &str) -> String {
    let all = |kind: &str| {
        let parameters = procedure
            .fixed_parameters()
            .filter(|it| it.kind.name == kind);
        let values: Vec<_> = parameters
            .map(|it| format!("{} as _", it.rust_name()))
            .collect();
        format!("[{}]", values.join(", "))
    };
    let fields =
        ["datatype", "op", "root", "comm", "request"].map(|kind| format!("{kind}: &{}", all(kind)));
    let (counts, fields) = (all("count"), fields.join(", "));
    format!(
        "if {counts}.iter().all(|&count: &i64| count == 0) \
         && (express::Empty {{ {fields} }}).skip({entry}).is_some() {{ return 0; }}"
    )
}
