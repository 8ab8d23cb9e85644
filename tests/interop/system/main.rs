//! The daemon among real system software: systemd, other users and stock gRPC clients.

mod grpc;
#[cfg(target_os = "linux")]
mod systemd;
#[cfg(target_os = "linux")]
mod user;
#[cfg(target_os = "linux")]
mod users;
