//! The gRPC services: the only place that sees protobuf types.

mod auth;
mod bridge;
mod convert;
pub mod daemon;
mod doctor;
mod hosts;
mod mcp;
mod plugins;
mod reply;
mod runs;
mod servers;
mod sessions;
mod settings;
mod standard;
mod trust;

use std::sync::Arc;

use tonic::service::{Routes, RoutesBuilder};

use crate::session::Core;

/// Every service of the daemon.
pub fn routes(core: &Arc<Core>) -> Routes {
    let mut routes = RoutesBuilder::default();
    for register in [
        auth::register,
        bridge::register,
        daemon::register,
        doctor::register,
        hosts::register,
        mcp::register,
        plugins::register,
        runs::register,
        sessions::register,
        settings::register,
        standard::register,
        trust::register,
    ] {
        register(&mut routes, core);
    }
    routes.routes().prepare()
}
