//! The procedures: one line each, in a file for each chapter of the standard.

use std::sync::LazyLock;

use crate::{Abi, Form, Kind};

const CHAPTERS: [&str; 18] = [
    include_str!("../table/attributes.txt"),
    include_str!("../table/collectives.txt"),
    include_str!("../table/communicators.txt"),
    include_str!("../table/conversions.txt"),
    include_str!("../table/datatypes.txt"),
    include_str!("../table/environment.txt"),
    include_str!("../table/errors.txt"),
    include_str!("../table/extensions.txt"),
    include_str!("../table/groups.txt"),
    include_str!("../table/info.txt"),
    include_str!("../table/io.txt"),
    include_str!("../table/one_sided.txt"),
    include_str!("../table/point_to_point.txt"),
    include_str!("../table/processes.txt"),
    include_str!("../table/requests.txt"),
    include_str!("../table/sessions.txt"),
    include_str!("../table/tools.txt"),
    include_str!("../table/topologies.txt"),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    In,
    Out,
    InOut,
}

#[derive(Debug)]
pub struct Parameter {
    pub name: &'static str,
    pub kind: &'static Kind,
    pub direction: Direction,
    /// For an array or a string: the parameter or constant that gives its length, or `""` where
    /// the length follows from something else, such as the size of a group.
    pub length: Option<&'static str>,
    /// `@root`: significant only at the root.
    pub root_only: bool,
    /// `@async`: in use after the call returns.
    pub asynchronous: bool,
    /// `@large`: only the large-count form has it.
    pub large_only: bool,
    /// `@mutable`: an input that C does not declare `const`.
    pub mutable: bool,
    /// `@always`: an output that is set even if the call fails, so the body sets it itself.
    pub always: bool,
    /// `@hint`: an info object that is checked, but that the body does not take.
    pub hint: bool,
}

#[derive(Debug)]
pub struct Procedure {
    pub name: &'static str,
    pub parameters: Vec<Parameter>,
    /// What it returns in place of an error code.
    pub returns: Option<&'static Kind>,
    /// The function that does the work, and any constant arguments: `p2p::send(Mode::Standard)`.
    pub body: Option<&'static str>,
    /// `@anytime`: may be called before `MPI_Init` and after `MPI_Finalize`.
    pub anytime: bool,
    /// `@no_handler`: returns its errors without calling an error handler.
    pub no_handler: bool,
    /// `@mpich`: only the MPICH ABI has it.
    pub mpich_only: bool,
    /// `@mpich_large`: in the MPICH ABI the plain name is the large-count form.
    pub mpich_large: bool,
    /// `@express`: the function of its name in the front end's `express` module is tried first.
    pub express: bool,
    /// `@empty`: a collective that has nothing to do if its counts are zero.
    pub empty: bool,
    /// `@hot`: has its own inlined copy of the code that opens and closes a call.
    pub hot: bool,
}

/// One C function of a procedure.
#[derive(Debug)]
pub struct Symbol {
    pub name: String,
    pub large: bool,
}

pub fn procedures() -> &'static [Procedure] {
    static PROCEDURES: LazyLock<Vec<Procedure>> = LazyLock::new(|| {
        let rows = CHAPTERS.into_iter().flat_map(crate::rows);
        rows.map(|row| Procedure::parse(row).unwrap_or_else(|| panic!("bad procedure: {row}")))
            .collect()
    });
    &PROCEDURES
}

/// Splits `text @a @b` into the text and whether it has each of the `known` marks.
fn split_marks<const N: usize>(
    text: &'static str,
    known: [&str; N],
) -> Option<(&'static str, [bool; N])> {
    let mut pieces = text.split('@').map(str::trim);
    let head = pieces.next()?;
    let mut present = [false; N];
    for mark in pieces {
        present[known.iter().position(|each| *each == mark)?] = true;
    }
    Some((head, present))
}

