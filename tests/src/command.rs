//! Running programs, with a deadline on everything.

// The ban on `Command::new` keeps the product's spawning in one module; this is the tests' one.
#![allow(clippy::disallowed_methods)]

use std::ffi::OsStr;
use std::fmt;
use std::io::{Read, Write};
use std::path::Path;
use std::process::{Child, ChildStdin, Command, Stdio};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use serde_json::Value;

use crate::wait::{DEADLINE, poll};

/// A shell makes a background job ignore SIGINT, and children inherit that. The tests that send it
/// need programs that start as they would in a terminal.
#[cfg(unix)]
#[expect(unsafe_code, reason = "the standard library cannot change a signal's action")]
fn stop_ignoring_interrupts() {
    // SAFETY: the default action runs no code of ours.
    unsafe { libc::signal(libc::SIGINT, libc::SIG_DFL) };
}

/// A program to run, which inherits no variable.
pub struct Cmd {
    command: Command,
    input: Vec<u8>,
    deadline: Duration,
}

impl Cmd {
    pub fn new(program: impl AsRef<OsStr>) -> Self {
        #[cfg(unix)]
        stop_ignoring_interrupts();
        let mut command = Command::new(program);
        command.env_clear();
        Self { command, input: Vec::new(), deadline: DEADLINE }
    }

    pub fn arg(mut self, argument: impl AsRef<OsStr>) -> Self {
        self.command.arg(argument);
        self
    }

    pub fn args(mut self, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.command.args(arguments);
        self
    }

    pub fn env(mut self, name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    pub fn env_remove(mut self, name: impl AsRef<OsStr>) -> Self {
        self.command.env_remove(name);
        self
    }

    pub fn cwd(mut self, directory: impl AsRef<Path>) -> Self {
        self.command.current_dir(directory);
        self
    }

    /// What `run` feeds to the program.
    pub fn stdin(mut self, input: impl Into<Vec<u8>>) -> Self {
        self.input = input.into();
        self
    }

    /// Replaces the usual deadline, for a program that is slow by nature.
    pub fn deadline(mut self, deadline: Duration) -> Self {
        self.deadline = deadline;
        self
    }

    /// For a caller that wires the streams itself, and then must end the process itself.
    pub fn into_std(self) -> Command {
        self.command
    }

    /// Runs it to its end.
    #[track_caller]
    pub fn run(mut self) -> Output {
        let input = std::mem::take(&mut self.input);
        let mut running = self.spawn();
        if let Some(mut stdin) = running.stdin.take().filter(|_| !input.is_empty()) {
            // A program may exit without reading its input.
            thread::spawn(move || stdin.write_all(&input));
        }
        running.finish()
    }

    /// Starts it with its stdin open. It leads a process group, so that it has no terminal to read
    /// and a test can signal the group.
    #[track_caller]
    pub fn spawn(mut self) -> Running {
        let words = [self.command.get_program()].into_iter().chain(self.command.get_args());
        let line = words.map(OsStr::to_string_lossy).collect::<Vec<_>>().join(" ");
        #[cfg(unix)]
        std::os::unix::process::CommandExt::process_group(&mut self.command, 0);
        self.command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = match self.command.spawn() {
            Ok(child) => child,
            Err(error) => panic!("cannot start `{line}`: {error}"),
        };
        Running {
            stdin: child.stdin.take(),
            stdout: Capture::of(child.stdout.take().expect("a pipe")),
            stderr: Capture::of(child.stderr.take().expect("a pipe")),
            child,
            line,
            consumed: 0,
            deadline: self.deadline,
        }
    }
}

/// All that a stream has carried so far.
struct Capture {
    bytes: Arc<Mutex<Vec<u8>>>,
    reader: JoinHandle<()>,
}

impl Capture {
    fn of(mut stream: impl Read + Send + 'static) -> Self {
        let bytes = Arc::new(Mutex::new(Vec::new()));
        let filled = Arc::clone(&bytes);
        let reader = thread::spawn(move || {
            let mut chunk = vec![0; 1 << 16];
            while let Ok(length @ 1..) = stream.read(&mut chunk) {
                filled.lock().unwrap().extend_from_slice(&chunk[..length]);
            }
        });
        Self { bytes, reader }
    }

    fn text(&self) -> String {
        String::from_utf8_lossy(&self.bytes.lock().unwrap()).into_owned()
    }
}

/// A program that is running. Dropping it kills it.
pub struct Running {
    child: Child,
    line: String,
    stdin: Option<ChildStdin>,
    stdout: Capture,
    stderr: Capture,
    /// How much of stdout `read_line` has returned.
    consumed: usize,
    deadline: Duration,
}

impl Running {
    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn stdout(&self) -> String {
        self.stdout.text()
    }

