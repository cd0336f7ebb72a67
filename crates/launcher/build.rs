//! Lets a program find the hwloc that `cargo xtask dist` puts beside it. `weft` uses this too.

fn main() {
    // DT_RPATH, unlike DT_RUNPATH, beats the LD_LIBRARY_PATH that is meant for the user's program,
    // and also serves the libraries that hwloc needs.
    println!("cargo::rustc-link-arg-bins=-Wl,--disable-new-dtags,-rpath,$ORIGIN/../lib/weft");
    println!("cargo::rerun-if-changed=../launcher/build.rs");
}
