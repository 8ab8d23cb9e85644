//! Whether a run would find its model's provider and key. The provider is not contacted.

use super::{Verdict, masked};
use crate::provider::{Access, EmbeddingModel};
use crate::run::Model;
use crate::session::Session;

pub async fn check(session: &Session) -> Vec<Verdict> {
    let (settings, caller) = (session.settings(), session.caller());
    let mut verdicts = vec![match &settings.default_model {
        None => Verdict::Fine("no `default_model` is set; only model runs need one".into()),
        Some(name) => match Model::find(session, &settings, name).await {
            Ok(_) => {
                Verdict::Fine(format!("{name}: its provider is set up, and was not contacted"))
            }
            Err(error) => Verdict::Error(error.context("`default_model` cannot be used")),
        },
    }];
    let default = settings.default_model.as_ref().and_then(|name| name.split('/').next());
    for (name, entry) in
        settings.providers.iter().filter(|(name, _)| Some(name.as_str()) != default)
    {
        verdicts.push(
            match Access::find(name, &settings, &caller.env, &session.core().secrets).await {
                Ok(_) => Verdict::Fine(format!("provider `{name}` is set up")),
                Err(error) if entry.is_err() => Verdict::Error(masked(error)),
                // Its key may be exported only where it is used.
                Err(error) => Verdict::Warning(error),
            },
        );
    }
    if let Some(name) = &settings.embedding_model {
        let (secrets, clients) = (&session.core().secrets, &session.core().clients);
        if let Err(error) =
            EmbeddingModel::find(name, &settings, &caller.env, secrets, clients).await
        {
            verdicts
                .push(Verdict::Warning(error.context("`search.embedding_model` cannot be used")));
        }
    }
    for (name, agent) in &settings.agents {
        if let Some(model) = agent.as_ref().ok().and_then(|agent| agent.model.as_ref())
            && let Err(error) = Model::find(session, &settings, model).await
        {
            verdicts.push(Verdict::Warning(error.context(format!("agent `{name}` cannot run"))));
        }
    }
    verdicts
}
