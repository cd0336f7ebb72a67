//! Generates the Fortran entry points. Each converts its arguments and calls the C function:
//! `mpi_send_` calls `MPI_Send` and `pmpi_send_` calls `PMPI_Send`, so a profiling library sees a
//! call once, whether it wraps the C name, the Fortran name or both.

use std::collections::BTreeMap;

use super::Specific;
use crate::{Direction, Form, Parameter};

/// Rust source for the Fortran library.
pub fn entries() -> String {
    let (mut imports, mut functions) = (BTreeMap::new(), BTreeMap::new());
    for specific in Specific::all().map(Specific::implementation) {
        for prefix in ["", "P"] {
            functions.insert(specific.symbol(prefix), function(specific, prefix));
            if !specific.is_own() {
                let name = format!("{prefix}{}", specific.c_name());
                imports.insert(name.clone(), import(specific, &name));
            }
        }
    }
    let imports: String = imports.into_values().collect();
    let functions: String = functions.into_values().collect();
    format!("unsafe extern \"C\" {{\n{imports}}}\n{functions}")
}

/// A handle or an integer of 32 bits travels in the same register as one of 64, so one declaration
/// serves both ABIs.
fn import(specific: Specific, name: &str) -> String {
    let parameters = specific.parameters().map(|each| match each.kind.form {
        _ if !each.is_value() => "_: Place, ",
        Form::Integer => "_: i64, ",
        _ => "_: usize, ",
    });
    let parameters: String = parameters.collect();
    format!("pub fn {name}({parameters}) -> {};\n", result(specific))
}

fn result(specific: Specific) -> &'static str {
    let returns = specific.procedure.returns;
    returns.map_or("i32", |kind| kind.rust_type(crate::Abi::Standard, false))
}

fn function(specific: Specific, prefix: &str) -> String {
    let mut signature: String = (specific.dummies())
        .map(|each| format!("{}: Place, ", each.rust_name()))
        .collect();
    let (returns, end) = match specific.procedure.returns {
        Some(_) => (result(specific), "code"),
        None if specific.has_ierror() => ("()", "report(ierror, code)"),
        None => ("()", ""),
    };
    if specific.has_ierror() {
        signature += "ierror: Place, ";
    }
    for text in specific.dummies().filter(|each| is_text(each)) {
        signature += &format!("{}_chars: u32, ", text.name);
    }

    let mut body = Body {
        specific,
        before: String::new(),
        arguments: Vec::new(),
        after: String::new(),
        typed_buffer: None,
    };
    specific.parameters().for_each(|each| body.pass(each));
    let (before, arguments, after) = (body.before, body.arguments.join(", "), body.after);
    let callee = match specific.procedure.body {
        Some(own) if specific.is_own() => own.to_owned(),
        _ => format!("{prefix}{}", specific.c_name()),
    };
    format!(
        "#[unsafe(no_mangle)]\nunsafe extern \"C\" fn {}({signature}) -> {returns} {{ unsafe {{\n\
         {before}let code = {callee}({arguments});\n{after}{end} }} }}\n",
        specific.symbol(prefix)
    )
}

/// Whether Fortran passes its length after all other arguments.
fn is_text(parameter: &Parameter) -> bool {
    parameter.kind.form == Form::String || matches!(parameter.kind.name, "argv" | "argvs")
}

/// The statements around the C call. The converted form of the parameter `x` is the variable `c_x`.
struct Body {
    specific: Specific,
    before: String,
    arguments: Vec<String>,
    after: String,
    /// The buffer that has chosen the count and the datatype that come next.
    typed_buffer: Option<&'static str>,
}

impl Body {
    fn pass(&mut self, parameter: &'static Parameter) {
        let (role, place) = (self.specific.role(parameter), parameter.rust_name());
        let argument = match parameter.kind.form {
            _ if role == "absent" => "0 as _".to_owned(),
            Form::Integer if let Some(buffer) = self.typed_buffer => format!("c_{buffer}.count"),
            Form::Handle if let Some(buffer) = self.typed_buffer.take() => {
                format!("c_{buffer}.datatype")
            }
            Form::Integer => self.integer(parameter),
            Form::Handle | Form::Request => self.handle(parameter),
            Form::Buffer => self.buffer(parameter),
            Form::Status => format!("sentinels::status({place})"),
            Form::Callback if self.specific.has_role("adapted") => {
                let index = self.callbacks().position(|each| each == place);
                let (index, large) = (index.expect("it is one"), self.specific.large);
                let kind = parameter.kind.name;
                format!("callbacks::{kind}::<{index}, {large}>({place})")
            }
            Form::Callback | Form::Triplets => place,
            _ if is_text(parameter) => self.text(parameter),
            _ => self.pointer(parameter),
        };
        self.arguments.push(argument);
    }

