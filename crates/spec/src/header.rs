//! Generates `mpi.h`.

use crate::{Abi, Direction, Form, Parameter, constants, procedures};

/// The text of `mpi.h` for the standard ABI.
pub fn header() -> String {
    include_str!("mpi.h.in")
        .replace("@CONSTANTS@\n", &definitions())
        .replace("@PROTOTYPES@\n", &prototypes(Abi::Standard))
}

fn definitions() -> String {
    let mut text = String::new();
    for constant in constants() {
        let Some(value) = constant.value(Abi::Standard) else {
            continue;
        };
        // A plain integer also works in `#if`.
        let value = match constant.c_type {
            "int" if value < 0 => format!("({value})"),
            "int" => value.to_string(),
            c_type => format!("(({c_type}){value})"),
        };
        text += &format!("#define {:36} {value}\n", constant.name);
    }
    text
}

/// The C declarations of every function in `abi`, under both its `MPI` and `PMPI` names.
pub fn prototypes(abi: Abi) -> String {
    let mut text = String::new();
    for procedure in procedures() {
        let returns = procedure.returns.map_or("int", |kind| kind.c_type(false));
        for symbol in procedure.symbols(abi) {
            let declarations: Vec<_> = (procedure.parameters.iter())
                .filter(|each| symbol.large || !each.large_only)
                .map(|each| declaration(each, symbol.large))
                .collect();
            let list = match declarations.join(", ") {
                list if list.is_empty() => "void".to_owned(),
                list => list,
            };
            for prefix in ["", "P"] {
                text += &format!("{returns} {prefix}{}({list});\n", symbol.name);
            }
        }
    }
    text
}

fn declaration(parameter: &Parameter, large: bool) -> String {
    let Parameter { name, kind, .. } = parameter;
    let c_type = kind.c_type(large);
    let read_only = parameter.direction == Direction::In && !parameter.mutable;
    let qualifier = if read_only { "const " } else { "" };
    match kind.form {
        Form::Varargs => c_type.to_owned(),
        Form::Triplets => format!("{c_type} {name}[][3]"),
        Form::Opaque | Form::Callback => format!("{c_type} {name}"),
        _ if parameter.is_value() => format!("{c_type} {name}"),
        Form::String => format!("{qualifier}{c_type}* {name}"),
        _ if parameter.length.is_some() => format!("{qualifier}{c_type} {name}[]"),
        _ => format!("{qualifier}{c_type}* {name}"),
    }
}
