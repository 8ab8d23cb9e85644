//! The `Packages` service.

use std::sync::Arc;

use tonic::service::RoutesBuilder;

use crate::session::Core;

pub fn register(_routes: &mut RoutesBuilder, _core: &Arc<Core>) {}
