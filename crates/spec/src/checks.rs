//! Generates, for each procedure, the function that checks its arguments and calls its body.
//!
//! A parameter is wrapped in a type of the front end's `arguments` module, which knows its name,
//! width and error class. The type that the body asks for then selects the conversion. Scalar
//! outputs are not passed to the body: it returns them.

use crate::{Direction, Form, Parameter, Procedure, procedures};

/// Rust source for the front end's `checked` module.
pub fn checks() -> String {
    procedures().iter().map(function).collect()
}

fn function(procedure: &Procedure) -> String {
    let mut parameters = String::new();
    for parameter in procedure.fixed_parameters() {
        let raw_type = match parameter.kind.form {
            _ if !parameter.is_value() => "*mut c_void",
            Form::Integer => "i64",
            _ => "usize",
        };
        parameters += &format!("{}: {raw_type}, ", parameter.rust_name());
    }
    let name = procedure.rust_name();
    let body = procedure
        .body
        .unwrap_or_else(|| panic!("{} has no body", procedure.name));
    match procedure.returns {
        None => {
            let block = checked_call(procedure, body);
            format!("pub unsafe fn {name}({parameters}entry: Entry) -> i32 {{\n{block}}}\n")
        }
        Some(kind) => {
            let returns = if kind.form == Form::Real {
                "f64"
            } else {
                "i64"
            };
            let block = plain_call(procedure, body);
            format!("pub unsafe fn {name}({parameters}) -> {returns} {{ {block} }}\n")
        }
    }
}

/// A procedure that returns a value cannot fail, so its body takes the bare integers.
fn plain_call(procedure: &Procedure, body: &str) -> String {
    let arguments: Vec<_> = (procedure.fixed_parameters())
        .map(|each| format!("{} as _", each.rust_name()))
        .collect();
    format!("{body}({}) as _", arguments.join(", "))
}

fn checked_call(procedure: &Procedure, body: &str) -> String {
    let Procedure {
        name,
        anytime,
        no_handler,
        ..
    } = procedure;
    let subject = match procedure.subject() {
        Some(subject) => {
            format!(
                "Subject::of::<{}>({})",
                object_type(subject),
                subject.rust_name()
            )
        }
        None if let Some((handler, made)) = procedure.given_handler() => {
            format!(
                "Subject::given::<{}>({})",
                object_type(made),
                handler.rust_name()
            )
        }
        _ if *no_handler => "Subject::NO_HANDLER".to_owned(),
        _ => "Subject::NONE".to_owned(),
    };

    let [
        mut wrappers,
        mut arguments,
        mut results,
        mut stores,
        mut on_error,
    ] = [const { String::new() }; 5];
    for parameter in procedure.fixed_parameters() {
        let (variable, result) = (parameter.rust_name(), format!("new_{}", parameter.name));
        wrappers += &format!("        let {variable} = {};\n", wrapper(parameter));
        if parameter.is_scalar() && parameter.direction == Direction::Out && !parameter.always {
            let guard = if parameter.large_only {
                "if entry.large "
            } else {
                ""
            };
            wrappers += &format!("        {guard}{{ {variable}.require()?; }}\n");
            if parameter.kind.form == Form::Handle {
                on_error += &format!(".inspect_err(|_| {variable}.abandon())");
            }
            results += &format!("{result}, ");
            stores += &format!("        {guard}{{ Output::store({result}, &{variable})?; }}\n");
        } else if parameter.hint {
            wrappers += &format!("        let _: Option<&Info> = Input::read(&{variable})?;\n");
        } else {
            arguments += &format!("Input::read(&{variable})?, ");
        }
    }
    let results = results.trim_end_matches(", ");
    let (body, constants) = match body.strip_suffix(')').and_then(|call| call.split_once('(')) {
        Some((body, constants)) => (body, format!("{constants}, ")),
        None => (body, String::new()),
    };
    let (run, closure) = match procedure.hot {
        true => ("run", "#[inline(always)]"),
        false => ("run_shared", "&"),
    };
    format!(
        "    Call::{run}(&{name:?}, entry, {subject}, {anytime}, {closure} |call| unsafe {{\n\
         {wrappers}        let ({results}) = {body}(call, {constants}{arguments}){on_error}?;\n\
         {stores}        Ok(())\n    }})\n"
    )
}

/// The front end's alias for the objects of a handle's kind, such as `objects::Comm`.
fn object_type(parameter: &Parameter) -> String {
    let (initial, rest) = parameter.kind.name.split_at(1);
    format!("objects::{}{rest}", initial.to_uppercase())
}

fn wrapper(parameter: &Parameter) -> String {
    let Parameter { name, kind, .. } = parameter;
    let (value, scalar) = (parameter.is_value(), parameter.is_scalar());
    let class = format!(", ErrorClass::{}", kind.error_class);
    let width = format!(
        "{class}, {}",
        match (kind.is_wide(false), kind.is_wide(true)) {
            (false, true) => "entry.large",
            (true, _) => "true",
            (false, false) => "false",
        }
    );
    let object = object_type(parameter);
    let (wrapper, extra) = match kind.form {
        Form::Integer if value => ("Int".to_owned(), class.as_str()),
        Form::Integer if scalar => ("IntPlace".to_owned(), width.as_str()),
        Form::Integer | Form::Triplets => ("Ints".to_owned(), width.as_str()),
        Form::Handle if value => (format!("Handle::<{object}>"), ""),
        Form::Handle if scalar => (format!("HandlePlace::<{object}>"), ""),
        Form::Handle => (format!("Handles::<{object}>"), ""),
        Form::Request if value => ("Request".to_owned(), ""),
        Form::Request => ("Requests".to_owned(), ""),
        Form::Status => ("StatusPlace".to_owned(), ""),
        Form::String => ("Text".to_owned(), ""),
        Form::Callback => ("Callback".to_owned(), ""),
        Form::Buffer | Form::Opaque | Form::Token => ("Address".to_owned(), ""),
        Form::Real | Form::Varargs => unreachable!("no fixed parameter has the kind {}", kind.name),
    };
    format!(
        "{wrapper}::new(call, {name:?}, {} as _{extra})",
        parameter.rust_name()
    )
}
