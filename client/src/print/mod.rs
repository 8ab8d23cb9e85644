//! `clarvis -p`: one run, without the TUI.

mod input;
pub mod jsonl;
pub mod markdown;
mod text;

use clarvis_proto::v1::run_event::Event;
use clarvis_proto::v1::{Activity, Problem, RunRequest, activity, run_request};

use self::jsonl::Jsonl;
use self::markdown::Markdown;
use self::text::Text;
use crate::connect::connect;
use crate::context::{Context, RunFlags, by_options};
use crate::failure::{Failure, Result};
use crate::follow::ActivityDisplay;
use crate::{clients, escape, output};

#[derive(clap::Args)]
pub struct Flags {
    /// Run one prompt, print the answer and exit; piped input is added to it
    #[arg(short = 'p', long = "print", value_name = "PROMPT")]
    print: Option<Option<String>>,
    /// What print mode writes to stdout [default: text]
    #[arg(long, value_enum, requires = "print")]
    format: Option<Format>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    /// The answer
    Text,
    /// A transcript with the tool calls
    Md,
    /// One JSON event a line
    Jsonl,
}

impl Flags {
    pub fn is_requested(&self) -> bool {
        self.print.is_some()
    }
}

/// One way of writing a run to stdout.
trait Printer {
    fn event(&mut self, event: &Event) -> Result<()>;

    /// Called before an error goes to stderr.
    fn failure(&mut self, problem: &Problem) -> Result<()>;
}

/// Ctrl-C ends this process, and the daemon cancels the run when the connection closes.
pub async fn run(context: &Context, flags: Flags, run: RunFlags) -> Result<()> {
    let prompt = input::prompt(flags.print.flatten()).await?;
    let usual = if context.json { Format::Jsonl } else { Format::Text };
    let mut printer: Box<dyn Printer> = match flags.format.unwrap_or(usual) {
        Format::Text => Box::new(Text::default()),
        Format::Md => Box::new(Markdown::after_prompt(&prompt)),
        Format::Jsonl => Box::new(Jsonl),
    };
    let latest = run.continue_latest.then_some(run_request::Conversation::Latest(true));
    let request = RunRequest {
        session: by_options(context.options("print")?),
        prompt,
        model: run.model.unwrap_or_default(),
        agent: run.agent,
        allow: run.allow,
        conversation: run.resume.map(run_request::Conversation::ConversationId).or(latest),
        ..RunRequest::default()
    };
    let failures = match stream(request, &mut *printer).await {
        Ok(refusals) => refusals.into_iter().map(Failure::from).collect(),
        Err(failure) if failure.is_silent() => return Err(failure),
        Err(failure) => vec![failure],
    };
    for failure in &failures {
        // The exit code is the run's, even when stdout has gone as well.
        let _ = printer.failure(failure.problem());
        output::error(failure.problem());
    }
    failures.first().map_or(Ok(()), |failure| Err(Failure::silent(failure.exit_code())))
}

/// Returns what the model could not do for want of a person.
async fn stream(request: RunRequest, printer: &mut dyn Printer) -> Result<Vec<Problem>> {
    let link = connect().await?;
    let mut display = ActivityDisplay::new(&link, "Starting");
    let mut events = display.during(clients::runs(&link).run(request)).await?.into_inner();
    loop {
        let message = display.during(events.message()).await?.ok_or_else(Failure::cut_off)?;
        let Some(event) = message.event else { continue };
        // A spinner would overwrite the line that the answer is being written to.
        match &event {
            Event::Text(_) | Event::Finished(_) => display.relabel(""),
            Event::Started(_) | Event::ToolResult(_) | Event::Notice(_) => {
                display.relabel("Working")
            }
            Event::ToolCall(call) => display.relabel(&call.tool),
            _ => {}
        }
        printer.event(&event)?;
        match event {
            Event::Activity(activity) => display.show(activity),
            Event::ToolProgress(report) => {
                let kind = report.progress.map(activity::Kind::Progress);
                display.show(Activity { kind });
            }
            Event::Notice(notice) => {
                let notice = escape::line(&notice);
                output::note(format!("{}: {notice}", output::paint(output::ACCENT, "note")));
            }
            Event::Finished(finished) => return Ok(finished.refusals),
            _ => {}
        }
    }
}