    /// Keeps what `expression` makes until the function ends, and passes its `pointer`.
    fn hold(&mut self, parameter: &Parameter, expression: &str) -> String {
        let name = parameter.name;
        self.before += &format!("let mut c_{name} = {expression};\n");
        format!("c_{name}.pointer()")
    }

    fn find(&self, wanted: impl Fn(&Parameter) -> bool) -> Option<&'static Parameter> {
        self.specific.parameters().find(|each| wanted(each))
    }

    fn callbacks(&self) -> impl Iterator<Item = String> + use<> {
        let all = self.specific.parameters();
        (all.filter(|each| each.kind.form == Form::Callback)).map(Parameter::rust_name)
    }

    fn value(&self, parameter: &Parameter) -> String {
        let wide = parameter.kind.is_wide(self.specific.large);
        let narrowed = self.specific.role(parameter) == "narrow";
        let read = if wide && !narrowed { "long" } else { "int" };
        format!("{read}({})", parameter.rust_name())
    }

    /// The number of elements in an array that has to be converted, or of blocks in a buffer.
    fn length(&self, array: &Parameter) -> String {
        let if_in_place = |then, otherwise| {
            let sendbuf = &self.arguments[0];
            format!("if lengths::is_in_place({sendbuf}) {{ {then} }} else {{ {otherwise} }}")
        };
        let length = match (self.specific.role(array), array.length) {
            ("per_peer", _) => "lengths::of(comm).peers".to_owned(),
            ("per_peer_unless_in_place", _) => if_in_place("0", "lengths::of(comm).peers"),
            ("per_member", _) => "lengths::of(comm).members".to_owned(),
            ("per_member_if_in_place", _) => if_in_place("lengths::of(comm).members", "1"),
            ("per_source", _) => "lengths::of(comm).sources".to_owned(),
            ("per_destination", _) => "lengths::of(comm).destinations".to_owned(),
            (_, None | Some("")) => "int(count)".to_owned(),
            (_, Some(name)) => self.value(self.find(|each| each.name == name).expect(name)),
        };
        match array.root_only {
            true => format!("if lengths::is_root(root, comm) {{ {length} }} else {{ 0 }}"),
            false => length,
        }
    }

    fn integer(&mut self, parameter: &Parameter) -> String {
        let place = parameter.rust_name();
        let conversion = match (self.specific.role(parameter), parameter.is_scalar()) {
            _ if parameter.is_value() => return self.value(parameter),
            ("optional_array", _) => return format!("sentinels::array({place})"),
            ("narrow", true) => format!("Narrowed::new({place})"),
            ("narrow", false) => format!("Addresses::new({place}, {})", self.length(parameter)),
            ("position", true) => format!("Positions::one({place})"),
            ("position", false) => format!("Positions::some({place}, outcount)"),
            ("terminated", _) => format!("text::Length::new({place})"),
            _ => return place,
        };
        self.hold(parameter, &conversion)
    }

    fn handle(&mut self, parameter: &Parameter) -> String {
        let (name, place) = (parameter.name, parameter.rust_name());
        let length = match parameter.is_scalar() {
            true => "1".to_owned(),
            false => self.length(parameter),
        };
        if parameter.kind.form == Form::Request && parameter.direction != Direction::Out {
            let purpose = match self.specific.role(parameter) {
                "started" => "Start",
                "freed" => "Free",
                _ => "Complete",
            };
            self.before += &format!("let _watch = watch({place}, {length}, Purpose::{purpose});\n");
        }
        if parameter.is_value() {
            return format!("handle({place})");
        }
        if parameter.is_scalar() {
            return self.hold(parameter, &format!("HandlePlace::new({place})"));
        }
        self.before += &format!("let mut c_{name} = Handles::default();\n");
        if parameter.direction != Direction::In {
            self.after += &format!("c_{name}.store({place});\n");
        }
        format!("c_{name}.load({place}, {length})")
    }

    /// The count and datatype of what a buffer must hold. The count is 0 where the arguments that
    /// give it are arrays, or may not be significant on this rank.
    fn elements(&self, buffer: &Parameter) -> String {
        let rest = self.specific.parameters();
        let rest = rest.skip_while(|each| each.name != buffer.name);
        let mut rest = rest.skip_while(|each| each.kind.form == Form::Buffer);
        let mut next = |kind| {
            rest.next()
                .filter(|it| it.kind.name == kind && it.is_value())
        };
        let Some((count, datatype)) = next("count").zip(next("datatype")) else {
            return "(0, 0)".to_owned();
        };
        let mut count = self.value(count);
        if self.specific.role(buffer).starts_with("per_") {
            count += &format!(".saturating_mul({})", self.length(buffer));
        }
        if self.find(|each| each.kind.name == "root").is_some() {
            count = format!("if lengths::of(comm).is_inter {{ 0 }} else {{ {count} }}");
        }
        format!("({count}, handle({}))", datatype.rust_name())
    }

    /// Chooses what becomes of an array section with gaps: see the library's `choice` module.
    fn buffer(&mut self, parameter: &'static Parameter) -> String {
        let (name, place) = (parameter.name, parameter.rust_name());
        if !self.specific.f08 {
            let convert = if parameter.mutable {
                "attached"
            } else {
                "buffer"
            };
            return format!("sentinels::{convert}({place})");
        }
        let written = parameter.direction != Direction::In;
        let copied = format!(
            "copied({place}, {written}, || {})",
            self.elements(parameter)
        );
        if !parameter.asynchronous {
            return self.hold(parameter, &format!("Choice::{copied}"));
        }
        let specific = self.specific;
        let has =
            |kinds: &[&str]| (specific.parameters()).any(|each| kinds.contains(&each.kind.name));
        let has_request = has(&["request"]);
        let is_collective = has_request && has(&["comm"]) && !has(&["tag"]);
        let rest = self.specific.parameters();
        let next: Vec<_> = rest.skip_while(|each| each.name != name).collect();
        let choice = match next[..] {
            _ if is_collective => copied,
            [_, count, datatype, ..] if count.kind.name == "count" => {
                self.typed_buffer = Some(name);
                let (count, datatype) = (self.value(count), datatype.rust_name());
                // One-sided calls use their buffers until the end of the epoch.
                let may_copy = has_request && !has(&["win"]);
                format!("typed({place}, {count}, handle({datatype}), {written}, {may_copy})")
            }
            _ if has(&["count", "elements", "memory_size"]) => format!("contiguous({place})"),
            _ => format!("first_element({place})"),
        };
        if has_request {
            self.after += &format!("c_{name}.outlive(c_request.value, code);\n");
        }
        self.hold(parameter, &format!("Choice::{choice}"))
    }

    fn text(&mut self, parameter: &Parameter) -> String {
        let text = format!("{}, {}_chars", parameter.rust_name(), parameter.name);
        let at_root = "lengths::is_root(root, comm)";
        let conversion = match (self.specific.role(parameter), parameter.kind.name) {
            ("commands", _) => format!("Lists::commands({text}, {})", self.length(parameter)),
            (_, "argvs") => format!("Lists::several({text}, {})", self.length(parameter)),
            (_, "argv") => format!("Lists::arguments({text}, {at_root})"),
            ("verbatim", _) => format!("Input::verbatim({text})"),
            _ if parameter.direction == Direction::In => format!("Input::trimmed({text})"),
            _ => format!("Output::new({text})"),
        };
        self.hold(parameter, &format!("text::{conversion}"))
    }

    fn pointer(&mut self, parameter: &Parameter) -> String {
        let place = parameter.rust_name();
        let conversion = match self.specific.role(parameter) {
            "allocated" | "logical" => return place,
            "adapted" => {
                let callbacks = Vec::from_iter(self.callbacks()).join(", ");
                return format!("callbacks::state([{callbacks}], {place})");
            }
            "detached" if self.specific.f08 => format!("Detached::new({place})"),
            "detached" => "Detached::new(0 as _)".to_owned(),
            "narrow" => format!("Announced::new({place}, 4)"),
            _ => format!("Announced::new({place}, 8)"),
        };
        self.hold(parameter, &conversion)
    }
}
