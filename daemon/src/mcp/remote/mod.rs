//! The transports that reach a server over the network.

use std::sync::Arc;

use super::transport::{Inbox, Transport};
use crate::error::Result;
use crate::net::Clients;
use crate::oauth::OAuth;
use crate::trust::Launch;

pub async fn connect(
    _launch: &Launch,
    _clients: &Arc<Clients>,
    _oauth: &Arc<OAuth>,
    _inbox: Inbox,
) -> Result<Arc<dyn Transport>> {
    todo!()
}
