//! Linux, macOS and the BSDs.

use std::fs::{self, File, Metadata};
use std::os::fd::{AsFd, FromRawFd, RawFd};
use std::os::unix::fs::{MetadataExt, fchown};
use std::os::unix::net::UnixListener;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};
use std::{io, mem, ptr};

use clarvis_proto::endpoint::Listener;
use tokio::signal::unix::{Signal, SignalKind, signal};

use super::ServiceState;

/// What a child gets from its caller without asking, besides `LC_*` and the network variables.
pub const BASELINE_VARIABLES: &[&str] = &[
    "PATH",
    "HOME",
    "USER",
    "LOGNAME",
    "SHELL",
    "TERM",
    "LANG",
    "LANGUAGE",
    "TZ",
    "TMPDIR",
    "TMP",
    "TEMP",
    "DISPLAY",
    "WAYLAND_DISPLAY",
    "XAUTHORITY",
    "XDG_RUNTIME_DIR",
    "__CF_USER_TEXT_ENCODING",
];

pub const NULL_DEVICE: &str = "/dev/null";

pub(super) fn can_start(_executable: &Path) -> bool {
    true
}

/// The directory of settings that an administrator writes.
pub fn system_settings() -> PathBuf {
    if cfg!(target_os = "macos") { "/Library/Application Support" } else { "/etc" }.into()
}

pub(super) fn unnamed_user() -> String {
    rustix::process::geteuid().as_raw().to_string()
}

/// Gives `file` the owner and group of the one it replaces, as far as this user may.
pub fn copy_owner(old: &Metadata, file: &File) {
    let _ = fchown(file, None, Some(old.gid()));
    let _ = fchown(file, Some(old.uid()), None);
}

/// Makes `copy` a symlink with the same text as `link`.
pub fn copy_link(link: &Path, copy: &Path) -> io::Result<()> {
    fs_err::os::unix::fs::symlink(fs_err::read_link(link)?, copy)
}

/// Makes a rename in `directory` survive a power cut.
pub fn sync_directory(directory: &Path) -> io::Result<()> {
    match File::open(directory)?.sync_all() {
        // Some network and FUSE file systems cannot sync a directory.
        Err(error) if matches!(error.raw_os_error(), Some(libc::EINVAL | libc::ENOTSUP)) => Ok(()),
        result => result,
    }
}

/// Lets a long message pass in fewer steps. Only a few open pipes are enlarged: once a user's pipes
/// add up to 64 MiB, Linux shrinks every new pipe of that user, in any program.
#[cfg(target_os = "linux")]
pub fn enlarge_pipe(pipe: &impl AsFd) {
    use std::os::fd::AsRawFd;

    const MAX_ENLARGED: usize = 8;
    /// Each one's descriptor and inode. It has been closed once they no longer go together.
    static ENLARGED: parking_lot::Mutex<Vec<(RawFd, u64)>> = parking_lot::Mutex::new(Vec::new());
    let inode = |descriptor: RawFd| {
        // SAFETY: `stat64` is plain data, and a closed descriptor is only an error.
        unsafe {
            let mut status: libc::stat64 = mem::zeroed();
            (libc::fstat64(descriptor, &mut status) == 0).then_some(status.st_ino)
        }
    };
    let mut enlarged = ENLARGED.lock();
    enlarged.retain(|(descriptor, known)| inode(*descriptor) == Some(*known));
    let descriptor = pipe.as_fd().as_raw_fd();
    if enlarged.len() < MAX_ENLARGED
        && enlarged.iter().all(|(known, _)| *known != descriptor)
        && rustix::pipe::fcntl_setpipe_size(pipe, 1 << 20).is_ok()
    {
        enlarged.extend(inode(descriptor).map(|inode| (descriptor, inode)));
    }
}

/// Only Linux can do this.
#[cfg(not(target_os = "linux"))]
pub fn enlarge_pipe(_pipe: &impl AsFd) {}

