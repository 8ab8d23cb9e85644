//! Short-lived commands, such as hooks and `git`, run to their end.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use std::time::Duration;

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::sync::Semaphore;

use super::{Exit, Spawned, Spawner, TreeOptions, command, os};
use crate::error::{Kind, Result};
use crate::platform::Limits;

/// How long output may still arrive once the tree is gone. It matters only when a process that
/// left the tree holds a pipe open.
const OUTPUT_TIMEOUT: Duration = Duration::from_millis(500);

/// A workspace's jobs run in its directory, so one workspace's slow hooks take only this many of
/// the daemon's job slots.
const MAX_JOBS_PER_DIRECTORY: usize = 32;

#[derive(Default)]
pub(super) struct DirectoryLimits(Mutex<HashMap<PathBuf, Weak<Semaphore>>>);

impl DirectoryLimits {
    fn of(&self, directory: &Path) -> Arc<Semaphore> {
        let mut limits = self.0.lock();
        limits.get(directory).and_then(Weak::upgrade).unwrap_or_else(|| {
            let limit = Arc::new(Semaphore::new(MAX_JOBS_PER_DIRECTORY));
            limits.retain(|_, limit| limit.strong_count() > 0);
            limits.insert(directory.to_owned(), Arc::downgrade(&limit));
            limit
        })
    }
}

pub enum Program {
    /// A line for `sh`, or for `cmd` on Windows.
    Shell(String),
    Argv(PathBuf, Vec<String>),
}

pub struct Job {
    pub program: Program,
    pub cwd: PathBuf,
    /// The whole environment.
    pub env: Vec<(String, String)>,
    pub stdin: Bytes,
    pub timeout: Duration,
    /// More on stdout is an error, since half an answer could mislead. More on stderr is dropped.
    pub max_output: usize,
}

pub struct Output {
    pub exit: Exit,
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
}

impl Spawner {
    /// Runs `job`. A timeout, or dropping this future, ends its whole tree.
    pub async fn run(&self, job: Job) -> Result<Output> {
        self.run_as(job, &Limits::default()).await
    }

    /// Like [`Spawner::run`], with a caller's umask, priority and limits.
    pub async fn run_as(&self, job: Job, limits: &Limits) -> Result<Output> {
        let timeout = job.timeout;
        tokio::time::timeout(timeout, self.run_to_end(job, limits)).await.unwrap_or_else(|_| {
            Err(Kind::TimedOut.error(format!("did not finish in {} s", timeout.as_secs_f64())))
        })
    }

    async fn run_to_end(&self, job: Job, limits: &Limits) -> Result<Output> {
        let command = match &job.program {
            Program::Shell(line) => os::shell(line, &job.env),
            Program::Argv(program, args) => {
                let mut command = command(program);
                command.args(args);
                command
            }
        };
        let _turn = self.directory_jobs.of(&job.cwd).acquire_owned().await;
        let options = TreeOptions {
            _permit: self.jobs.clone().acquire_owned().await.expect("it is never closed"),
            exit_timeout: Duration::ZERO,
            limits: limits.clone(),
            // A credential helper may start an agent that is meant to stay.
            ends_detached: false,
            container: None,
        };
        let Spawned { mut stdin, stdout: mut out, stderr: mut err, process } =
            self.start(command, &job.cwd, &job.env, options).await?;

        let (mut stdout, mut stderr) = (Vec::new(), Vec::new());
        let input = job.stdin;
        let feed = async move {
            // A command need not read its input.
            let _ = stdin.write_all(&input).await;
            let _ = stdin.flush().await;
            Ok(())
        };
        let read_stdout = async {
            read_up_to(&mut out, job.max_output.saturating_add(1), &mut stdout).await?;
            if stdout.len() > job.max_output {
                let message = format!("printed more than the limit of {} bytes", job.max_output);
                return Err(Kind::LimitExceeded.error(message));
            }
            Ok(())
        };
        let read_stderr = async {
            read_up_to(&mut err, job.max_output, &mut stderr).await?;
            tokio::io::copy(&mut err, &mut tokio::io::sink()).await?;
            Ok(())
        };
        tokio::select! {
            piped = async { tokio::try_join!(feed, read_stdout, read_stderr) } => drop(piped?),
            () = async {
                process.exited().await;
                process.stop().await;
                tokio::time::sleep(OUTPUT_TIMEOUT).await;
            } => {}
        }
        Ok(Output { exit: process.exited().await, stdout, stderr })
    }
}

async fn read_up_to(pipe: impl AsyncRead + Unpin, limit: usize, into: &mut Vec<u8>) -> Result<()> {
    pipe.take(limit as u64).read_to_end(into).await?;
    Ok(())
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;
    use crate::home::Home;

    async fn run(line: &str, timeout: Duration) -> Result<Output> {
        let scratch = tempfile::tempdir().unwrap();
        let spawner = Spawner::new(&Home::scratch(scratch.path()));
        let job = Job {
            program: Program::Shell(line.into()),
            cwd: scratch.path().into(),
            env: vec![("PATH".into(), std::env::var("PATH").unwrap())],
            stdin: vec![b'x'; 1 << 20].into(),
            timeout,
            max_output: 8,
        };
        let output = spawner.run(job).await;
        spawner.shutdown().await;
        output
    }

    const AMPLE: Duration = Duration::from_secs(60);

    #[tokio::test]
    async fn a_job_ends_with_its_leader_whatever_it_leaves_running() {
        let output = run("sleep 600 & echo out; echo 0123456789 >&2; exit 3", AMPLE).await.unwrap();
        assert_eq!(output.exit, Exit::Code(3));
        assert_eq!((&*output.stdout, &*output.stderr), (&b"out\n"[..], &b"01234567"[..]));
    }

    #[tokio::test]
    async fn endless_output_and_endless_time_are_errors() {
        assert_eq!(run("yes", AMPLE).await.err().unwrap().kind, Kind::LimitExceeded);
        let brief = Duration::from_millis(50);
        assert_eq!(run("sleep 600", brief).await.err().unwrap().kind, Kind::TimedOut);
    }
}
