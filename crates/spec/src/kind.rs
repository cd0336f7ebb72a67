//! The kinds of parameter: `table/kinds.txt`.

use std::sync::LazyLock;

use crate::Abi;

/// How the front end treats the values of a kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    Integer,
    /// An array of (first, last, stride).
    Triplets,
    Real,
    /// Names an object in one of the front end's tables.
    Handle,
    Request,
    Status,
    String,
    /// Data to communicate.
    Buffer,
    /// A pointer whose C type is the same in every direction.
    Opaque,
    Callback,
    /// A handle of the tools interface, which is a pointer in every ABI.
    Token,
    Varargs,
}

#[derive(Debug)]
pub struct Kind {
    pub name: &'static str,
    pub form: Form,
    /// The variant of `ErrorClass` that a bad value raises.
    pub error_class: &'static str,
    c_type: &'static str,
    large_c_type: Option<&'static str>,
}

impl Kind {
    pub(crate) fn named(name: &str) -> Option<&'static Self> {
        static KINDS: LazyLock<Vec<Kind>> = LazyLock::new(|| {
            let rows = crate::rows(include_str!("../table/kinds.txt"));
            rows.map(Kind::parse).collect()
        });
        KINDS.iter().find(|kind| kind.name == name)
    }

    fn parse(row: &'static str) -> Self {
        let columns: Vec<_> = row.split_whitespace().collect();
        let form = match columns[1] {
            "integer" => Form::Integer,
            "triplets" => Form::Triplets,
            "real" => Form::Real,
            "handle" => Form::Handle,
            "request" => Form::Request,
            "status" => Form::Status,
            "string" => Form::String,
            "buffer" => Form::Buffer,
            "opaque" => Form::Opaque,
            "callback" => Form::Callback,
            "token" => Form::Token,
            "varargs" => Form::Varargs,
            other => panic!("unknown form `{other}` in: {row}"),
        };
        Self {
            name: columns[0],
            form,
            error_class: columns[2],
            c_type: columns[3],
            large_c_type: columns.get(4).copied(),
        }
    }

    /// Whether the kind is wider in a large-count procedure.
    pub fn widens(&self) -> bool {
        self.large_c_type.is_some()
    }

    pub fn c_type(&self, large: bool) -> &'static str {
        self.large_c_type.filter(|_| large).unwrap_or(self.c_type)
    }

    /// Whether an integer of this kind has 64 bits.
    pub(crate) fn is_wide(&self, large: bool) -> bool {
        matches!(self.c_type(large), "MPI_Aint" | "MPI_Count" | "MPI_Offset")
    }

    /// The Rust type that has the layout of one value.
    pub fn rust_type(&self, abi: Abi, large: bool) -> &'static str {
        match self.form {
            Form::Integer if self.is_wide(large) => "i64",
            Form::Integer => "i32",
            Form::Real => "f64",
            Form::Handle | Form::Request if abi == Abi::Mpich && self.name != "file" => "u32",
            Form::Handle | Form::Request | Form::Token => "usize",
            _ => "*mut c_void",
        }
    }
}
