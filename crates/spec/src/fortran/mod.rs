//! Generates the Fortran bindings (MPI 5.0, chapter 19) from the table and `table/fortran.txt`.
//!
//! The entry points are Rust, compiled once for both ABIs ([`entries`]). A linker script gives them
//! the names that each ABI has ([`linker_script`]). The modules only declare them ([`modules`]).

mod declarations;
mod entries;
mod interfaces;
mod library;

use std::collections::{HashMap, HashSet};
use std::sync::LazyLock;

pub use declarations::{include_file, modules};
pub use entries::entries;
pub use library::{linker_script, mpich_data};

use crate::{Abi, Form, Parameter, Procedure, procedures, rows};

/// The chapters that Fortran has no binding for.
const C_ONLY: [&str; 3] = [
    include_str!("../../table/conversions.txt"),
    include_str!("../../table/extensions.txt"),
    include_str!("../../table/tools.txt"),
];

/// Procedures that not every C library has. The Fortran library holds their bodies.
const FORTRAN_ONLY: [&str; 3] = [
    "MPI_F_sync_reg(inout buf: buffer @async) = own::sync_reg",
    "MPI_Status_f082f(f08_status, out f_status) = own::copy_status",
    "MPI_Status_f2f08(f_status, out f08_status) = own::copy_status",
];

static OWN_PROCEDURES: LazyLock<[Procedure; 3]> =
    LazyLock::new(|| FORTRAN_ONLY.map(|row| Procedure::parse(row).expect("a valid row")));

fn bound_procedures() -> impl Iterator<Item = &'static Procedure> {
    let c_only = C_ONLY.into_iter().flat_map(rows);
    let c_only: HashSet<_> = c_only.filter_map(|row| row.split('(').next()).collect();
    let shared = procedures().iter();
    (shared.filter(move |each| !c_only.contains(each.name))).chain(OWN_PROCEDURES.iter())
}

/// The heading in `fortran.txt` of each (procedure, parameter). `""` names the procedure itself.
static ROLES: LazyLock<HashMap<(&str, &str), &str>> = LazyLock::new(|| {
    let (mut roles, mut role) = (HashMap::new(), "");
    for row in rows(include_str!("../../table/fortran.txt")) {
        if let Some(heading) = row.strip_prefix('[') {
            role = heading.trim_end_matches(']');
            continue;
        }
        let (procedure, parameters) = row.split_once(' ').unwrap_or((row, ""));
        roles.extend(parameters.split(' ').map(|each| ((procedure, each), role)));
    }
    roles
});

/// One form of a procedure, with a linker name of its own (MPI 5.0, 19.1.5).
#[derive(Clone, Copy)]
struct Specific {
    procedure: &'static Procedure,
    /// Of `mpi_f08`, and not of `mpif.h` and `use mpi`.
    f08: bool,
    large: bool,
    /// The form in `use mpi` that returns an address as a `C_PTR`.
    c_ptr: bool,
}

impl Specific {
    fn all() -> impl Iterator<Item = Self> {
        bound_procedures().flat_map(Self::of)
    }

    fn of(procedure: &'static Procedure) -> Vec<Self> {
        let form = |f08, large, c_ptr| Self {
            procedure,
            f08,
            large,
            c_ptr,
        };
        let plain = form(false, false, false);
        let has_f08 = !procedure.mpich_only && plain.procedure_role() != "no_f08";
        let widens = procedure.parameters.iter().any(|each| each.kind.widens());
        let forms = [
            (true, plain),
            (plain.has_role("allocated"), form(false, false, true)),
            // Editions of the standard disagree on the width of their counts.
            (procedure.mpich_large, form(false, true, false)),
            (has_f08, form(true, false, false)),
            (has_f08 && widens, form(true, true, false)),
        ];
        let present = forms.into_iter().filter(|(exists, _)| *exists);
        present.map(|(_, form)| form).collect()
    }

    fn role(self, parameter: &Parameter) -> &'static str {
        let role = ROLES.get(&(self.procedure.name, parameter.name));
        role.copied().unwrap_or_default()
    }

    fn has_role(self, role: &str) -> bool {
        self.parameters().any(|each| self.role(each) == role)
    }

    fn procedure_role(self) -> &'static str {
        let role = ROLES.get(&(self.procedure.name, ""));
        role.copied().unwrap_or_default()
    }

    fn has_ierror(self) -> bool {
        self.procedure.returns.is_none() && self.procedure_role() != "no_ierror"
    }

    /// Those of the C function.
    fn parameters(self) -> impl Iterator<Item = &'static Parameter> {
        let all = self.procedure.fixed_parameters();
        all.filter(move |each| self.large || !each.large_only)
    }

    /// Those that Fortran passes, other than `ierror`.
    fn dummies(self) -> impl Iterator<Item = &'static Parameter> {
        (self.parameters()).filter(move |each| self.role(each) != "absent")
    }

    /// Whether its buffers arrive as array descriptors.
    fn has_descriptors(self) -> bool {
        self.f08 && self.parameters().any(|each| each.kind.form == Form::Buffer)
    }

    /// Whether Weft's module declares it `BIND(C)`. To any other procedure gfortran passes a section
    /// such as `a%x` as a temporary, which is gone when the call returns.
    fn is_bind_c(self) -> bool {
        let lasts = |each: &Parameter| {
            each.kind.form == Form::Buffer && each.asynchronous && self.role(each) != "untouched"
        };
        self.f08 && self.parameters().any(lasts)
    }

    fn is_own(self) -> bool {
        let mut own = OWN_PROCEDURES.iter();
        own.any(|each| std::ptr::eq(each, self.procedure))
    }

    fn exists_in(self, abi: Abi) -> bool {
        self.procedure.symbols(abi).len() > usize::from(self.large)
    }

    fn c_name(self) -> String {
        let suffix = if self.large { "_c" } else { "" };
        format!("{}{suffix}", self.procedure.name)
    }

    fn name(self) -> String {
        let suffix = match self {
            _ if self.has_descriptors() => "_f08ts",
            Self { f08: true, .. } => "_f08",
            Self { c_ptr: true, .. } => "_cptr",
            _ => "",
        };
        self.c_name() + suffix
    }

    /// The linker name that gfortran gives it. `prefix` is `"P"` for the profiling interface.
    fn symbol(self, prefix: &str) -> String {
        format!("{prefix}{}_", self.name()).to_lowercase()
    }

    /// The form whose code serves this one. A handle of `mpi_f08` is passed like an `INTEGER`.
    fn implementation(self) -> Self {
        let differs = self.has_descriptors() || self.large || self.has_role("detached");
        Self {
            f08: self.f08 && differs,
            c_ptr: false,
            ..self
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_exception_names_a_real_parameter() {
        for (procedure, parameter) in ROLES.keys() {
            let found = bound_procedures().find(|each| each.name == *procedure);
            let mut names = found.expect(procedure).parameters.iter();
            assert!(
                parameter.is_empty() || names.any(|each| each.name == *parameter),
                "{procedure} has no {parameter}"
            );
        }
    }
}
