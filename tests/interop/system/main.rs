//! The daemon among real system software: systemd, podman, other users, a clock that jumps, stock
//! gRPC clients and Neovim.

#[cfg(target_os = "linux")]
mod clock;
mod grpc;
#[cfg(unix)]
mod neovim;
#[cfg(target_os = "linux")]
mod podman;
#[cfg(target_os = "linux")]
mod systemd;
#[cfg(target_os = "linux")]
mod user;
#[cfg(target_os = "linux")]
mod users;
