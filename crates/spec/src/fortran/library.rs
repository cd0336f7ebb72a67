//! Generates what turns the compiled entry points into the Fortran library of one ABI.

use std::collections::BTreeMap;

use super::Specific;
use super::declarations::HANDLE_TYPES;
use crate::{Abi, constants};

/// The predefined callbacks, and the function of the library that each is.
const CALLBACKS: [(&str, &str); 14] = [
    ("mpi_dup_fn", "weft_copy_integer"),
    ("mpi_comm_dup_fn", "weft_copy_address"),
    ("mpi_type_dup_fn", "weft_copy_address"),
    ("mpi_win_dup_fn", "weft_copy_address"),
    ("mpi_null_copy_fn", "weft_copy_nothing"),
    ("mpi_comm_null_copy_fn", "weft_copy_nothing"),
    ("mpi_type_null_copy_fn", "weft_copy_nothing"),
    ("mpi_win_null_copy_fn", "weft_copy_nothing"),
    ("mpi_null_delete_fn", "weft_delete_nothing"),
    ("mpi_comm_null_delete_fn", "weft_delete_nothing"),
    ("mpi_type_null_delete_fn", "weft_delete_nothing"),
    ("mpi_win_null_delete_fn", "weft_delete_nothing"),
    ("mpi_conversion_fn_null", "weft_convert_nothing"),
    ("mpi_conversion_fn_null_c", "weft_convert_nothing"),
];

/// The specifics of `MPI_Sizeof` in MPICH's `use mpi` (releases 4 and 5) and `mpi_f08`, by answer.
const MPICH_SIZE_OF: [(u32, &str, &str); 6] = [
    (1, "ch ch1 i1", "character xint8"),
    (2, "i2", "xint16"),
    (4, "i i4 l l4 r r4", "logical xint32 xreal32"),
    (8, "cx cx8 d i8 r8", "xint64 xreal64 xcomplex32"),
    (16, "cx16", "xreal128 xcomplex64"),
    (32, "", "xcomplex128"),
];

/// Each exported name, and the function that it stands for.
#[derive(Default)]
struct Names(BTreeMap<String, String>);

impl Names {
    fn add(&mut self, name: String, function: &str) {
        self.0.insert(name, function.to_owned());
    }

    /// An external procedure, as gfortran and as other compilers and options spell it.
    fn add_external(&mut self, name: &str, function: &str) {
        for suffix in ["", "_", "__"] {
            self.add(name.to_lowercase() + suffix, function);
        }
        self.add(name.to_uppercase(), function);
    }

    fn add_specific(&mut self, specific: Specific, prefix: &str, abi: Abi) {
        let function = specific.implementation().symbol(prefix);
        if !specific.f08 {
            return self.add_external(&format!("{prefix}{}", specific.name()), &function);
        }
        self.add(specific.symbol(prefix), &function);
        if abi == Abi::Standard && specific.is_bind_c() {
            self.add(format!("{prefix}{}", specific.name()), &function);
        }
        if abi == Abi::Mpich {
            let mut spellings = vec![specific.symbol(prefix)];
            if specific.large {
                let large = false;
                spellings.push(Specific { large, ..specific }.symbol(prefix) + "large_");
            }
            for name in spellings {
                self.add(name.replacen("pmpi_", "pmpir_", 1), &function);
                self.add(name, &function);
            }
        }
    }

    /// The procedures that programs import from MPICH's modules.
    fn add_mpich_modules(&mut self) {
        let mut add = |module: &str, name: &str, function: &str| {
            self.add(format!("__mpi_{module}_MOD_{name}"), function);
        };
        for (name, function) in CALLBACKS {
            add("f08_callbacks", name, function);
        }
        for handle in HANDLE_TYPES.map(|name| name["MPI_".len()..].to_lowercase()) {
            for (test, function) in [("eq", "weft_same_handle"), ("neq", "weft_other_handle")] {
                add("constants", &format!("{handle}{test}"), function);
                for operands in ["@", "f08_@_f", "f_@_f08"].map(|each| each.replace('@', test)) {
                    add("f08_types", &format!("mpi_{handle}_{operands}"), function);
                }
            }
        }
        for name in ["mpi_status_f082f", "mpi_status_f2f08"] {
            add("f08_types", name, &format!("{name}_"));
            add("f08_types", &format!("p{name}"), &format!("p{name}_"));
        }
        for (bytes, older, f08) in MPICH_SIZE_OF {
            let function = format!("weft_size_of_{bytes}");
            for name in older.split_whitespace() {
                add("sizeofs", &format!("mpi_sizeof_{name}"), &function);
                add("sizeofs", &format!("mpi_sizeof_{name}v"), &function);
            }
            for name in f08.split_whitespace() {
                add("f08_types", &format!("mpi_sizeof_{name}"), &function);
            }
        }
    }
}

/// Takes the ABI's functions from the archive, gives them their other names, and hides the rest.
pub fn linker_script(abi: Abi) -> String {
    let mut names = Names::default();
    for specific in Specific::all().filter(|each| each.exists_in(abi)) {
        for prefix in ["", "P"] {
            names.add_specific(specific, prefix, abi);
        }
    }
    for (name, function) in CALLBACKS {
        names.add_external(name, function);
        names.add_external(&format!("p{name}"), function);
    }
    if abi == Abi::Mpich {
        names.add_mpich_modules();
    }
    let (mut script, mut exported) = (String::new(), String::new());
    for (name, function) in names.0 {
        script += &format!("EXTERN({function})\n");
        if name != function {
            script += &format!("{name} = {function};\n");
        }
        exported += &format!("{name};\n");
    }
    let data = "__mpi_*; __weft_mpi_types_*; MPIR_F08_*; mpipriv*; mpifcmb*;";
    script + &format!("VERSION {{ {{ global:\n{exported}{data}\nlocal: *; }}; }}\n")
}

/// C source for the variables that programs import from MPICH's Fortran library. Each has the size
/// that it has there, since the loader may copy it into the program.
pub fn mpich_data() -> String {
    let mut source = String::from(
        "int mpipriv1_[7], mpipriv2_[6], mpifcmb5_, mpifcmb9_, mpifcmba_;\n\
         char mpiprivc_[2];\n\
         int MPIR_F08_MPI_BOTTOM, MPIR_F08_MPI_IN_PLACE;\n\
         int MPIR_F08_MPI_STATUS_IGNORE_OBJ[5], MPIR_F08_MPI_STATUSES_IGNORE_OBJ[5];\n",
    );
    for (c_type, names) in [
        ("char", "argv_null argvs_null"),
        (
            "int",
            "buffer_automatic errcodes_ignore unweighted weights_empty",
        ),
    ] {
        for name in names.split(' ') {
            source += &format!("{c_type} __mpi_f08_link_constants_MOD_mpi_{name};\n");
        }
    }
    for constant in constants() {
        let is_handle = HANDLE_TYPES.contains(&constant.c_type);
        if let Some(value) = constant.value(Abi::Mpich).filter(|_| is_handle) {
            let name = constant.name.to_lowercase();
            source +=
                &format!("const unsigned __mpi_f08_compile_constants_MOD_{name} = {value};\n");
        }
    }
    source
}
