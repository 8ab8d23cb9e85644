//! What clients learn about the daemon without asking it: its locks and its published state.

use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};
use std::{fmt, io};

use super::{Places, failed_to, os};

/// A lock file in `run/`. The OS releases it when this is dropped or its process dies.
pub struct Lock {
    file: File,
    path: PathBuf,
}

impl Lock {
    /// The daemon holds this for life. Only its holder may touch the socket and the presence file.
    pub fn lifetime(places: &Places) -> io::Result<Self> {
        Self::open(places, places.lifetime_lock())
    }

    /// A client holds this while it starts the daemon.
    pub fn start(places: &Places) -> io::Result<Self> {
        Self::open(places, places.run().join("start.lock"))
    }

    fn open(places: &Places, path: PathBuf) -> io::Result<Self> {
        os::claim_directory(&places.run())?;
        let file = os::private_options().write(true).create(true).truncate(false).open(&path);
        Ok(Self { file: file.map_err(failed_to("open", &path))?, path })
    }

    /// Takes the lock, unless somebody else has it.
    pub fn try_take(&self) -> io::Result<bool> {
        match self.file.try_lock() {
            Ok(()) => Ok(true),
            Err(TryLockError::WouldBlock) => Ok(false),
            Err(TryLockError::Error(error)) => Err(failed_to("lock", &self.path)(error)),
        }
    }

    /// Blocks until the lock is taken.
    pub fn take(&self) -> io::Result<()> {
        self.file.lock().map_err(failed_to("lock", &self.path))
    }

    /// Whether a daemon of this home is alive. Creates nothing.
    pub fn daemon_is_alive(places: &Places) -> bool {
        File::open(places.lifetime_lock())
            .is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
    }
}

/// What the latest daemon of a home published. It outlives that daemon.
///
/// The file has one `key=value` a line. Like the API it changes only by addition, since it is how
/// different versions recognise each other.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Presence {
    pub pid: u32,
    pub version: String,
    pub socket: PathBuf,
    pub stopping: bool,
    /// The program that a service manager would start in its place.
    pub service_program: Option<PathBuf>,
}

impl Presence {
    pub fn path(places: &Places) -> PathBuf {
        places.run().join("clarvisd.state")
    }

    pub fn read(places: &Places) -> Option<Self> {
        let text = fs::read_to_string(Self::path(places)).ok()?;
        let value = |key: &str| text.lines().find_map(|l| l.strip_prefix(key)?.strip_prefix('='));
        Some(Self {
            pid: value("pid")?.parse().ok()?,
            version: value("version")?.into(),
            socket: value("socket")?.into(),
            stopping: value("stopping")? == "true",
            service_program: value("service_program").map(PathBuf::from),
        })
    }

    /// False when `CLARVIS_SOCKET` leads to the daemon of another home.
    pub fn is_at(&self, socket: &Path) -> bool {
        self.socket.to_string_lossy() == socket.to_string_lossy()
    }
}

impl fmt::Display for Presence {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { pid, version, socket, stopping, service_program } = self;
        writeln!(f, "pid={pid}\nversion={version}\nstopping={stopping}")?;
        writeln!(f, "socket={}", socket.display())?;
        service_program
            .iter()
            .try_for_each(|path| writeln!(f, "service_program={}", path.display()))
    }
}
