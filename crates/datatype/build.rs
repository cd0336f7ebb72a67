fn main() {
    let source = "src/wide_float.c";
    println!("cargo::rerun-if-changed={source}");
    cc::Build::new().file(source).compile("weft_wide_float");
}
