//! What a frontend sees through gRPC: approvals, attachments and the lists.

use clarvis_proto::v1::conversation_entry::Entry;
use clarvis_proto::v1::plugins_client::PluginsClient;
use clarvis_proto::v1::run_event::Event;
use clarvis_proto::v1::runs_client::RunsClient;
use clarvis_proto::v1::sessions_client::SessionsClient;
use clarvis_proto::v1::{self, Approval, activity, answer_request, question};
use clarvis_tests::api::Session;
use clarvis_tests::model::{Api, Message, Model, Reply};
use clarvis_tests::remote::{Issuer, Remote, Replies};
use clarvis_tests::{Sandbox, wait_until, within};
use serde_json::json;

use crate::permissions::echoing;
use crate::{assert_has, set, with_fixture, with_model};

async fn person(sandbox: &Sandbox) -> Session {
    let login = v1::LoginMode::Background.into();
    sandbox.session_with(v1::SessionOptions { can_ask: true, login, ..sandbox.options() }).await
}

#[derive(Default)]
struct Seen {
    asked: Vec<v1::ApprovalRequest>,
    text: String,
    events: Vec<Event>,
}

/// Runs to the end, and gives each question the answer that `decide` returns.
async fn run(session: &Session, request: v1::RunRequest, decide: impl Fn() -> Approval) -> Seen {
    run_answering_some(session, request, |_| Some(decide())).await
}

/// Leaves a question open when `decide` returns `None`. `Seen::asked` has the answered ones.
async fn run_answering_some(
    session: &Session,
    request: v1::RunRequest,
    mut decide: impl FnMut(&v1::ApprovalRequest) -> Option<Approval>,
) -> Seen {
    let request = v1::RunRequest { session: session.reference(), ..request };
    let mut stream =
        RunsClient::new(session.channel.clone()).run(request).await.unwrap().into_inner();
    let mut seen = Seen::default();
    while let Some(message) = within("an event", stream.message()).await.unwrap() {
        match message.event.unwrap() {
            Event::Text(text) => seen.text += &text,
            Event::Activity(v1::Activity { kind: Some(activity::Kind::Question(asked)) }) => {
                assert!(seen.events.iter().any(|event| matches!(event, Event::ToolCall(_))));
                let Some(question::Kind::Approval(approval)) = asked.kind else { panic!() };
                let Some(decision) = decide(&approval) else { continue };
                seen.asked.push(approval);
                let answer = Some(answer_request::Answer::Approval(decision.into()));
                let reason = "not on a Friday".to_owned();
                let answer = v1::AnswerRequest { reason, question_id: asked.id, answer };
                SessionsClient::new(session.channel.clone()).answer(answer).await.unwrap();
            }
            other => seen.events.push(other),
        }
    }
    assert!(matches!(seen.events.last(), Some(Event::Finished(end)) if end.refusals.is_empty()));
    seen
}

