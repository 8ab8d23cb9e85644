//! The daemon among real system software: systemd, other users, a clock that jumps and stock gRPC clients.

#[cfg(target_os = "linux")]
mod clock;
mod grpc;
#[cfg(target_os = "linux")]
mod systemd;
#[cfg(target_os = "linux")]
mod user;
#[cfg(target_os = "linux")]
mod users;
