fn main() -> std::process::ExitCode {
    weft_cli::FORTRAN.wrap()
}
