//! The keyring, the files that it seals, and credentials that are kept outside them.

use super::Verdict;
use crate::error::{Error, Kind};
use crate::session::Session;
use crate::settings::{Server, Sources};
use crate::store::vault::{Inspection, KeyringState, Mode, RecordFile};

pub async fn check(session: &Session) -> Vec<Verdict> {
    let core = session.core();
    let mut verdicts = vec![keyring(session).await];
    verdicts.extend(stored(core.oauth.file(), "logins").await);
    verdicts.extend(stored(core.secrets.file(), "secrets").await);
    let literals = written_out(&session.settings().snapshot.sources);
    verdicts.extend(literals.into_iter().map(Verdict::Warning));
    verdicts
}

async fn keyring(session: &Session) -> Verdict {
    const PLAIN: &str = "logins and secrets are saved in plain files that only you can read";
    let mode = session.settings().credential_store;
    if mode == Mode::File {
        return Verdict::Fine(format!("`credential_store` is \"file\", so {PLAIN}"));
    }
    match session.core().vault.keyring().await {
        KeyringState::Usable => Verdict::Fine("the OS keyring can seal logins and secrets".into()),
        KeyringState::Absent if mode == Mode::Auto => {
            Verdict::Fine(format!("there is no OS keyring, so {PLAIN}"))
        }
        // A file that does not parse may be what rules out plain files, and has its own finding.
        KeyringState::Absent if session.settings().broken.is_some() => {
            Verdict::Fine("there is no OS keyring".into())
        }
        KeyringState::Absent => Verdict::Error(
            Kind::NeedsLogin
                .error("`credential_store` is \"keyring\", and there is no OS keyring")
                .hint(
                    "run `clarvis daemon restart` in a desktop session that has one, or remove \
                     `credential_store` from your user settings",
                ),
        ),
        KeyringState::Locked => Verdict::Warning(
            Kind::NeedsLogin
                .error("the OS keyring is locked, so no new login or secret can be saved")
                .hint("unlock it"),
        ),
    }
}

async fn stored(file: &RecordFile, what: &str) -> Option<Verdict> {
    match file.inspect().await {
        Err(error) => Some(Verdict::Error(error)),
        Ok(Inspection { records: 0, .. }) => None,
        Ok(Inspection { path, records, sealed }) => {
            let form = if sealed { "sealed" } else { "plain" };
            Some(Verdict::Fine(format!("{what}: {records}, {form}, in {}", path.display())))
        }
    }
}

/// Entries that are hidden, disabled or not approved count too, since their files get shared.
fn written_out(sources: &Sources) -> Vec<Error> {
    sources.files().flat_map(|source| &source.settings.servers).flat_map(literals).collect()
}

fn literals(server: &Server) -> Vec<Error> {
    let Ok(definition) = &server.definition else { return Vec::new() };
    let name = &server.name;
    let warning = |(key, _): (String, String)| {
        let message = format!("server `{name}` seems to have a credential written in `{key}`");
        let fix = "run `clarvis secret set NAME` and write ${secret:NAME} in its place; if the \
                   file was ever shared, replace the credential too";
        definition.spots.get(&key).error(message).hint(fix).about(name)
    };
    let mut warnings = Vec::from_iter(definition.entry.credentials().into_iter().map(warning));
    warnings.dedup();
    warnings
}
