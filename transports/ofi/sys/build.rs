use std::error::Error;
use std::path::Path;

use bindgen::callbacks::{IntKind, ParseCallbacks};

const HEADERS: [&str; 6] = [
    "fabric",
    "fi_domain",
    "fi_endpoint",
    "fi_cm",
    "fi_rma",
    "fi_atomic",
];

/// Newer headers put this field in a union, which gives it another path in Rust.
const OFFSET: &str =
    "enum { FI_OFFSET_OF_DATA_PROGRESS = offsetof(struct fi_domain_attr, data_progress) };";

/// Flags are 64 bits wide, whichever bit they name.
#[derive(Debug)]
struct WideFlags;

impl ParseCallbacks for WideFlags {
    fn int_macro(&self, name: &str, _value: i64) -> Option<IntKind> {
        name.starts_with("FI_").then_some(IntKind::U64)
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    let mut search = pkg_config::Config::new();
    let ofi = search
        .atleast_version("1.12")
        .cargo_metadata(false)
        .probe("libfabric")?;
    let includes = HEADERS.map(|name| format!("#include <rdma/{name}.h>\n"));
    bindgen::builder()
        .header_contents("ofi.h", &(includes.concat() + OFFSET))
        .clang_args(
            ofi.include_paths
                .iter()
                .map(|it| format!("-I{}", it.display())),
        )
        .allowlist_function("fi_(version|getinfo|dupinfo|freeinfo|fabric|strerror)")
        .allowlist_item("FI_.*|fi_cq_msg_entry")
        .parse_callbacks(Box::new(WideFlags))
        .dynamic_library_name("Libfabric")
        .dynamic_link_require_all(true)
        .prepend_enum_name(false)
        .derive_default(true)
        .generate_comments(false)
        .generate()?
        .write_to_file(Path::new(&std::env::var("OUT_DIR")?).join("ofi.rs"))?;
    Ok(())
}
