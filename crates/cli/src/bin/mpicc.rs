fn main() -> std::process::ExitCode {
    weft_cli::C.wrap()
}
