//! Windows. It has no service manager that Clarvis uses, and no descriptor limit to raise.

use std::fs::{self, File, Metadata};
use std::os::windows::fs::MetadataExt;
use std::os::windows::io::{AsRawHandle, IntoRawHandle};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};
use std::{env, io};

use clarvis_proto::endpoint::Listener;
use tokio::signal::windows::{self as signal, CtrlBreak, CtrlC, CtrlClose};
use windows_sys::Win32::Foundation::{CloseHandle, HANDLE_FLAG_INHERIT, SetHandleInformation};
use windows_sys::Win32::System::Console::{STD_ERROR_HANDLE, SetStdHandle};

use super::ServiceState;

/// What a child gets from its caller without asking, besides `LC_*` and the network variables.
pub const BASELINE_VARIABLES: &[&str] = &[
    "PATH",
    "PATHEXT",
    "ComSpec",
    "SystemRoot",
    "SystemDrive",
    "windir",
    "OS",
    "HOME",
    "HOMEDRIVE",
    "HOMEPATH",
    "USERPROFILE",
    "USERNAME",
    "USERDOMAIN",
    "APPDATA",
    "LOCALAPPDATA",
    "ProgramData",
    "ProgramFiles",
    "ProgramFiles(x86)",
    "ProgramW6432",
    "PSModulePath",
    "PROCESSOR_ARCHITECTURE",
    "NUMBER_OF_PROCESSORS",
    "TEMP",
    "TMP",
    "LANG",
    "TZ",
];

pub const NULL_DEVICE: &str = "NUL";

/// The kinds of file that can be started directly. `PATHEXT` may also list `.js` or `.py`, which
/// only a shell knows how to open.
const STARTABLE: [&str; 4] = [".com", ".exe", ".bat", ".cmd"];

/// Node.js installs a shell script `npx` beside `npx.cmd`, so a bare name never matches as it is.
pub(super) fn can_start(executable: &Path) -> bool {
    let name = executable.to_string_lossy().to_ascii_lowercase();
    STARTABLE.iter().any(|extension| name.ends_with(extension))
}

/// The directory of settings that an administrator writes. Any user may create directories in
/// `ProgramData`, and could then run servers as everybody else.
pub fn system_settings() -> PathBuf {
    env::var_os("ProgramFiles").map_or_else(|| r"C:\Program Files".into(), PathBuf::from)
}

pub(super) fn unnamed_user() -> String {
    String::new()
}

/// A user's own file takes its access list from its directory.
pub fn copy_owner(_old: &Metadata, _file: &File) {}

/// Makes `copy` a symlink with the same text as `link`.
pub fn copy_link(link: &Path, copy: &Path) -> io::Result<()> {
    use fs_err::os::windows::fs::{symlink_dir, symlink_file};
    let target = fs_err::read_link(link)?;
    if link.is_dir() { symlink_dir(target, copy) } else { symlink_file(target, copy) }
}

/// NTFS journals renames.
pub fn sync_directory(_directory: &Path) -> io::Result<()> {
    Ok(())
}

/// The size of a pipe is fixed when it is created.
pub fn enlarge_pipe(_pipe: &impl AsRawHandle) {}

pub fn raise_descriptor_limit() {}

/// The client has detached this process already. Only its stderr is left to keep from children.
///
/// # Safety
///
/// None here; the Unix version forks.
pub unsafe fn detach() -> io::Result<()> {
    // SAFETY: this changes one flag of a handle.
    unsafe { SetHandleInformation(io::stderr().as_raw_handle(), HANDLE_FLAG_INHERIT, 0) };
    Ok(())
}

/// Closes stderr, and sends what is printed there from now on to `file`.
pub fn redirect_stderr(file: File) -> io::Result<()> {
    let stderr = io::stderr().lock();
    let old = stderr.as_raw_handle();
    // SAFETY: the standard library looks the handle up at each write, and the lock holds those off.
    unsafe {
        if SetStdHandle(STD_ERROR_HANDLE, file.into_raw_handle()) == 0 {
            return Err(io::Error::last_os_error());
        }
        CloseHandle(old);
    }
    Ok(())
}

/// Tells one file from a later one at the same path.
pub fn file_identity(path: &Path) -> Option<u64> {
    fs::metadata(path).ok().map(|file| file.creation_time())
}

/// The standard library offers nothing here beyond the size and the modification time.
pub fn change_mark(_file: &Metadata) -> (u64, Option<SystemTime>) {
    (0, None)
}

pub fn activated_listener() -> io::Result<Option<(Listener, PathBuf)>> {
    Ok(None)
}

pub fn announce(_state: ServiceState) {}

pub fn liveness_deadline() -> Option<Duration> {
    None
}

pub fn stderr_is_journal() -> bool {
    false
}

/// The events of a console, for a daemon in the foreground.
pub struct StopRequests(CtrlC, CtrlBreak, CtrlClose);

impl StopRequests {
    pub fn listen() -> io::Result<Self> {
        Ok(Self(signal::ctrl_c()?, signal::ctrl_break()?, signal::ctrl_close()?))
    }

    /// Waits for the next one, and names it.
    pub async fn next(&mut self) -> &'static str {
        tokio::select! {
            _ = self.0.recv() => "Ctrl-C",
            _ = self.1.recv() => "Ctrl-Break",
            _ = self.2.recv() => "its console closed",
        }
    }
}
