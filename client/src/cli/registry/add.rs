//! `clarvis mcp add --from`: shows what a `server.json` would run, asks for its values, and confirms.

use std::collections::HashMap;
use std::io::Read;
use std::path::Path;

use clarvis_proto::MAX_GRPC_MESSAGE;
use clarvis_proto::v1::plan_server_request::Source;
use clarvis_proto::v1::{PlanInput, PlanServerRequest, ServerPlan};
use serde_json::{Value, json};

use crate::cli::settings::{read_secret, read_stdin};
use crate::context::Context;
use crate::failure::{Failure, Result};
use crate::output::{self, BOLD, CAUTION, paint};
use crate::table::Table;
use crate::{ask, escape, words};

/// The exit code of a refusal.
const REFUSED: u8 = 4;

// The flags of `mcp add` that go with `--from`.
#[derive(clap::Args)]
#[group(id = "published")]
pub struct Args {
    /// Take the entry from a registry's server (NAME or NAME@VERSION), or from a server.json
    #[arg(long, value_name = "NAME|FILE")]
    #[arg(conflicts_with_all = ["url", "command", "transport", "header", "client_id", "callback_port"])]
    pub from: Option<String>,
    /// With --from, give an input its value; KEY alone takes the variable KEY, or asks
    #[arg(long, value_name = "KEY=VALUE", requires = "from")]
    set: Vec<String>,
    /// With --from, how to run the server, such as npm, pypi, oci or http
    #[arg(long, requires = "from")]
    method: Option<String>,
    /// With --from, add it without asking
    #[arg(short, long, requires = "from")]
    yes: bool,
    /// With --from, show what would be added and which inputs it has, and add nothing
    #[arg(long, requires = "from")]
    dry_run: bool,
}

/// An entry that the person has agreed to.
pub struct Confirmed {
    pub name: String,
    pub entry: Value,
    pub secrets: HashMap<String, String>,
}

/// The values that have been given so far.
struct Answers {
    request: PlanServerRequest,
    /// By the name of the secret.
    secrets: HashMap<String, String>,
}

impl Answers {
    fn give(&mut self, input: &PlanInput, value: String) {
        // A reference such as ${TOKEN} goes into the entry as it is.
        let is_reference = value.starts_with("${") && value.ends_with('}');
        let is_stored = !input.secret_name.is_empty() && !is_reference;
        let written = if is_stored { String::new() } else { value.clone() };
        self.request.values.insert(input.key.clone(), written);
        self.secrets.extend(is_stored.then(|| (input.secret_name.clone(), value)));
    }

    async fn plan(&self) -> Result<ServerPlan> {
        Ok(super::client().await?.plan_server(self.request.clone()).await?.into_inner())
    }
}

impl Args {
    /// `variables` are the values of `--env`, which count as `--set`. `None` after a dry run.
    pub async fn confirm(
        &self,
        context: &Context,
        from: &str,
        name: Option<String>,
        variables: &[String],
    ) -> Result<Option<Confirmed>> {
        let request = PlanServerRequest {
            session: context.one_shot()?,
            source: Some(source(from)?),
            method: self.method.clone().unwrap_or_default(),
            entry_name: name.unwrap_or_default(),
            values: HashMap::new(),
        };
        let mut answers = Answers { request, secrets: HashMap::new() };
        let first = answers.plan().await?;
        answers.request.source = Some(Source::ServerJson(first.server_json.clone()));

        let mut to_ask = Vec::new();
        for given in self.set.iter().chain(variables) {
            let (key, value) = match given.split_once('=') {
                Some((key, value)) => (key, Some(value.to_owned())),
                None => (given.as_str(), std::env::var(given).ok()),
            };
            match (first.inputs.iter().find(|input| input.key == key), value) {
                (Some(input), Some(value)) => answers.give(input, value),
                (Some(input), None) => to_ask.push(input),
                // The daemon words the refusal.
                (None, _) => drop(answers.request.values.insert(key.to_owned(), String::new())),
            }
        }
        let mut plan = ServerPlan { registry: first.registry.clone(), ..answers.plan().await? };
        if self.dry_run {
            return print_plan(context, &plan).map(|()| None);
        }
        output::note(format!("{}\n{}", origin(&plan), effect(&plan)));

        let missing =
            plan.inputs.iter().filter(|input| input.is_missing && !to_ask.contains(input));
        let to_ask: Vec<PlanInput> = to_ask.iter().copied().chain(missing).cloned().collect();
        if !to_ask.is_empty() {
            if !ask::possible() {
                let keys: Vec<&str> = to_ask.iter().map(|input| input.key.as_str()).collect();
                return Err(Failure::usage(format!(
                    "nothing was added: it needs a value for {}",
                    keys.join(", ")
                ))
                .hint(
                    "pass --set KEY=VALUE, or --set KEY to take a secret from the variable KEY",
                ));
            }
            for input in &to_ask {
                answers.give(input, ask_for(input).await?);
            }
            plan = answers.plan().await?;
            output::note(format!("\n{}", effect(&plan)));
        }
        if !self.yes {
            ask_to_add(&plan.entry_name).await?;
        }
        Ok(Some(Confirmed { entry: entry(&plan), name: plan.entry_name, secrets: answers.secrets }))
    }
}

