//! The `Trust` service.

use std::sync::Arc;

use clarvis_proto::v1;
use tonic::service::RoutesBuilder;

use crate::session::Core;
use crate::trust::TrustState;

pub fn register(_routes: &mut RoutesBuilder, _core: &Arc<Core>) {}

pub fn state(state: TrustState) -> v1::TrustState {
    match state {
        TrustState::Empty => v1::TrustState::Empty,
        TrustState::Pending => v1::TrustState::Pending,
        TrustState::Approved => v1::TrustState::Approved,
        TrustState::Denied => v1::TrustState::Denied,
    }
}
