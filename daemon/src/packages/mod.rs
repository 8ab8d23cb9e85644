//! The store of packages that `npx` and `uvx` entries name.

use std::sync::Arc;

use crate::home::Home;
use crate::process::Spawner;
use crate::work::Work;

pub struct Packages {
    home: Home,
    spawner: Arc<Spawner>,
    work: Work,
}

impl Packages {
    pub fn new(home: Home, spawner: Arc<Spawner>, work: Work) -> Arc<Self> {
        Arc::new(Self { home, spawner, work })
    }
}
