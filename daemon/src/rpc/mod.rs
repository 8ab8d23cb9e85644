//! The gRPC services: the only place that sees protobuf types.

pub mod auth;
pub mod daemon;
pub mod plugins;
pub mod runs;
pub mod settings;
pub mod trust;
