//! Finds the mistyped names in a profile, which would drop a tool, or keep one, without a word.

use wildmatch::WildMatch;

use super::{ServerCatalog, Session};
use crate::error::{Error, Kind, closest};
use crate::mcp::catalog::ListKind;
use crate::settings::{Settings, may_match_server};
use crate::work::blocking;

impl Session {
    /// [`Session::profile_warnings`] for the profile that this session has, if any.
    pub async fn own_profile_warnings(&self) -> Vec<Error> {
        match self.actor().profile.clone() {
            Some(name) => self.profile_warnings(name).await,
            None => Vec::new(),
        }
    }

    /// A warning for each glob of the profile that matches no tool. It goes by the tools that are
    /// known, and starts nothing.
    pub async fn profile_warnings(&self, name: String) -> Vec<Error> {
        let (settings, mut known) = (self.settings(), Vec::new());
        for server in settings.servers.keys() {
            known.extend(self.cached(server, ListKind::Tools).await);
        }
        blocking(move || Ok(warnings(&settings, &name, &known))).await.unwrap_or_default()
    }
}

fn warnings(settings: &Settings, name: &str, known: &[ServerCatalog]) -> Vec<Error> {
    let Ok(profile) = settings.profile(name) else { return Vec::new() };
    let identities: Vec<String> = (known.iter())
        .flat_map(|server| {
            server.tools().map(|tool| format!("{}.{}", server.declared.name, tool.name))
        })
        .collect();
    let all_servers = || settings.servers.keys().map(String::as_str);
    let is_known = |server: &str| known.iter().any(|listed| listed.declared.name == server);
    // A pattern in `exclude` may be there for tools that do not exist yet.
    let excluded = profile.exclude.iter().filter(|glob| !glob.contains(['*', '?']));
    let warning = |glob: &String| {
        let message = format!("`{glob}` in the profile `{name}` matches no tool");
        let warning = Kind::InvalidSettings.error(message).at(profile.source.clone());
        let mut servers = all_servers().filter(|server| may_match_server(glob, server)).peekable();
        if servers.peek().is_none() {
            // Unless it is close to a name here, it is taken for a server of another workspace.
            let (server, tool) = glob.split_once('.').unwrap_or((glob, "*"));
            let server = closest(server, all_servers())?;
            return Some(warning.hint(format!("did you mean `{server}.{tool}`?")));
        }
        let pattern = WildMatch::new(glob);
        (servers.all(is_known) && !identities.iter().any(|tool| pattern.matches(tool))).then(|| {
            let warning = warning.hint("`clarvis mcp tools` lists the tools");
            warning.suggest(glob, identities.iter().map(String::as_str))
        })
    };
    profile.tools.iter().flatten().chain(excluded).filter_map(warning).collect()
}
