fn main() -> std::process::ExitCode {
    weft_launcher::mpiexec().into()
}
