fn main() -> std::process::ExitCode {
    // SAFETY: nothing has run yet.
    unsafe { clarvisd::lifecycle::main() }
}
