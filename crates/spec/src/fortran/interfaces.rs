//! Generates the interface blocks of the modules `mpi` and `mpi_f08`.

use std::collections::BTreeSet;

use super::{Specific, bound_procedures};
use crate::{Abi, Direction, Form, Kind, Parameter};

pub fn interfaces(f08: bool) -> String {
    let mut text = String::new();
    for procedure in bound_procedures() {
        let mut forms = Specific::of(procedure);
        forms.retain(|form| form.f08 == f08 && form.exists_in(Abi::Standard));
        // A large-count form that overloading cannot tell from the plain one is left out, or has a
        // generic name of its own if it differs in its callback (MPI 5.0, 19.2).
        let apart = forms.pop_if(|form| form.large && !has_other_integers(*form));
        let apart =
            apart.filter(|form| form.dummies().any(|each| each.kind.form == Form::Callback));
        for prefix in ["", "P"] {
            text += &block(prefix, &forms);
            text += &block(prefix, apart.as_slice());
        }
    }
    text
}

fn has_other_integers(large: Specific) -> bool {
    let differs = |kind: &Kind| kind.is_wide(true) != kind.is_wide(false);
    large.dummies().any(|each| differs(each.kind))
}

fn block(prefix: &str, forms: &[Specific]) -> String {
    let generic = match forms {
        [] => return String::new(),
        // A generic name would hold each argument to its rank, which old programs do not heed.
        [only] if !only.f08 => String::new(),
        [first, ..] => format!(" {prefix}{}", first.c_name()),
    };
    let bodies: String = forms.iter().map(|form| body(prefix, *form)).collect();
    format!("interface{generic}\n{bodies}end interface\n")
}

fn body(prefix: &str, specific: Specific) -> String {
    let name = format!("{prefix}{}", specific.name());
    let mut names: Vec<_> = specific.dummies().map(|each| each.name).collect();
    let mut lines: Vec<_> = (specific.dummies())
        .map(|each| declaration(specific, each))
        .collect();
    if specific.has_ierror() {
        let optional = if specific.f08 { ", optional" } else { "" };
        names.push("ierror");
        lines.push(format!("integer{optional}, intent(out) :: ierror"));
    }
    let mut unit = "subroutine";
    if let Some(kind) = specific.procedure.returns {
        unit = "function";
        lines.push(format!("{} :: {name}", number_type(kind, false)));
    }
    let words = lines.iter().flat_map(|line| line.split(['(', ')', ',']));
    let imports = words.filter(|word| word.starts_with("MPI_") || *word == "c_ptr");
    let imports: BTreeSet<_> = imports.collect();
    let imports: String = (imports.iter().map(|each| format!("import :: {each}\n"))).collect();
    let binding = match specific.is_bind_c() {
        true => format!(" &\nbind(C, name=\"{name}\")"),
        false => String::new(),
    };
    format!(
        "{unit} {name}({}){binding}\n{imports}implicit none\n{}\nend {unit}\n",
        names.join(", &\n"),
        lines.join("\n")
    )
}

fn number_type(kind: &Kind, large: bool) -> &'static str {
    match kind.c_type(large) {
        _ if kind.name == "flag" => "logical",
        "MPI_Aint" => "integer(MPI_ADDRESS_KIND)",
        "MPI_Count" => "integer(MPI_COUNT_KIND)",
        "MPI_Offset" => "integer(MPI_OFFSET_KIND)",
        "double" => "double precision",
        _ => "integer",
    }
}

fn declaration(specific: Specific, parameter: &Parameter) -> String {
    let Parameter { name, kind, .. } = parameter;
    let (f08, role) = (specific.f08, specific.role(parameter));
    let is_array = parameter.length.is_some();
    let shape = if is_array { "(*)" } else { "" };
    let intent = match (parameter.direction, kind.form) {
        // The standard has INTENT(IN), by which gfortran misses what a callback stores there.
        _ if role == "adapted" => ", target",
        (Direction::In, _) if !parameter.mutable => ", intent(in)",
        (Direction::Out, Form::Integer | Form::Handle | Form::Request) if !is_array && f08 => {
            ", intent(out)"
        }
        // Constants may stand for the others, or the call may leave them as they are.
        _ => "",
    };
    // Without TARGET, gfortran takes it that no later call can reach the buffer.
    let lasting = match (parameter.asynchronous, f08) {
        (true, true) => ", asynchronous, target",
        (true, false) => ", target",
        (false, _) => "",
    };
    let c_type = kind.c_type(specific.large);
    let (data_type, shape) = match (kind.form, kind.name) {
        (Form::Buffer, _) if f08 => {
            return format!("type(*){intent}{lasting} :: {name}(..)");
        }
        _ if kind.form == Form::Buffer || (role == "detached" && !f08) => {
            return format!(
                "!GCC$ ATTRIBUTES NO_ARG_CHECK :: {name}\ntype(*){lasting} :: {name}(*)"
            );
        }
        (Form::Callback, _) if f08 => {
            return format!("procedure({}) :: {name}", c_type.trim_end_matches('*'));
        }
        (Form::Callback, _) => return format!("external :: {name}"),
        (Form::Handle | Form::Request, _) if f08 => (&*format!("type({c_type})"), shape),
        (Form::Handle | Form::Request, _) => ("integer", shape),
        (_, "f08_status") => ("type(MPI_Status)", ""),
        (_, "status") if f08 => ("type(MPI_Status)", shape),
        (Form::Status, _) if is_array => ("integer", "(MPI_STATUS_SIZE,*)"),
        (Form::Status, _) => ("integer", "(MPI_STATUS_SIZE)"),
        (Form::Triplets, _) => ("integer", "(3,*)"),
        (Form::String, _) => ("character(len=*)", ""),
        (_, "argv") => ("character(len=*)", "(*)"),
        (_, "argvs") => ("character(len=*)", "(count,*)"),
        _ if role == "narrow" => ("integer", shape),
        _ if role == "logical" => ("logical", ""),
        _ if matches!(role, "allocated" | "detached") && (f08 || specific.c_ptr) => {
            ("type(c_ptr)", "")
        }
        (Form::Opaque, _) => ("integer(MPI_ADDRESS_KIND)", ""),
        _ => (number_type(kind, specific.large), shape),
    };
    format!("{data_type}{intent} :: {name}{shape}")
}
