//! The pickers of a model, an agent and a conversation.

use clarvis_proto::v1::{ListConversationsRequest, ListModelsRequest, RunOptionsRequest};

use super::picker::{Choice, Choices, Picker, Source};
use crate::tui::daemon::DaemonState;
use crate::tui::message::ChatMessage;
use crate::tui::screen::Step;
use crate::tui::tasks::Client;
use crate::{clients, words};

/// Closes the picker, and hands the choice to the conversation.
fn send(message: fn(String) -> ChatMessage) -> impl Fn(&DaemonState, &str) -> Step {
    move |daemon, value| {
        daemon.post(message(value.to_owned()));
        Step::Close
    }
}

fn one_part(_: &DaemonState) -> Vec<String> {
    vec![String::new()]
}

pub fn models(current: Option<&str>) -> Picker {
    let fetch = |client: Client, provider| -> Choices {
        Box::pin(async move {
            let request = ListModelsRequest { session: client.session(), provider };
            let list = clients::runs(&client.link).list_models(request).await?.into_inner();
            Ok(list.models.iter().map(|model| Choice::new(model, model, "")).collect())
        })
    };
    let parts = |daemon: &DaemonState| {
        let providers = daemon.run_options.iter().flat_map(|options| &options.providers);
        providers.map(|provider| provider.name.clone()).collect()
    };
    Picker::new(
        "Model: choose one, or type provider/model",
        "No models.",
        send(ChatMessage::UseModel),
    )
    .with_source(Source { parts, fetch }, current)
    .with_save(send(ChatMessage::SaveDefaultModel))
}

pub fn agents(current: Option<&str>) -> Picker {
    let fetch = |client: Client, _| -> Choices {
        Box::pin(async move {
            let request = RunOptionsRequest { session: client.session() };
            let agents =
                clients::runs(&client.link).get_run_options(request).await?.into_inner().agents;
            let agents = agents.into_iter().map(|agent| {
                Choice::new(&agent.name, &agent.name, &agent.description).unless(agent.problem)
            });
            let about = "Agents are files in agents/, in the Clarvis home or .clarvis/";
            Ok(agents.chain([Choice::new("", "(none)", about)]).collect())
        })
    };
    Picker::new("Agent", "No agents.", send(ChatMessage::UseAgent))
        .with_source(Source { parts: one_part, fetch }, current)
}

pub fn conversations() -> Picker {
    let fetch = |client: Client, _| -> Choices {
        Box::pin(async move {
            let request = ListConversationsRequest { session: client.session() };
            let list = clients::runs(&client.link).list_conversations(request).await?.into_inner();
            let now = jiff::Timestamp::now().as_second();
            let choices = list.conversations.iter().map(|saved| {
                let age =
                    words::duration(now.saturating_sub(saved.updated_unix).max(0).unsigned_abs());
                Choice::new(
                    &saved.id,
                    words::summary(&saved.title),
                    &format!("{age} ago  {}", saved.id),
                )
            });
            Ok(choices.collect())
        })
    };
    Picker::new(
        "Resume a conversation",
        "This workspace has no saved conversations.",
        send(ChatMessage::Resume),
    )
    .with_source(Source { parts: one_part, fetch }, None)
}
