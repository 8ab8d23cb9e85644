//! How a process ended, and what that usually means. The `sample` server tells the same.

use std::fmt;
use std::process::ExitStatus;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Code(i32),
    #[cfg_attr(not(unix), allow(dead_code, reason = "only Unix has signals"))]
    Signal(i32),
    /// Clarvis ended it with a signal.
    Stopped,
    /// The OS did not say.
    Unknown,
}

impl Exit {
    pub fn success(self) -> bool {
        self == Self::Code(0)
    }
}

impl From<ExitStatus> for Exit {
    fn from(status: ExitStatus) -> Self {
        #[cfg(unix)]
        if let Some(signal) = std::os::unix::process::ExitStatusExt::signal(&status) {
            return Self::Signal(signal);
        }
        status.code().map_or(Self::Unknown, Self::Code)
    }
}

impl fmt::Display for Exit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            // Servers give the low codes meanings of their own, so guessing would mislead.
            Self::Code(code @ 0..=125) => write!(f, "exited with code {code}"),
            Self::Code(code) => match meaning(code.into()) {
                Some(meaning) => write!(f, "exited with code {code}: {meaning}"),
                None => write!(f, "exited with code {code}"),
            },
            Self::Signal(number) => write!(f, "was killed by {}", signal(number.into())),
            Self::Stopped => f.write_str("was stopped by Clarvis"),
            Self::Unknown => f.write_str("ended"),
        }
    }
}

const CODES: &[(i64, &str)] = &[
    (0, "success"),
    (1, "a general failure; the program's error output should say more"),
    (2, "by convention, wrong arguments or options"),
    (64, "wrong usage (EX_USAGE)"),
    (65, "bad input data (EX_DATAERR)"),
    (66, "an input file is missing or unreadable (EX_NOINPUT)"),
    (69, "a service that it needs is unavailable (EX_UNAVAILABLE)"),
    (70, "an internal error (EX_SOFTWARE)"),
    (74, "an input or output error (EX_IOERR)"),
    (75, "a temporary failure, worth another try (EX_TEMPFAIL)"),
    (77, "permission denied (EX_NOPERM)"),
    (78, "a configuration error (EX_CONFIG)"),
    (101, "a panic, if the program is written in Rust"),
    (124, "`timeout` ended the command"),
    (125, "a launcher such as `docker run`, `env` or `timeout` failed itself"),
    (126, "a command was found but could not be run; check that it is executable"),
    (127, "a command or interpreter was not found; check PATH"),
    (255, "the program returned -1, or `ssh` could not connect"),
    (9009, "Windows's `cmd` did not find the command; check PATH"),
    (0xC000_0005, "an access violation on Windows, which is a crash"),
    (0xC000_00FD, "a stack overflow on Windows"),
    (0xC000_0135, "Windows did not find a DLL that the program needs"),
    (0xC000_013A, "Ctrl-C or a closed console on Windows"),
    (0xC000_0409, "the program aborted itself on Windows"),
];

/// Linux numbers these two differently from macOS and the BSDs.
const SIGBUS: i64 = if cfg!(any(target_os = "linux", windows)) { 7 } else { 10 };
const SIGSYS: i64 = if cfg!(any(target_os = "linux", windows)) { 31 } else { 12 };

const SIGNALS: &[(i64, &str, &str)] = &[
    (1, "SIGHUP", "its terminal closed"),
    (2, "SIGINT", "an interrupt, usually Ctrl-C"),
    (3, "SIGQUIT", "a quit request, usually Ctrl-\\"),
    (4, "SIGILL", "an illegal instruction, often from a build for another CPU"),
    (5, "SIGTRAP", "a breakpoint or a failed internal check"),
    (6, "SIGABRT", "it aborted itself, as after a failed assertion or a full heap"),
    (SIGBUS, "SIGBUS", "a bad memory access, often to a mapped file that shrank"),
    (8, "SIGFPE", "an arithmetic error, such as division by zero"),
    (9, "SIGKILL", "a forced stop, often out of memory"),
    (11, "SIGSEGV", "a crash on an invalid memory access"),
    (13, "SIGPIPE", "it wrote to a pipe that nobody reads"),
    (14, "SIGALRM", "a timer ran out"),
    (15, "SIGTERM", "a request to stop"),
    (24, "SIGXCPU", "it passed its limit of CPU time"),
    (25, "SIGXFSZ", "it passed its limit of file size"),
    (SIGSYS, "SIGSYS", "a system call that its sandbox forbids"),
];

/// Shells report death by signal N as this plus N.
const SIGNAL_BASE: i64 = 128;
const MAX_SIGNAL: i64 = 64;

fn signal(number: i64) -> String {
    match SIGNALS.iter().find(|(known, ..)| *known == number) {
        Some((_, name, cause)) => format!("{name} ({cause})"),
        None => format!("signal {number}"),
    }
}

fn meaning(code: i64) -> Option<String> {
    // Windows's codes are unsigned, and many programs print them signed.
    let unsigned = i32::try_from(code).map_or(code, |code| code.cast_unsigned().into());
    if let Some((_, meaning)) = CODES.iter().find(|(known, _)| *known == unsigned) {
        return Some((*meaning).to_owned());
    }
    let number = code.checked_sub(SIGNAL_BASE).filter(|n| (1..=MAX_SIGNAL).contains(n))?;
    Some(format!("{SIGNAL_BASE} + {number}, so it was killed by {}", signal(number)))
}

/// One sentence on what exit code `code` usually means.
pub fn explain(code: i64) -> String {
    let meaning = meaning(code).unwrap_or_else(|| match code.checked_neg() {
        Some(number @ 1..=MAX_SIGNAL) => {
            format!("how Python and some other runtimes report death by {}", signal(number))
        }
        _ => "no common meaning; see the program's own documentation".to_owned(),
    });
    format!("Exit code {code}: {meaning}.")
}

/// The codes that [`explain`] knows by name, in order.
pub fn notable_codes() -> Vec<i64> {
    let signals = SIGNALS.iter().map(|(number, ..)| SIGNAL_BASE + number);
    let mut codes: Vec<_> = CODES.iter().map(|(code, _)| *code).chain(signals).collect();
    codes.sort_unstable();
    codes
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_exit_is_told_with_its_likely_cause() {
        assert_eq!(Exit::Code(3).to_string(), "exited with code 3");
        assert_eq!(
            Exit::Signal(9).to_string(),
            "was killed by SIGKILL (a forced stop, often out of memory)"
        );
        assert!(Exit::Code(127).to_string().contains("not found"));
    }

    #[test]
    fn every_spelling_of_a_code_is_explained() {
        assert!(explain(137).contains("SIGKILL"));
        assert!(explain(-9).contains("SIGKILL"));
        assert!(explain(3221225477).contains("access violation"));
        assert!(explain(-1073741819).contains("access violation"));
        for code in [3, 128, 200, i64::MIN, i64::MAX] {
            assert!(explain(code).contains("no common meaning"), "{code}");
        }
    }
}
