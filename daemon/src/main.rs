#[expect(unsafe_code, reason = "the daemon forks and edits its environment before it has threads")]
fn main() -> std::process::ExitCode {
    // SAFETY: nothing has run yet.
    unsafe { clarvisd::lifecycle::main() }
}
