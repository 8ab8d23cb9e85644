//! The gRPC services: the only place that sees protobuf types.

mod activity;
mod auth;
mod bridge;
mod changes;
mod convert;
mod cost;
pub mod daemon;
mod doctor;
mod hosts;
mod mcp;
mod packages;
mod plugins;
mod registry;
mod reply;
mod resource_updates;
mod runs;
mod servers;
mod sessions;
mod settings;
mod standard;
mod tokens;
mod trace;
mod trust;

use std::sync::Arc;

use futures::future::BoxFuture;
use tonic::service::{Routes, RoutesBuilder};
use tonic::{Response, Status};

use crate::session::Core;

/// What a service's method returns.
///
/// The methods are written out, since `#[async_trait]` adds a bound on a lifetime to each. Under
/// such a bound rustc caches nothing, and proves anew for each method that all of [`Core`] is `Send`.
type Reply<'a, T> = BoxFuture<'a, Result<Response<T>, Status>>;

/// Every service of the daemon.
pub fn routes(core: &Arc<Core>) -> Routes {
    let mut routes = RoutesBuilder::default();
    for register in [
        auth::register,
        activity::register,
        changes::register,
        cost::register,
        packages::register,
        registry::register,
        tokens::register,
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
