//! Where the daemon lives and how it is reached, as both ends derive it.

#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod os;
mod places;

pub use dunce::canonicalize;
pub use os::{create_private_dir, restrict_to_user};
pub use places::Places;
