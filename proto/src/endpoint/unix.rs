//! The endpoint as a Unix socket.

use std::fs::{self, DirBuilder, File, OpenOptions, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, FileTypeExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use rustix::process::geteuid;
use tokio::net::{UnixListener, UnixStream};

use super::{Places, failed_to, not_ours};

/// The client's end of a connection.
pub type Stream = UnixStream;

/// The daemon's end of a connection.
pub type Accepted = UnixStream;

/// `sun_path` holds 104 bytes on macOS and 108 on Linux, with its terminator.
const MAX_SOCKET_PATH: usize = if cfg!(target_os = "linux") { 107 } else { 103 };

pub fn default_socket(places: &Places) -> PathBuf {
    let in_home = places.run().join("clarvisd.sock");
    if in_home.as_os_str().len() <= MAX_SOCKET_PATH {
        return in_home;
    }
    format!("/tmp/clarvis-{}/{}.sock", geteuid().as_raw(), places.digest()).into()
}

/// Creates `path` and its missing parents, each for this user only.
pub fn create_private_dir(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// Closes an existing file or directory to other users.
pub fn restrict_to_user(path: &Path) -> io::Result<()> {
    fs::set_permissions(path, Permissions::from_mode(if path.is_dir() { 0o700 } else { 0o600 }))
}

/// Options that create a file for its owner only.
pub fn private_options() -> OpenOptions {
    let mut options = File::options();
    options.mode(0o600);
    options
}

/// Makes sure that `path` is a directory of ours that nobody else can enter.
pub fn claim_directory(path: &Path) -> io::Result<()> {
    create_private_dir(path).map_err(failed_to("create", path))?;
    let (entry, directory) = (fs::symlink_metadata(path)?, fs::metadata(path)?);
    if [&entry, &directory].iter().any(|found| found.uid() != geteuid().as_raw()) {
        return Err(not_ours("the directory", path));
    }
    if directory.mode() & 0o777 != 0o700 {
        restrict_to_user(path).map_err(failed_to("protect", path))?;
    }
    Ok(())
}

/// Connects to a daemon of this user. `None` means that nobody listens, and `WouldBlock` that the
/// daemon's queue of new connections is full.
pub async fn connect(socket: &Path) -> io::Result<Option<Stream>> {
    match UnixStream::connect(socket).await.and_then(|stream| Ok((admit(&stream)?, stream))) {
        Ok((true, stream)) => Ok(Some(stream)),
        Ok((false, _)) => Err(not_ours("the daemon at", socket)),
        Err(error) => match error.kind() {
            ErrorKind::NotFound | ErrorKind::NotADirectory | ErrorKind::ConnectionRefused => {
                Ok(None)
            }
            // The daemon closed its socket with this connection still in the queue.
            ErrorKind::ConnectionReset | ErrorKind::NotConnected => Ok(None),
            _ => Err(failed_to("connect to", socket)(error)),
        },
    }
}

/// Says whether the peer is this user, and readies the connection for large messages.
fn admit(stream: &UnixStream) -> io::Result<bool> {
    // The kernel caps this, and a smaller buffer is only slower.
    let _ = rustix::net::sockopt::set_socket_send_buffer_size(stream, 1 << 20);
    Ok(stream.peer_cred()?.uid() == geteuid().as_raw())
}

pub struct Listener {
    listener: UnixListener,
    /// The path and inode of a socket that is ours to remove.
    bound: Option<(PathBuf, u64)>,
}

impl Listener {
    /// Replaces a dead socket, and nothing else. The caller holds the lifetime lock.
    pub async fn bind(places: &Places) -> io::Result<Self> {
        let socket = places.socket();
        let directory = socket.parent().unwrap_or(&socket);
        match places.named_socket() {
            // The person chose this directory, and it may be a shared one.
            Some(_) => create_private_dir(directory).map_err(failed_to("create", directory))?,
            None => claim_directory(directory)?,
        }
        let refusal = |reason: &str| failed_to("listen on", &socket)(io::Error::other(reason));
        if let Ok(existing) = fs::symlink_metadata(&socket) {
            if !existing.file_type().is_socket() {
                return Err(refusal("it exists and is not a socket"));
            }
            if connect(&socket).await?.is_some() {
                return Err(refusal("another program is listening there"));
            }
            fs::remove_file(&socket).map_err(failed_to("remove", &socket))?;
        }
        let listener = UnixListener::bind(&socket).map_err(failed_to("listen on", &socket))?;
        restrict_to_user(&socket).map_err(failed_to("protect", &socket))?;
        let inode = fs::metadata(&socket)?.ino();
        Ok(Self { listener, bound: Some((socket, inode)) })
    }

    /// Serves a socket that belongs to a service manager.
    pub fn adopt(listener: std::os::unix::net::UnixListener) -> io::Result<Self> {
        listener.set_nonblocking(true)?;
        Ok(Self { listener: UnixListener::from_std(listener)?, bound: None })
    }

    /// The next connection. One from another user is closed, and is a `PermissionDenied` error.
    pub async fn accept(&self) -> io::Result<Accepted> {
        let (stream, _) = self.listener.accept().await?;
        if !admit(&stream)? {
            return Err(io::Error::new(ErrorKind::PermissionDenied, "it came from another user"));
        }
        Ok(stream)
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        // After the home was deleted, the socket at this path may be another daemon's.
        if let Some((socket, inode)) = &self.bound
            && fs::metadata(socket).is_ok_and(|found| found.ino() == *inode)
        {
            let _ = fs::remove_file(socket);
        }
    }
}