impl Procedure {
    pub(crate) fn parse(row: &'static str) -> Option<Self> {
        let (signature, body) = match row.split_once(" = ") {
            Some((signature, body)) => (signature, Some(body)),
            None => (row, None),
        };
        let (name, rest) = signature.split_once('(')?;
        let (parameters, rest) = rest.split_once(')')?;
        let (
            returns,
            [
                anytime,
                no_handler,
                mpich_only,
                mpich_large,
                express,
                empty,
                hot,
            ],
        ) = split_marks(
            rest,
            [
                "anytime",
                "no_handler",
                "mpich",
                "mpich_large",
                "express",
                "empty",
                "hot",
            ],
        )?;
        let returns = match returns {
            "" => None,
            arrow => Some(Kind::named(arrow.strip_prefix("-> ")?)?),
        };
        let parameters = parameters.split_terminator(',').map(Parameter::parse);
        Some(Self {
            name,
            parameters: parameters.collect::<Option<_>>()?,
            returns,
            body,
            anytime,
            no_handler,
            mpich_only,
            mpich_large,
            express,
            empty,
            hot,
        })
    }

    /// The C functions that the procedure has in `abi`, without their `PMPI` twins.
    pub fn symbols(&self, abi: Abi) -> Vec<Symbol> {
        let symbol = |suffix, large| Symbol {
            name: format!("{}{suffix}", self.name),
            large,
        };
        if self.mpich_only && abi != Abi::Mpich {
            Vec::new()
        } else if self.mpich_large && abi == Abi::Mpich {
            vec![symbol("", true)]
        } else if self.parameters.iter().any(|each| each.kind.widens()) {
            vec![symbol("", false), symbol("_c", true)]
        } else {
            vec![symbol("", false)]
        }
    }

    /// The parameters that Rust sees: it cannot read variable arguments, and need not.
    pub fn fixed_parameters(&self) -> impl Iterator<Item = &Parameter> {
        let all = self.parameters.iter();
        all.filter(|each| each.kind.form != Form::Varargs)
    }

    /// The place of the parameter that has this name.
    pub fn position(&self, name: &str) -> Option<usize> {
        self.parameters.iter().position(|each| each.name == name)
    }

    /// The name of the generated function that checks the arguments and calls the body.
    pub(crate) fn rust_name(&self) -> String {
        self.name.to_lowercase()
    }

    /// The communicator, window, file or session whose error handler applies (MPI 5.0, 10.3).
    pub(crate) fn subject(&self) -> Option<&Parameter> {
        self.parameters.iter().find(|each| {
            each.is_value() && matches!(each.kind.name, "comm" | "win" | "file" | "session")
        })
    }

    /// For a constructor without a subject: the error handler that it takes, and what it makes.
    pub(crate) fn given_handler(&self) -> Option<(&Parameter, &Parameter)> {
        let mut all = self.parameters.iter();
        let handler = all.find(|each| each.is_value() && each.kind.name == "errhandler")?;
        Some((handler, all.find(|each| each.direction == Direction::Out)?))
    }
}

impl Parameter {
    fn parse(text: &'static str) -> Option<Self> {
        let (text, [root_only, asynchronous, large_only, mutable, always, hint]) = split_marks(
            text,
            ["root", "async", "large", "mutable", "always", "hint"],
        )?;
        let (direction, text) = match text.split_once(' ') {
            Some(("out", rest)) => (Direction::Out, rest),
            Some(("inout", rest)) => (Direction::InOut, rest),
            _ => (Direction::In, text),
        };
        let (text, length) = match text.split_once('[') {
            Some((head, length)) => (head, Some(length.strip_suffix(']')?)),
            None => (text, None),
        };
        let (name, kind) = text.split_once(": ").unwrap_or((text, text));
        Some(Self {
            name,
            kind: Kind::named(kind)?,
            direction,
            length,
            root_only,
            asynchronous,
            large_only,
            mutable,
            always,
            hint,
        })
    }

    /// Whether it is one integer or handle, in any direction.
    pub(crate) fn is_scalar(&self) -> bool {
        use Form::{Handle, Integer, Request, Token};
        matches!(self.kind.form, Integer | Handle | Request | Token) && self.length.is_none()
    }

    /// Whether C passes it as an integer or a handle, and not through a pointer.
    pub fn is_value(&self) -> bool {
        self.is_scalar() && self.direction == Direction::In
    }

    /// The name in generated Rust, where `type` and the like are keywords.
    pub(crate) fn rust_name(&self) -> String {
        format!("r#{}", self.name)
    }
}
