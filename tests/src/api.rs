//! A frontend that speaks gRPC to a sandbox's daemon.

use clarvis_proto::v1::mcp_client::McpClient;
use clarvis_proto::v1::sessions_client::SessionsClient;
use clarvis_proto::{MAX_GRPC_MESSAGE, problem, v1};
use hyper_util::rt::TokioIo;
use serde_json::Value;
use tonic::transport::{Channel, Endpoint};
use tonic::{Status, Streaming};

use crate::{Sandbox, within};

impl Sandbox {
    /// Starts the daemon if need be, and connects to its socket as any third party would.
    pub async fn channel(&self) -> Channel {
        self.run(&["daemon", "start"]).success();
        let status = self.daemon_status().expect("a running daemon");
        let socket = status["socket"].as_str().expect("a socket").to_owned();
        let connector = tower::service_fn(move |_| {
            let socket = socket.clone();
            async move {
                #[cfg(unix)]
                let stream = tokio::net::UnixStream::connect(socket).await;
                #[cfg(windows)]
                let stream = tokio::net::windows::named_pipe::ClientOptions::new().open(socket);
                stream.map(TokioIo::new)
            }
        });
        let endpoint = Endpoint::from_static("http://localhost");
        endpoint.connect_with_connector(connector).await.expect("a connection to the daemon")
    }

    /// The sandbox's workspace and variables, for a frontend that cannot ask or open a browser.
    pub fn options(&self) -> v1::SessionOptions {
        v1::SessionOptions {
            cwd: self.workspace().to_string_lossy().into_owned(),
            env: self.env().clone().into_iter().collect(),
            frontend: "test".into(),
            ..Default::default()
        }
    }

    /// Opens a session with `options()` on a connection of its own.
    pub async fn session(&self) -> Session {
        self.session_with(self.options()).await
    }

    pub async fn session_with(&self, options: v1::SessionOptions) -> Session {
        Session::open(self.channel().await, options).await.expect("an open session")
    }
}

/// The problem in a failed RPC. A failure of the transport becomes one of no particular kind.
pub fn problem(status: Status) -> v1::Problem {
    problem::attached(&status)
        .unwrap_or_else(|| v1::Problem { message: status.to_string(), ..Default::default() })
}

/// An open session, which ends when this is dropped.
pub struct Session {
    pub id: String,
    pub channel: Channel,
    /// What belongs to no request.
    pub events: Streaming<v1::SessionEvent>,
}

impl Session {
    pub async fn open(channel: Channel, options: v1::SessionOptions) -> Result<Self, v1::Problem> {
        let mut client = SessionsClient::new(channel.clone());
        let opened = within("a session", client.open(options)).await;
        let mut events = opened.map_err(problem)?.into_inner();
        let first = within("a session", events.message()).await.map_err(problem)?;
        match first.and_then(|first| first.event) {
            Some(v1::session_event::Event::Opened(info)) => {
                Ok(Self { id: info.id, channel, events })
            }
            other => panic!("the first event is not `opened`: {other:?}"),
        }
    }

    /// For the `session` field of a request.
    pub fn reference(&self) -> Option<v1::SessionRef> {
        Some(v1::SessionRef { session: Some(v1::session_ref::Session::Id(self.id.clone())) })
    }

    pub fn mcp(&self) -> McpClient<Channel> {
        McpClient::new(self.channel.clone()).max_decoding_message_size(MAX_GRPC_MESSAGE)
    }

    /// Sends a call. Dropping what it returns cancels the call.
    pub async fn start(&self, tool: &str, arguments: Value) -> Call {
        let request = v1::CallToolRequest {
            session: self.reference(),
            tool: tool.into(),
            arguments_json: arguments.to_string().into(),
            ..Default::default()
        };
        let events = within(tool, self.mcp().call_tool(request)).await;
        Call { events: events.map(tonic::Response::into_inner).map_err(problem), seen: Vec::new() }
    }

    pub async fn call(&self, tool: &str, arguments: Value) -> Result<Value, v1::Problem> {
        self.start(tool, arguments).await.result().await
    }

    /// The first text block of a call that must succeed.
    pub async fn text(&self, tool: &str, arguments: Value) -> String {
        self.start(tool, arguments).await.text().await
    }

    /// The tools of every server.
    pub async fn tools(&self) -> Result<Vec<v1::Tool>, v1::Problem> {
        let request = v1::ListRequest { session: self.reference(), ..Default::default() };
        let listing = async {
            let mut events = self.mcp().list_tools(request).await?.into_inner();
            loop {
                if let Some(list) = events.message().await?.expect("a result").result {
                    return Ok(list.tools);
                }
            }
        };
        within("a tool list", listing).await.map_err(problem)
    }

    /// Answers an elicitation with an `ElicitResult`.
    pub async fn answer(&self, question: &v1::Question, result: Value) -> Result<(), v1::Problem> {
        let answer = Some(v1::answer_request::Answer::ElicitationJson(result.to_string().into()));
        let request =
            v1::AnswerRequest { question_id: question.id.clone(), answer, reason: String::new() };
        let mut client = SessionsClient::new(self.channel.clone());
        within("an answer", client.answer(request)).await.map(drop).map_err(problem)
    }
}

/// A call under way.
pub struct Call {
    events: Result<Streaming<v1::ResultEvent>, v1::Problem>,
    /// The activity read so far.
    pub seen: Vec<v1::activity::Kind>,
}

impl Call {
    /// Reads one event, and returns the result if that is what it held.
    async fn step(&mut self) -> Result<Option<v1::RawResult>, v1::Problem> {
        let events = self.events.as_mut().map_err(|problem| problem.clone())?;
        let event = within("a call's next event", events.message()).await.map_err(problem)?;
        let event = event.expect("a result before the end of the stream");
        self.seen.extend(event.activity.and_then(|activity| activity.kind));
        Ok(event.result)
    }

    /// Reads on to the next question, which must come before the result.
    pub async fn question(&mut self) -> v1::Question {
        loop {
            let before = self.seen.len();
            let step = self.step().await;
            assert!(matches!(step, Ok(None)), "expected a question: {step:?}");
            if let Some(v1::activity::Kind::Question(question)) = self.seen.get(before) {
                return question.clone();
            }
        }
    }

    /// The result, byte for byte.
    pub async fn raw(&mut self) -> Result<v1::RawResult, v1::Problem> {
        loop {
            if let Some(result) = self.step().await? {
                return Ok(result);
            }
        }
    }

    pub async fn result(&mut self) -> Result<Value, v1::Problem> {
        Ok(serde_json::from_slice(&self.raw().await?.json).expect("a JSON result"))
    }

    /// The first text block of a result that must be no error.
    pub async fn text(&mut self) -> String {
        let result = self.result().await.expect("a successful call");
        assert_ne!(result["isError"], true, "{result}");
        result["content"][0]["text"].as_str().expect("a text block").to_owned()
    }
}