fn source(from: &str) -> Result<Source> {
    if from == "-" {
        return Ok(Source::ServerJson(read_stdin()?.into()));
    }
    // A file in the current directory must not stand in for a name in the registry.
    let is_file = from.to_lowercase().ends_with(".json")
        || from.starts_with('.')
        || Path::new(from).is_absolute();
    if !is_file {
        return Ok(Source::Name(from.to_owned()));
    }
    let mut bytes = Vec::new();
    let file = fs_err::File::open(from).map_err(|error| Failure::usage(error.to_string()))?;
    file.take(MAX_GRPC_MESSAGE as u64 / 2).read_to_end(&mut bytes)?;
    Ok(Source::ServerJson(bytes.into()))
}

async fn ask_for(input: &PlanInput) -> Result<String> {
    output::note(format!("\n{} {}", paint(BOLD, &input.key), escape::line(&about(input))));
    loop {
        let answer = match input.secret_name.is_empty() {
            true => ask::line("Value: ").await.ok_or_else(nothing_added)?.trim().to_owned(),
            false => read_secret("Value (not shown)")?,
        };
        if !answer.is_empty() && (input.choices.is_empty() || input.choices.contains(&answer)) {
            return Ok(answer);
        }
    }
}

async fn ask_to_add(name: &str) -> Result<()> {
    if !ask::possible() {
        return Err(Failure::usage("nothing was added: a published server has to be confirmed")
            .hint("read what it would run above, then repeat the command with --yes"));
    }
    match ask::confirm(&format!("Add it as {}?", paint(BOLD, name))).await {
        true => Ok(()),
        false => Err(nothing_added()),
    }
}

fn nothing_added() -> Failure {
    output::note("Nothing was added.");
    Failure::silent(REFUSED)
}

fn entry(plan: &ServerPlan) -> Value {
    serde_json::from_slice(&plan.entry_json).unwrap_or_default()
}

/// Who published the server.
fn origin(plan: &ServerPlan) -> Table {
    let (server, mut table) = (plan.server.clone().unwrap_or_default(), Table::default());
    let publisher = match words::filled(&plan.registry) {
        Some(registry) => format!("{}, according to {registry}", server.publisher),
        None => format!("{}, according to the file, which nobody has checked", server.publisher),
    };
    table.field("server", format!("{} {}", server.name, server.version));
    table.field("about", &server.description);
    table.field("publisher", if server.publisher.is_empty() { "unknown" } else { &publisher });
    table.field("source", &server.repository);
    let others: Vec<String> =
        server.methods.into_iter().filter(|method| *method != plan.method).collect();
    let others = if others.is_empty() {
        String::new()
    } else {
        format!(" (it also lists {})", others.join(", "))
    };
    table.field("method", format!("{}{others}", plan.method));
    table
}

/// All that the entry would do. Nothing is cut short, since the end of a command matters too.
fn effect(plan: &ServerPlan) -> String {
    let entry = entry(plan);
    let verb = if entry.get("url").is_some() { "connects to" } else { "runs" };
    let mut lines = vec![format!("{verb}: {}", paint(BOLD, &plan.summary))];
    for (key, separator) in [("env", "="), ("headers", ": ")] {
        for (name, value) in entry[key].as_object().into_iter().flatten() {
            let line = format!("  with {name}{separator}{}", value.as_str().unwrap_or_default());
            lines.push(escape::line(&line).into_owned());
        }
    }
    lines.extend(plan.cautions.iter().map(|caution| paint(CAUTION, &format!("! {caution}"))));
    lines.join("\n")
}

fn about(input: &PlanInput) -> String {
    let choices = if input.choices.is_empty() {
        String::new()
    } else {
        format!(" (one of {})", input.choices.join(", "))
    };
    format!("{}{choices}", input.description)
}

fn print_plan(context: &Context, plan: &ServerPlan) -> Result<()> {
    if context.json {
        let input = |input: &PlanInput| {
            json!({
                "key": input.key,
                "description": input.description,
                "missing": input.is_missing,
                "secret": !input.secret_name.is_empty(),
                "default": words::filled(&input.default_value),
                "choices": input.choices,
            })
        };
        return output::json(&json!({
            "name": plan.entry_name,
            "server": plan.server.as_ref().map(super::report),
            "method": plan.method,
            "entry": entry(plan),
            "inputs": plan.inputs.iter().map(input).collect::<Value>(),
            "cautions": plan.cautions,
        }));
    }
    output::line(format!("{}\n{}", origin(plan), effect(plan)))?;
    if plan.inputs.is_empty() {
        return Ok(());
    }
    let mut table = Table::new(&["INPUT", "NEEDED", "DESCRIPTION"]).fitted();
    for input in &plan.inputs {
        let needed = if input.is_missing { "yes" } else { "no" };
        let secret = if input.secret_name.is_empty() { "" } else { " (secret)" };
        table.row([input.key.clone(), format!("{needed}{secret}"), about(input)]);
    }
    output::line(format!("\n{table}"))
}
