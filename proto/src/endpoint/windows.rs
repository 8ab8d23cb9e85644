//! The endpoint as a named pipe.

#![allow(unsafe_code, reason = "platform code")]

use std::ffi::c_void;
use std::fs::{self, File, OpenOptions};
use std::io::{self, ErrorKind};
use std::os::windows::io::{AsRawHandle, FromRawHandle, OwnedHandle};
use std::path::{Path, PathBuf};
use std::ptr::{null, null_mut};

use interprocess::os::windows::named_pipe::tokio::{DuplexPipeStream, PipeListener};
use interprocess::os::windows::named_pipe::{PipeListenerOptions, pipe_mode};
use interprocess::os::windows::security_descriptor::{AsSecurityDescriptor, SecurityDescriptor};
use tokio::net::windows::named_pipe::{ClientOptions, NamedPipeClient};
use widestring::U16CString;
use windows_sys::Win32::Foundation::{ERROR_PIPE_BUSY, LocalFree};
use windows_sys::Win32::Security::Authorization::{
    ConvertSidToStringSidW, GetSecurityInfo, SE_FILE_OBJECT, SE_KERNEL_OBJECT,
    SetNamedSecurityInfoW,
};
use windows_sys::Win32::Security::{
    DACL_SECURITY_INFORMATION, GetSecurityDescriptorDacl, GetTokenInformation,
    OWNER_SECURITY_INFORMATION, PROTECTED_DACL_SECURITY_INFORMATION, PSID, TOKEN_QUERY, TOKEN_USER,
    TokenUser,
};
use windows_sys::Win32::System::Threading::{GetCurrentProcess, OpenProcessToken};

use super::{Places, failed_to, not_ours};

/// The client's end of a connection.
pub type Stream = NamedPipeClient;

/// The daemon's end of a connection.
pub type Accepted = DuplexPipeStream<pipe_mode::Bytes>;

const LOCAL_PIPES: &str = r"\\.\pipe\";
const PIPE_BUFFER: u32 = 256 << 10;

pub fn default_socket(places: &Places) -> PathBuf {
    format!("{LOCAL_PIPES}clarvisd-{}", places.digest()).into()
}

/// Creates `path` and its missing parents, each for this user only.
pub fn create_private_dir(path: &Path) -> io::Result<()> {
    if path.is_dir() {
        return Ok(());
    }
    path.parent().map_or(Ok(()), create_private_dir)?;
    match fs::create_dir(path) {
        Err(error) if !path.is_dir() => Err(error),
        _ => restrict_to_user(path),
    }
}

/// Closes an existing file or directory, and what is later created in it, to other users.
pub fn restrict_to_user(path: &Path) -> io::Result<()> {
    let inherit = if path.is_dir() { "OICI" } else { "" };
    let descriptor = descriptor(&format!("D:P(A;{inherit};FA;;;{})", current_user()?))?;
    let path = U16CString::from_os_str(path).map_err(io::Error::other)?;
    let (mut present, mut list, mut defaulted) = (0, null_mut(), 0);
    let what = DACL_SECURITY_INFORMATION | PROTECTED_DACL_SECURITY_INFORMATION;
    // SAFETY: `list` points into `descriptor`, which outlives both calls and is only read.
    unsafe {
        let raw = descriptor.as_sd().cast_mut();
        succeeded(GetSecurityDescriptorDacl(raw, &mut present, &mut list, &mut defaulted))?;
        let (name, nobody) = (path.as_ptr(), null_mut());
        no_error(SetNamedSecurityInfoW(name, SE_FILE_OBJECT, what, nobody, nobody, list, null()))
    }
}

/// A new file takes its access list from its directory.
pub fn private_options() -> OpenOptions {
    File::options()
}

/// Makes sure that `path` is a directory that nobody else can enter.
pub fn claim_directory(path: &Path) -> io::Result<()> {
    create_private_dir(path).map_err(failed_to("create", path))?;
    restrict_to_user(path).map_err(failed_to("protect", path))
}