    pub fn stderr(&self) -> String {
        self.stderr.text()
    }

    pub fn is_running(&mut self) -> bool {
        matches!(self.child.try_wait(), Ok(None))
    }

    /// Writes one line to its stdin.
    #[track_caller]
    pub fn send(&mut self, line: impl fmt::Display) {
        let stdin = self.stdin.as_mut().expect("stdin is open");
        if let Err(error) = stdin.write_all(format!("{line}\n").as_bytes()) {
            panic!("cannot write to it: {error}\n{}", self.so_far());
        }
    }

    pub fn close_stdin(&mut self) {
        self.stdin = None;
    }

    /// Waits for the next whole line of its stdout.
    #[track_caller]
    pub fn read_line(&mut self) -> String {
        let line = self.watch("a line", &self.stdout, |bytes| {
            let rest = &bytes[self.consumed..];
            memchr::memchr(b'\n', rest).map(|end| rest[..end].to_vec())
        });
        self.consumed += line.len() + 1;
        String::from_utf8_lossy(&line).into_owned()
    }

    #[track_caller]
    pub fn wait_stdout(&self, text: &str) {
        self.watch(text, &self.stdout, |bytes| memchr::memmem::find(bytes, text.as_bytes()));
    }

    #[track_caller]
    pub fn wait_stderr(&self, text: &str) {
        self.watch(text, &self.stderr, |bytes| memchr::memmem::find(bytes, text.as_bytes()));
    }

    #[track_caller]
    fn watch<T>(&self, what: &str, stream: &Capture, find: impl Fn(&[u8]) -> Option<T>) -> T {
        let found = poll(self.deadline, || {
            let ended = stream.reader.is_finished();
            let found = find(&stream.bytes.lock().unwrap());
            (ended || found.is_some()).then_some(found)
        });
        match found.flatten() {
            Some(found) => found,
            None => panic!("it never wrote: {what}\n{}", self.so_far()),
        }
    }

    /// Closes its stdin, and waits for its exit and for the end of its output. So a descendant
    /// that keeps the pipes open fails the test, as it would hang a shell's `$(...)`.
    #[track_caller]
    pub fn finish(mut self) -> Output {
        match self.try_finish() {
            Some(output) => output,
            None => panic!("it did not end, or left its output open\n{}", self.so_far()),
        }
    }

    pub(crate) fn try_finish(&mut self) -> Option<Output> {
        self.close_stdin();
        let status = poll(self.deadline, || {
            let closed = self.stdout.reader.is_finished() && self.stderr.reader.is_finished();
            self.child.try_wait().ok().flatten().filter(|_| closed)
        })?;
        Some(Output { code: status.code(), ..self.so_far() })
    }

    fn so_far(&self) -> Output {
        Output { code: None, stdout: self.stdout(), stderr: self.stderr(), line: self.line.clone() }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        // Both fail harmlessly when it has been reaped.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// How a program ended. The checks return it, so that they chain, and show all of it on failure.
pub struct Output {
    /// `None` when a signal ended it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
    line: String,
}

impl Output {
    #[track_caller]
    pub fn success(self) -> Self {
        self.exits(0)
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert!(self.code == Some(code), "expected exit code {code}\n{self}");
        self
    }

    #[track_caller]
    pub fn stdout_has(self, text: &str) -> Self {
        assert!(self.stdout.contains(text), "expected on stdout: {text}\n{self}");
        self
    }

    #[track_caller]
    pub fn stderr_has(self, text: &str) -> Self {
        assert!(self.stderr.contains(text), "expected on stderr: {text}\n{self}");
        self
    }

    /// Checks that neither stream has `text`.
    #[track_caller]
    pub fn lacks(self, text: &str) -> Self {
        let found = self.stdout.contains(text) || self.stderr.contains(text);
        assert!(!found, "expected nowhere: {text}\n{self}");
        self
    }

    /// The stdout of a successful run, without its last line ending.
    #[track_caller]
    pub fn text(self) -> String {
        self.success().stdout.trim_end_matches(['\r', '\n']).to_owned()
    }

    /// Stdout as JSON, whatever the exit code.
    #[track_caller]
    pub fn json(&self) -> Value {
        match serde_json::from_str(&self.stdout) {
            Ok(value) => value,
            Err(error) => panic!("stdout is not JSON: {error}\n{self}"),
        }
    }
}

impl fmt::Display for Output {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "$ {:.1000}\nexit code: {:?}", self.line, self.code)?;
        write!(f, "--- stdout\n{:.6000}\n--- stderr\n{:.6000}", self.stdout, self.stderr)
    }
}