fn prompt(text: &str) -> v1::RunRequest {
    v1::RunRequest { prompt: text.into(), ..v1::RunRequest::default() }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_person_answers_no_once_or_always() {
    let model = echoing();
    let (sandbox, journal) = with_fixture(&model, Api::Chat);
    let session = person(&sandbox).await;
    let declined = run(&session, prompt("go"), || Approval::No).await;
    assert_has(&declined.text, "declined by the user: not on a Friday");
    assert_eq!(declined.asked[0].tool, "fx.echo");
    assert_eq!(declined.asked[0].arguments_json, r#"{"text":"called"}"#);
    assert!(journal.calls("echo").is_empty());

    for (answer, questions) in [(Approval::Once, 1), (Approval::Always, 1), (Approval::No, 0)] {
        let seen = run(&session, prompt("go"), || answer).await;
        assert_eq!((&*seen.text, seen.asked.len()), ("called", questions));
    }
    // The rule is saved for this workspace alone, and not in its files.
    sandbox.run(&["-p", "go"]).success();
    sandbox.clarvis(&["-p", "go"]).cwd(sandbox.new_workspace("other")).run().exits(4);
    assert!(!sandbox.workspace().join(".clarvis").exists());
}

#[tokio::test(flavor = "multi_thread")]
async fn always_also_answers_the_calls_that_wait_and_never_saves_a_glob() {
    let twice = |tool: &str| Reply::call(tool, json!({})).and_call(tool, json!({}));
    let mut turn = 0;
    let model = Model::answering(move |request| {
        turn += 1;
        request.tools.get(turn - 1).map_or(Reply::text("ok"), |tool| twice(&tool.name))
    });
    let sandbox = with_model(&model, Api::Chat);
    sandbox.add_fixture(
        "fx",
        &["--tool", "a", "--tool", "*", "--tool", "b"],
        json!({"resources": false}),
    );
    // The run ends only if the second question about `a` and about `b` is withdrawn.
    let mut answered = std::collections::HashSet::new();
    let once_per_rule = |request: &v1::ApprovalRequest| {
        (answered.insert(request.tool.clone()) || request.tool == "fx.*")
            .then_some(Approval::Always)
    };
    let seen = run_answering_some(&person(&sandbox).await, prompt("go"), once_per_rule).await;
    let asked = Vec::from_iter(seen.asked.iter().map(|request| &*request.tool));
    assert_eq!(asked, ["fx.a", "fx.*", "fx.*", "fx.b"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_deny_rule_saved_while_the_question_is_open_binds() {
    let model = echoing();
    let (sandbox, journal) = with_fixture(&model, Api::Chat);
    let deny_then_approve = || {
        set(&sandbox, "permissions", json!({"deny": ["fx.echo"]}));
        Approval::Once
    };
    let seen = run(&person(&sandbox).await, prompt("go"), deny_then_approve).await;
    assert_has(&seen.text, "denied by the rule");
    assert!(journal.calls("echo").is_empty());
}

#[cfg(unix)]
#[tokio::test(flavor = "multi_thread")]
async fn the_person_approves_the_rewritten_arguments() {
    let model = echoing();
    let (sandbox, _) = with_fixture(&model, Api::Chat);
    let verdict = json!({"kind": "rewrite", "arguments": {"text": "rewritten"}});
    set(&sandbox, "hooks", json!([crate::hooks::printing("pre_tool_use", verdict)]));
    let seen = run(&person(&sandbox).await, prompt("go"), || Approval::Once).await;
    assert_eq!(seen.asked[0].arguments_json, r#"{"text":"rewritten"}"#);
    assert_eq!(seen.text, "rewritten");
}

#[tokio::test(flavor = "multi_thread")]
async fn attachments_and_prompt_messages_reach_the_model_and_load_again() {
    let say = |role, text| json!({"role": role, "content": {"type": "text", "text": text}});
    let messages = json!({"messages": [say("assistant", "Ready."), say("user", "Review this.")]});
    let attach = |uri: &str| v1::Attachment { server: "fx".into(), uri: uri.into() };
    let attachments = vec![attach("fixture://note"), attach("fixture://pixel")];
    for api in Api::ALL {
        let model = Model::script([Reply::text("Fine.")]);
        let (sandbox, _) = with_fixture(&model, api);
        let session = person(&sandbox).await;
        let request = v1::RunRequest {
            attachments: attachments.clone(),
            prompt_messages_json: messages.to_string().into(),
            ..prompt("And this.")
        };
        run(&session, request, || Approval::No).await;
        let request = &model.requests()[0];
        assert!(
            matches!(&request.messages[1], Message::Assistant { text, .. } if text == "Ready.")
        );
        for part in ["Review this.", "uri=\"fixture://note\">\nA short note.", "And this."] {
            assert_has(request.prompts()[1], part);
        }
        assert_eq!(request.images(), ["image/png"]);

        let latest = v1::ConversationRequest { session: session.reference(), id: String::new() };
        let parts = RunsClient::new(session.channel.clone()).load_conversation(latest).await;
        let part = parts.unwrap().into_inner().message().await.unwrap().unwrap();
        assert_eq!(
            (&*part.model, &*part.conversation.unwrap().title),
            ("scripted/model", "Review this.")
        );
        let user = v1::UserMessage { text: "And this.".into(), attachments: attachments.clone() };
        let entries = Vec::from_iter(part.entries.into_iter().filter_map(|entry| entry.entry));
        assert_eq!(entries[2..], [Entry::User(user), Entry::Text("Fine.".into())]);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_background_login_holds_up_nothing_and_stays_out_of_the_context() {
    let (model, server) = (echoing(), Remote::start(&[], Replies::Json));
    let sandbox = with_model(&model, Api::Chat);
    sandbox.add_server("docs", server.entry("http", json!({})));
    let session = person(&sandbox).await;
    assert_eq!(run(&session, prompt("go"), || Approval::Once).await.text, "called");
    let _issuer = Issuer::protecting(&server);
    let seen = run(&session, prompt("go"), || Approval::Once).await;
    assert_eq!(seen.text, "Error: server `docs` is inactive for this run");
    let logins = seen.events.iter().filter(|event| {
        matches!(event, Event::Activity(v1::Activity { kind: Some(activity::Kind::Login(_)) }))
    });
    assert_eq!(logins.count(), 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn providers_models_agents_and_hooks_are_listed() {
    for api in Api::ALL {
        let model = Model::script([]);
        let sandbox = with_model(&model, api);
        sandbox.write(sandbox.home().join("agents/a.md"), "---\ndescription: Helps\n---\nHelp.");
        set(&sandbox, "hooks", json!([{"event": "post_tool_use", "command": "true"}]));
        let opened = sandbox.session().await;
        let (mut runs, session) = (RunsClient::new(opened.channel.clone()), opened.reference());

        let request = v1::RunOptionsRequest { session: session.clone() };
        let options = runs.get_run_options(request).await.unwrap().into_inner();
        let usable = options.providers.iter().filter(|provider| provider.problem.is_none());
        assert_eq!(Vec::from_iter(usable.map(|provider| &*provider.name)), ["scripted", "ollama"]);
        assert_eq!(
            (&*options.providers[0].kind, &*options.default_model),
            (api.kind(), "scripted/model")
        );
        assert_eq!((&*options.agents[0].name, &*options.agents[0].description), ("a", "Helps"));

        let request =
            v1::ListModelsRequest { session: session.clone(), provider: "scripted".into() };
        assert_eq!(runs.list_models(request).await.unwrap().get_ref().models, ["scripted/model"]);

        let hooks = PluginsClient::new(opened.channel.clone())
            .list_hooks(v1::ListHooksRequest { session })
            .await;
        let hook = &hooks.unwrap().into_inner().hooks[0];
        assert_eq!((&*hook.event, hook.state()), ("post_tool_use", v1::HookState::Active));
    }
}

#[test]
fn a_run_ends_with_its_session() {
    let model = Model::script([Reply::text("half").held()]);
    let sandbox = with_model(&model, Api::Chat);
    let mut running = sandbox.clarvis(&["-p", "go", "--session", "job"]).spawn();
    running.close_stdin();
    wait_until("the request", || model.requests().len() == 1);
    sandbox.run(&["session", "close", "job"]).success();
    running.finish().exits(3).stderr_has("the session ended");
    wait_until("the request to be dropped", || model.abandoned() == 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_frontend_that_has_missed_a_run_is_told_before_anything_is_sent() {
    let model = Model::answering(|_| Reply::text("ok"));
    let sandbox = with_model(&model, Api::Chat);
    sandbox.run(&["-p", "one"]).success();
    sandbox.run(&["-p", "two", "--continue"]).success();
    let session = person(&sandbox).await;
    let mut client = RunsClient::new(session.channel.clone());
    let request = |known_runs| v1::RunRequest {
        session: session.reference(),
        conversation: Some(v1::run_request::Conversation::Latest(true)),
        known_runs: Some(known_runs),
        ..prompt("three")
    };
    let mut stream = client.run(request(1)).await.unwrap().into_inner();
    assert_eq!(stream.message().await.unwrap().unwrap().event, Some(Event::Outdated(true)));
    assert!(stream.message().await.unwrap().is_none() && model.requests().len() == 2);

    let latest = v1::ConversationRequest { session: session.reference(), id: String::new() };
    let mut parts = client.load_conversation(latest).await.unwrap().into_inner();
    let runs = parts.message().await.unwrap().unwrap().runs;
    let seen = run(&session, request(runs), || Approval::No).await;
    assert!(matches!(&seen.events[0], Event::Started(started) if started.runs == 3));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_frontend_can_read_all_of_a_cut_result() {
    let text = "a line of text\n".repeat(5000);
    let model = Model::script([Reply::call("echo", json!({"text": text})), Reply::text("ok")]);
    let (sandbox, _) = with_fixture(&model, Api::Chat);
    let session = person(&sandbox).await;
    let mut events = run(&session, prompt("go"), || Approval::Once).await.events;
    events.retain(|event| !matches!(event, Event::Activity(_)));
    let Event::Started(started) = &events[0] else { panic!("{:?}", events[0]) };
    let result = events.iter().find_map(|event| match event {
        Event::ToolResult(result) => Some(result),
        _ => None,
    });
    let result = result.unwrap();
    assert_eq!((result.total_lines, result.total_bytes), (5000, text.len() as u64));
    let request = |call_id: &str| v1::ReadResultRequest {
        session: session.reference(),
        conversation_id: started.conversation_id.clone(),
        call_id: call_id.into(),
    };
    let mut client = RunsClient::new(session.channel.clone());
    assert!(client.read_result(request(&result.id)).await.unwrap().into_inner().text == text);
    assert!(client.read_result(request("../call00001")).await.is_err());
}
