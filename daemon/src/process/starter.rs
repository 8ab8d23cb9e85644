//! Starts a process on Linux without forking the daemon.
//!
//! A child needs its own session and its caller's limits before its program runs, and the standard
//! library forks to set those. A fork copies the daemon's page tables while every thread waits, and
//! each page then faults once more at its next write. So the daemon runs `clarvisd become`, which the
//! C library spawns without a copy. That *starter* prepares itself, and becomes the program.
//!
//! The starter's stdin is a socket. It carries the server's real stdin and the [`Instructions`] one
//! way, and the reason for a failure the other way. It closes when the program runs.

use std::ffi::OsString;
use std::io::{self, IoSlice, IoSliceMut, Read, Write};
use std::mem::MaybeUninit;
use std::net::Shutdown;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{ExitCode, Stdio};

use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, recvmsg, sendmsg,
};
use serde::{Deserialize, Serialize};
use tokio::process::{Child, ChildStdin, Command};

use super::watchdog::StartNotice;
use super::{command, os};
use crate::platform::{ChildLimits, Limits, tree_mark};

pub const ARGUMENT: &str = "become";

#[derive(Serialize, Deserialize)]
struct Instructions {
    program: OsString,
    args: Vec<OsString>,
    /// The starter itself has no variables, since some would change how it is loaded.
    env: Vec<(OsString, OsString)>,
    limits: Limits,
    mark: Option<u64>,
}

/// Runs the program of `wanted` with three pipes. Blocks until it runs.
pub fn spawn(
    wanted: Command,
    limits: Limits,
    mark: Option<u64>,
    notice: StartNotice,
) -> io::Result<Child> {
    let wanted = wanted.as_std();
    let env = wanted.get_envs().filter_map(|(name, value)| Some((name.into(), value?.into())));
    let instructions = Instructions {
        program: wanted.get_program().into(),
        args: wanted.get_args().map(Into::into).collect(),
        env: env.collect(),
        limits,
        mark,
    };
    let ((socket, starter_end), (input, stdin)) = (UnixStream::pair()?, io::pipe()?);
    let stdin = ChildStdin::from_std(OwnedFd::from(stdin).into())?;
    // This path is the daemon's own build, even after an upgrade has replaced its file.
    let mut starter = command("/proc/self/exe");
    starter.arg0("clarvisd").arg(ARGUMENT).env_clear();
    starter.current_dir(wanted.get_current_dir().unwrap_or("/".as_ref()));
    starter.stdin(OwnedFd::from(starter_end)).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = starter.spawn()?;
    drop(starter);
    // Until it has its instructions, the starter exits if the socket closes.
    notice.send(os::group_of(&child))?;
    send(&socket, input.into(), &instructions)?;
    let mut failure = String::new();
    (&socket).read_to_string(&mut failure)?;
    if !failure.is_empty() {
        return Err(failure
            .parse()
            .map_or(io::Error::other(failure), io::Error::from_raw_os_error));
    }
    child.stdin = Some(stdin);
    Ok(child)
}

fn send(mut socket: &UnixStream, input: OwnedFd, instructions: &Instructions) -> io::Result<()> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let (mut control, descriptors) = (SendAncillaryBuffer::new(&mut space), [input.as_fd()]);
    control.push(SendAncillaryMessage::ScmRights(&descriptors));
    // A descriptor needs a byte to travel with.
    sendmsg(socket, &[IoSlice::new(b" ")], &mut control, SendFlags::NOSIGNAL)?;
    socket.write_all(&serde_json::to_vec(instructions)?)?;
    socket.shutdown(Shutdown::Write)
}

fn receive(mut socket: &UnixStream) -> io::Result<(OwnedFd, Instructions)> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    recvmsg(socket, &mut [IoSliceMut::new(&mut [0])], &mut control, RecvFlags::CMSG_CLOEXEC)?;
    let input = control.drain().find_map(|message| match message {
        RecvAncillaryMessage::ScmRights(mut descriptors) => descriptors.next(),
        _ => None,
    });
    let input = input.ok_or_else(|| io::Error::other("the starter was given no input"))?;
    let mut text = Vec::new();
    socket.read_to_end(&mut text)?;
    Ok((input, serde_json::from_slice(&text)?))
}

/// The starter's whole program. It returns only if the wanted program cannot run.
pub fn main() -> ExitCode {
    let Ok(socket) = io::stdin().as_fd().try_clone_to_owned() else { return ExitCode::FAILURE };
    let mut socket = UnixStream::from(socket);
    let Err(error) = become_program(&socket);
    let failure = error.raw_os_error().map_or(error.to_string(), |code| code.to_string());
    let _ = socket.write_all(failure.as_bytes());
    ExitCode::FAILURE
}

fn become_program(socket: &UnixStream) -> io::Result<std::convert::Infallible> {
    rustix::process::setsid()?;
    let (input, Instructions { program, args, env, limits, mark }) = receive(socket)?;
    let mut program = command(program).into_std();
    program.args(args).env_clear().envs(env).stdin(input);
    mark.into_iter().for_each(tree_mark::set);
    ChildLimits::of(&limits).apply();
    Err(program.exec())
}
