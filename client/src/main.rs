fn main() -> std::process::ExitCode {
    clarvis::cli::main()
}