/// Connects to a daemon of this user. `None` means that nobody listens, and `WouldBlock` that the
/// daemon has yet to take the previous connection.
pub async fn connect(socket: &Path) -> io::Result<Option<Stream>> {
    require_local_pipe(socket)?;
    // By default the server may identify this client, and cannot act as it.
    match ClientOptions::new().open(socket) {
        // Anybody may create a pipe of this name first, but nobody can give it away.
        Ok(pipe) if owner(&pipe)? == current_user()? => Ok(Some(pipe)),
        Ok(_) => Err(not_ours("the pipe", socket)),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        Err(error) if error.raw_os_error() == Some(ERROR_PIPE_BUSY.cast_signed()) => {
            Err(ErrorKind::WouldBlock.into())
        }
        Err(error) => Err(failed_to("connect to", socket)(error)),
    }
}

fn require_local_pipe(socket: &Path) -> io::Result<()> {
    if socket.as_os_str().as_encoded_bytes().starts_with(LOCAL_PIPES.as_bytes()) {
        return Ok(());
    }
    let reason = format!("on Windows, CLARVIS_SOCKET must start with {LOCAL_PIPES}");
    Err(failed_to("use", socket)(io::Error::other(reason)))
}

pub struct Listener(PipeListener<pipe_mode::Bytes, pipe_mode::Bytes>);

impl Listener {
    /// Fails if a pipe of this name exists. The caller holds the lifetime lock.
    pub async fn bind(places: &Places) -> io::Result<Self> {
        let (socket, user) = (places.socket(), current_user()?);
        require_local_pipe(&socket)?;
        PipeListenerOptions::new()
            .path(socket.as_path())
            .accept_remote(false)
            // An elevated process would otherwise give the pipe to the Administrators group.
            .security_descriptor(Some(descriptor(&format!("O:{user}D:P(A;;GA;;;{user})"))?))
            .input_buffer_size_hint(PIPE_BUFFER)
            .output_buffer_size_hint(PIPE_BUFFER)
            .create_tokio_duplex()
            .map(Self)
            .map_err(failed_to("listen on", &socket))
    }

    /// The next connection. The pipe's access list has kept other users out.
    pub async fn accept(&self) -> io::Result<Accepted> {
        self.0.accept().await
    }
}

fn descriptor(definition: &str) -> io::Result<SecurityDescriptor> {
    SecurityDescriptor::deserialize(&U16CString::from_str(definition).map_err(io::Error::other)?)
}

/// The security identifier of this process's user, as text.
fn current_user() -> io::Result<String> {
    let (mut token, mut length) = (null_mut(), 0);
    // Aligned for `TOKEN_USER`, with room behind it for the longest identifier.
    let mut buffer = [0_u64; 16];
    let size = size_of_val(&buffer) as u32;
    // SAFETY: the token is ours to close, and on success the buffer starts with a `TOKEN_USER`.
    unsafe {
        succeeded(OpenProcessToken(GetCurrentProcess(), TOKEN_QUERY, &mut token))?;
        let _closes = OwnedHandle::from_raw_handle(token);
        let user = buffer.as_mut_ptr().cast::<TOKEN_USER>();
        succeeded(GetTokenInformation(token, TokenUser, user.cast(), size, &mut length))?;
        sid_text((*user).User.Sid)
    }
}

fn owner(pipe: &NamedPipeClient) -> io::Result<String> {
    let (mut sid, mut descriptor) = (null_mut(), null_mut());
    // SAFETY: `sid` points into `descriptor`, which is freed after its last use.
    unsafe {
        no_error(GetSecurityInfo(
            pipe.as_raw_handle(),
            SE_KERNEL_OBJECT,
            OWNER_SECURITY_INFORMATION,
            &mut sid,
            null_mut(),
            null_mut(),
            null_mut(),
            &mut descriptor,
        ))?;
        let text = sid_text(sid);
        LocalFree(descriptor);
        text
    }
}

/// # Safety
///
/// `sid` must be null or valid.
unsafe fn sid_text(sid: PSID) -> io::Result<String> {
    let mut text = null_mut();
    // SAFETY: on success `text` is a terminated string that is ours to free.
    unsafe {
        succeeded(ConvertSidToStringSidW(sid, &mut text))?;
        let copy = U16CString::from_ptr_str(text).to_string_lossy();
        LocalFree(text.cast::<c_void>());
        Ok(copy)
    }
}

fn succeeded(result: i32) -> io::Result<()> {
    if result == 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

fn no_error(code: u32) -> io::Result<()> {
    if code == 0 { Ok(()) } else { Err(io::Error::from_raw_os_error(code.cast_signed())) }
}
