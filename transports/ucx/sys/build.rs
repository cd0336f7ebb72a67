use std::error::Error;
use std::path::Path;

const FUNCTIONS: &str = "ucs_status_string|ucp_(get_version(_string)?|config_(read|modify|release)|init_version|cleanup\
    |context_(print_info|query)|mem_(un)?map|rkey_(pack|buffer_release|destroy)|request_(free|check_status)\
    |worker_(create|destroy|query|release_address|progress|get_efd|arm|set_am_recv_handler|flush_nbx)\
    |ep_(create|close_nbx|flush_nbx|rkey_unpack)|am_(send_nbx|data_release)|(get|put|atomic_op)_nbx)";

fn main() -> Result<(), Box<dyn Error>> {
    let mut search = pkg_config::Config::new();
    let ucx = search
        .atleast_version("1.13")
        .cargo_metadata(false)
        .probe("ucx")?;
    bindgen::builder()
        .header_contents("ucx.h", "#include <ucp/api/ucp.h>")
        .clang_args(
            ucx.include_paths
                .iter()
                .map(|it| format!("-I{}", it.display())),
        )
        .allowlist_function(FUNCTIONS)
        .allowlist_type("ucp_.*")
        .allowlist_var("UCP_.*")
        .dynamic_library_name("Ucp")
        .dynamic_link_require_all(true)
        .prepend_enum_name(false)
        .derive_default(true)
        .generate_comments(false)
        .generate()?
        .write_to_file(Path::new(&std::env::var("OUT_DIR")?).join("ucp.rs"))?;
    Ok(())
}
