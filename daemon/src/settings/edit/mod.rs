//! The edits that commands make to settings files.

mod draft;
mod permissions;
mod save;
mod servers;

pub use self::draft::{Draft, Saved, input, parse_tree, replace_text};
pub use self::permissions::ListedRule;
pub use self::save::Edited;
pub use self::servers::IfExists;
use crate::error::{Kind, Result};
use crate::settings::{Scope, SettingsStore, Switch, Workspace};

impl SettingsStore {
    /// Adds `name` to the `enabledPlugins` of `scope`, or takes it out. Other scopes may name it too.
    pub async fn set_plugin_enabled(
        &self,
        workspace: &Workspace,
        scope: Scope,
        name: &str,
        state: Switch,
    ) -> Result<()> {
        let name = name.to_owned();
        let switch = move |draft: &Draft| draft.switch_name("enabledPlugins", &name, state);
        self.edit_scope(workspace, scope, switch).await.map(drop)
    }

    pub async fn set_default_model(
        &self,
        workspace: &Workspace,
        scope: Scope,
        model: &str,
    ) -> Result<Edited> {
        if model
            .split_once('/')
            .is_none_or(|(provider, name)| provider.is_empty() || name.is_empty())
        {
            let error =
                Kind::InvalidArgument.error(format!("`{model}` is not a model's full name"));
            return Err(error.hint("write it as PROVIDER/MODEL"));
        }
        let written = model.to_owned();
        let set = move |draft: &Draft| draft.set_text("default_model", &written);
        let mut edited = self.edit_scope(workspace, scope, set).await?;
        if let Some(other) =
            self.load(workspace).await?.default_model.as_ref().filter(|other| *other != model)
        {
            let message =
                format!("in this workspace, another scope's `default_model` wins: `{other}`");
            edited.warnings.push(Kind::InvalidSettings.error(message));
        }
        Ok(edited)
    }
}