/// Leaves the client that started the daemon: its terminal, its process group, its list of
/// children, its restrictions, and whatever descriptors it leaked, which somebody may be waiting to see closed.
///
/// # Safety
///
/// The process must have one thread, and own no descriptor above stderr.
pub unsafe fn detach() -> io::Result<()> {
    super::limits::reset_inherited();
    let inherited: Vec<RawFd> = fs::read_dir("/dev/fd")
        .into_iter()
        .flatten()
        .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok())
        .collect();
    // SAFETY: nothing owns these descriptors, and with one thread the child of a fork may go on.
    unsafe {
        for descriptor in inherited.into_iter().filter(|descriptor| *descriptor > 2) {
            libc::close(descriptor);
        }
        // If the client's parent ignored this, the kernel would discard every exit status.
        libc::signal(libc::SIGCHLD, libc::SIG_DFL);
        let mut none = mem::zeroed();
        libc::sigemptyset(&mut none);
        libc::sigprocmask(libc::SIG_SETMASK, &none, ptr::null_mut());
        libc::setsid();
        match libc::fork() {
            -1 => Err(io::Error::last_os_error()),
            0 => Ok(()),
            _ => libc::_exit(0),
        }
    }
}

/// Closes stderr, and sends what is printed there from now on to `file`.
pub fn redirect_stderr(file: File) -> io::Result<()> {
    Ok(rustix::stdio::dup2_stderr(file)?)
}

/// Tells one file from a later one at the same path.
pub fn file_identity(path: &Path) -> Option<u64> {
    fs::metadata(path).ok().map(|file| file.ino())
}

/// What changes with every edit, even one that keeps the size and the modification time.
pub fn change_mark(file: &Metadata) -> (u64, Option<SystemTime>) {
    let changed = u64::try_from(file.ctime()).ok().and_then(|seconds| {
        SystemTime::UNIX_EPOCH.checked_add(Duration::new(seconds, file.ctime_nsec() as u32))
    });
    (file.ino(), changed)
}

/// The socket that systemd passed, and its path.
pub fn activated_listener() -> io::Result<Option<(Listener, PathBuf)>> {
    let Some(descriptor) = sd_notify::listen_fds()?.next() else { return Ok(None) };
    // SAFETY: the service manager handed this descriptor to us, and this runs once.
    let listener = unsafe { UnixListener::from_raw_fd(descriptor) };
    let address = listener.local_addr().ok();
    let path = address.as_ref().and_then(|address| address.as_pathname()).ok_or_else(|| {
        io::Error::other("the socket from systemd must be a Unix socket with a path")
    })?;
    Ok(Some((Listener::adopt(listener)?, path.to_owned())))
}

/// Tells systemd, if it is listening.
pub fn announce(state: ServiceState) {
    use sd_notify::NotifyState;
    let state = match state {
        ServiceState::Ready => NotifyState::Ready,
        ServiceState::Alive => NotifyState::Watchdog,
        ServiceState::Stopping => NotifyState::Stopping,
    };
    if let Err(error) = sd_notify::notify(&[state]) {
        tracing::warn!("cannot notify systemd: {error}");
    }
}

/// How long systemd waits for [`ServiceState::Alive`] before it restarts the daemon.
pub fn liveness_deadline() -> Option<Duration> {
    sd_notify::watchdog_enabled()
}

/// Whether stderr leads to systemd's journal. The variable alone may have been inherited.
pub fn stderr_is_journal() -> bool {
    let stderr = rustix::fs::fstat(io::stderr()).ok();
    let expected = stderr.map(|stderr| format!("{}:{}", stderr.st_dev, stderr.st_ino));
    expected.is_some() && std::env::var("JOURNAL_STREAM").ok() == expected
}

/// TERM, INT and, except under `nohup`, HUP.
pub struct StopRequests {
    terminate: Signal,
    interrupt: Signal,
    hangup: Option<Signal>,
}

impl StopRequests {
    pub fn listen() -> io::Result<Self> {
        // SAFETY: `sigaction` is plain data, and without a new action the call only reads.
        let nohup = unsafe {
            let mut action: libc::sigaction = mem::zeroed();
            libc::sigaction(libc::SIGHUP, ptr::null(), &mut action);
            action.sa_sigaction == libc::SIG_IGN
        };
        Ok(Self {
            terminate: signal(SignalKind::terminate())?,
            interrupt: signal(SignalKind::interrupt())?,
            hangup: (!nohup).then(|| signal(SignalKind::hangup())).transpose()?,
        })
    }

    /// Waits for the next one, and names it.
    pub async fn next(&mut self) -> &'static str {
        tokio::select! {
            _ = self.terminate.recv() => "SIGTERM",
            _ = self.interrupt.recv() => "SIGINT",
            Some(()) = async { self.hangup.as_mut()?.recv().await } => "SIGHUP",
        }
    }
}
