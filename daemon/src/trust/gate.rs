//! The cache of views, and the decisions that change them.

use std::sync::Arc;

use super::View;
use crate::config::{Scope, Switch, Workspace};
use crate::error::Result;
use crate::home::Home;

pub struct Gate {
    _home: Home,
}

pub struct Watch;

impl Watch {
    pub async fn changed(&mut self) {
        std::future::pending().await
    }
}

impl Gate {
    pub fn new(home: Home) -> Arc<Gate> {
        Arc::new(Self { _home: home })
    }

    pub fn view(&self, _workspace: &Workspace) -> Arc<View> {
        todo!()
    }

    pub fn watch(self: &Arc<Self>, _workspace: &Workspace) -> Watch {
        Watch
    }

    pub async fn allow_locally(&self, _workspace: &Workspace, _tool: &str) -> Result<()> {
        todo!()
    }

    pub async fn set_plugin_enabled(
        &self,
        _workspace: &Workspace,
        _scope: Scope,
        _name: &str,
        _state: Switch,
    ) -> Result<()> {
        todo!()
    }
}
