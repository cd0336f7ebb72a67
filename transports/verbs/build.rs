//! Declares the part of libibverbs that the transport uses, to be loaded at run time.

use std::env;
use std::path::PathBuf;

const FUNCTIONS: &str = "ibv_(get_device_list|free_device_list|get_device_name|(open|close)_device\
    |query_(device|port)|(alloc|dealloc)_pd|(reg|dereg)_mr|(create|destroy)_(comp_channel|cq|srq|qp|ah)\
    |modify_qp|get_cq_event|ack_cq_events|wc_status_str|fork_init|is_fork_initialized)\
    |_ibv_query_gid_table";

fn main() {
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets it"));
    bindgen::builder()
        .header_contents("verbs_wanted.h", "#include <infiniband/verbs.h>")
        .allowlist_function(FUNCTIONS)
        .allowlist_type("ibv_(port_attr|gid_type|atomic_cap|(access|send|wc)_flags|qp_attr_mask)")
        .allowlist_var("IBV_LINK_LAYER_.*")
        .prepend_enum_name(false)
        .derive_default(true)
        .generate_comments(false)
        .layout_tests(false)
        .dynamic_library_name("Library")
        .dynamic_link_require_all(true)
        .wrap_unsafe_ops(true)
        .parse_callbacks(Box::new(bindgen::CargoCallbacks::new()))
        .generate()
        .expect("the headers of libibverbs are installed")
        .write_to_file(out.join("verbs.rs"))
        .expect("room for the bindings");
}
