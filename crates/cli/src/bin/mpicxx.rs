fn main() -> std::process::ExitCode {
    weft_cli::CXX.wrap()
}
