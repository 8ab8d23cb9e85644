//! Connects to the daemon, and starts it when it is not running.

use crate::failure::Result;

pub type Link = tonic::transport::Channel;

pub async fn connect() -> Result<Link> {
    todo!()
}

pub async fn connect_if_running() -> Result<Option<Link>> {
    todo!()
}
