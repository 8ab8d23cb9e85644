//! The daemon as a service of the user's own: systemd units on Linux, a launchd agent on macOS.

#[cfg(any(target_os = "macos", all(test, unix)))]
#[cfg_attr(not(target_os = "macos"), expect(dead_code, reason = "only its text is tested here"))]
mod launchd;
#[cfg(target_os = "linux")]
mod systemd;
#[cfg(any(target_os = "linux", target_os = "macos"))]
mod tool;
#[cfg(not(any(target_os = "linux", target_os = "macos")))]
mod unsupported;

#[cfg(target_os = "macos")]
use launchd as manager;
pub use manager::{NAME, activate, files, is_installed, remove, start, write};
#[cfg(target_os = "linux")]
use systemd as manager;
#[cfg(not(any(target_os = "linux", target_os = "macos")))]
use unsupported as manager;
