//! The bearer tokens of the HTTP endpoint.

use std::sync::Arc;

use crate::home::Home;

pub struct Tokens;

impl Tokens {
    pub fn new(_home: &Home) -> Arc<Self> {
        Arc::new(Self)
    }
}
