fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    // A need for libc would load a second copy of it. Make that fail here and not in every rank.
    if std::env::var("PROFILE").as_deref() == Ok("release") {
        println!("cargo::rustc-cdylib-link-arg=-nostartfiles");
        println!("cargo::rustc-cdylib-link-arg=-Wl,--no-undefined");
    }
}
