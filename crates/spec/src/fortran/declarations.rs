//! Generates `mpif.h` and the source of the modules, for the standard ABI.

use super::interfaces::interfaces;
use crate::{Abi, Constant, constants};

/// The C names of the handle types, which are also their names in `mpi_f08`.
pub const HANDLE_TYPES: [&str; 11] = [
    "MPI_Comm",
    "MPI_Datatype",
    "MPI_Errhandler",
    "MPI_File",
    "MPI_Group",
    "MPI_Info",
    "MPI_Message",
    "MPI_Op",
    "MPI_Request",
    "MPI_Session",
    "MPI_Win",
];

/// Valid in both fixed and free form: statements lie in columns 7 to 72 and are never continued.
pub fn include_file() -> String {
    include_str!("mpif.h.in")
        .replace("@CONSTANTS@\n", &parameters(false))
        .replace("@SENTINELS@\n", include_str!("sentinels.h.in"))
}

/// The modules `mpi` and `mpi_f08`, after the one that holds what they share.
pub fn modules() -> String {
    let for_each_type = |template: &str| -> String {
        let each = HANDLE_TYPES.iter().map(|name| template.replace('@', name));
        each.collect()
    };
    let types = for_each_type(
        "type, bind(C) :: @\n  integer(c_int) :: MPI_VAL\nend type\n\
         interface operator(==)\n  module procedure same_@\nend interface\n\
         interface operator(/=)\n  module procedure other_@\nend interface\n\
         private :: same_@, other_@\n",
    );
    let comparisons = for_each_type(
        "elemental logical function same_@(a, b)\n  type(@), intent(in) :: a, b\n\
         same_@ = a%MPI_VAL == b%MPI_VAL\nend function\n\
         elemental logical function other_@(a, b)\n  type(@), intent(in) :: a, b\n\
         other_@ = a%MPI_VAL /= b%MPI_VAL\nend function\n",
    );
    let (size_of_interfaces, size_of_bodies) = size_of();
    include_str!("modules.f90.in")
        .replace("@TYPES@\n", &(types + &size_of_interfaces))
        .replace("@PROCEDURES@\n", &(comparisons + &size_of_bodies))
        .replace("@CONSTANTS@\n", &parameters(false))
        .replace("@SENTINELS@\n", include_str!("sentinels.h.in"))
        .replace("@INTERFACES@\n", &interfaces(false))
        .replace("@F08_CONSTANTS@\n", &parameters(true))
        .replace("@F08_CALLBACKS@\n", &callbacks())
        .replace("@F08_INTERFACES@\n", &interfaces(true))
}

/// `MPI_Sizeof` for each intrinsic type, and any rank.
fn size_of() -> (String, String) {
    let kinds: [(&str, &[u32]); 5] = [
        ("character", &[1]),
        ("logical", &[1, 2, 4, 8, 16]),
        ("integer", &[1, 2, 4, 8, 16]),
        ("real", &[4, 8, 16]),
        ("complex", &[4, 8, 16]),
    ];
    let (mut interfaces, mut bodies) = (String::new(), String::new());
    for (data_type, kinds) in kinds {
        for kind in kinds {
            let name = format!("size_of_{data_type}{kind}");
            for generic in ["MPI_Sizeof", "PMPI_Sizeof"] {
                interfaces +=
                    &format!("interface {generic}\n  module procedure {name}\nend interface\n");
            }
            interfaces += &format!("private :: {name}\n");
            bodies += &format!(
                "subroutine {name}(x, size, ierror)\n  {data_type}(kind={kind}) :: x(..)\n\
                 integer, intent(out) :: size\n  integer, optional, intent(out) :: ierror\n\
                 size = storage_size(x) / 8\n  if (present(ierror)) ierror = 0\nend subroutine\n"
            );
        }
    }
    (interfaces, bodies)
}

/// The callbacks that `mpi_f08` has for each kind of object.
fn callbacks() -> String {
    let attributes = ["Comm", "Type", "Win"].map(|object| {
        let data_type = if object == "Type" { "Datatype" } else { object };
        include_str!("attribute_callbacks.f90.in")
            .replace("@TYPE@", data_type)
            .replace("@OBJECT@", object)
    });
    let handlers = ["Comm", "File", "Session", "Win"].map(|object| {
        format!(
            "abstract interface\nsubroutine MPI_{object}_errhandler_function(object, error_code)\n\
             import :: MPI_{object}\ntype(MPI_{object}) :: object\ninteger :: error_code\n\
             end subroutine\nend interface\n"
        )
    });
    attributes.concat() + &handlers.concat()
}

/// A constant's name and value in Fortran, where arrays start at 1 and strings have no terminator.
fn in_fortran(constant: &Constant) -> Option<(&'static str, i64)> {
    let value = constant.value(Abi::Standard)?;
    Some(match constant.name {
        "MPI_F_STATUS_SIZE" => ("MPI_STATUS_SIZE", value),
        "MPI_F_SOURCE" => ("MPI_SOURCE", value + 1),
        "MPI_F_TAG" => ("MPI_TAG", value + 1),
        "MPI_F_ERROR" => ("MPI_ERROR", value + 1),
        limit if limit.starts_with("MPI_MAX_") => (limit, value - 1),
        name => (name, value),
    })
}

fn parameters(f08: bool) -> String {
    let mut text = String::new();
    let mut define = |data_type: &str, name: &str, value: &str| {
        text += &format!("      {data_type} {name}\n      PARAMETER ({name}={value})\n");
    };
    for (name, kind) in [
        ("MPI_INTEGER_KIND", "4"),
        ("MPI_ADDRESS_KIND", "8"),
        ("MPI_COUNT_KIND", "8"),
        ("MPI_OFFSET_KIND", "8"),
    ] {
        define("INTEGER", name, kind);
    }
    for name in ["MPI_SUBARRAYS_SUPPORTED", "MPI_ASYNC_PROTECTS_NONBLOCKING"] {
        define("LOGICAL", name, if f08 { ".TRUE." } else { ".FALSE." });
    }
    for constant in constants() {
        let Some((name, value)) = in_fortran(&constant) else {
            continue;
        };
        let (c_type, value) = (constant.c_type, value.to_string());
        let is_handle = HANDLE_TYPES.contains(&c_type);
        if is_handle && f08 {
            let data_type = format!("TYPE({c_type})");
            define(&data_type, name, &format!("{c_type}({value})"));
        } else if is_handle || c_type == "int" {
            define("INTEGER", name, &value);
        } else if c_type == "MPI_Offset" {
            define("INTEGER(MPI_OFFSET_KIND)", name, &value);
        }
    }
    text
}
