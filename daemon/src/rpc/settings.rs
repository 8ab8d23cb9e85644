//! The `Settings` service.

use std::sync::Arc;

use clarvis_proto::v1;
use tonic::service::RoutesBuilder;

use crate::config::Scope;
use crate::session::Core;

pub fn register(_routes: &mut RoutesBuilder, _core: &Arc<Core>) {}

pub fn scope(scope: Scope) -> v1::Scope {
    match scope {
        Scope::Managed => v1::Scope::Managed,
        Scope::Local => v1::Scope::Local,
        Scope::Project => v1::Scope::Project,
        Scope::User => v1::Scope::User,
        Scope::Plugin => v1::Scope::Plugin,
        Scope::Builtin => v1::Scope::Builtin,
    }
}
