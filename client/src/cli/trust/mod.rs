//! `clarvis trust`.

use clarvis_proto::v1::{ApproveRequest, ReviewItem, TrustRequest, TrustReview, TrustState};
use serde_json::{Value, json};

use crate::connect::connect;
use crate::context::Context;
use crate::failure::{Failure, Result};
use crate::output::{self, BAD, BOLD, CAUTION, DIM, GOOD, PLAIN, paint};
use crate::review::{self, Tone};
use crate::{ask, clients, words};

/// The exit code of a refusal.
const REFUSED: u8 = 4;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Show what the workspace would run, and what changed since you approved it (the default)
    Show,
    /// Let the workspace's servers, hooks, rules, agents and plugins take effect
    Approve {
        /// The fingerprint or digest that `clarvis trust` showed. Without it, you see the review and are asked
        fingerprint: Option<String>,
    },
    /// Refuse the workspace until you approve it or revoke the refusal
    Deny,
    /// Forget your decisions for all branches and worktrees, and stop the workspace's servers
    Revoke,
}

pub async fn run(context: &Context, args: Args) -> Result<()> {
    let mut client = clients::trust(&connect().await?);
    let request = TrustRequest { session: context.one_shot()? };
    let (review, outcome) = match args.command.unwrap_or(Command::Show) {
        Command::Show => return show(context, &client.show(request).await?.into_inner()),
        Command::Approve { fingerprint } => {
            let fingerprint = match fingerprint {
                Some(fingerprint) => fingerprint,
                None => confirm(client.show(request.clone()).await?.into_inner()).await?,
            };
            let review =
                client.approve(ApproveRequest { session: request.session, fingerprint }).await?;
            let is_empty =
                review.get_ref().state() == TrustState::Empty && review.get_ref().allows_code;
            let only_code =
                "The settings have nothing to approve. Your own servers may now load code from";
            (review, if is_empty { only_code } else { "Approved" })
        }
        Command::Deny => (client.deny(request).await?, "Denied"),
        Command::Revoke => (client.revoke(request).await?, "Revoked trust in"),
    };
    let review = review.into_inner();
    if context.json {
        return output::json(&report(&review));
    }
    output::line(format!("{outcome} {}.", paint(BOLD, &review.workspace)))
}

fn show(context: &Context, review: &TrustReview) -> Result<()> {
    review.warnings.iter().for_each(output::warning);
    if context.json {
        return output::json(&report(review));
    }
    output::line(painted(review))?;
    output::line(format!("\nFingerprint: {}\nDigest: {}", review.fingerprint, review.digest))?;
    if matches!(review.state(), TrustState::Pending | TrustState::Denied) {
        output::note(format!(
            "To approve exactly this, run: clarvis trust approve {}",
            review.fingerprint
        ));
    }
    Ok(())
}

/// Returns the fingerprint of what the person saw, so that a change meanwhile is not approved.
async fn confirm(review: TrustReview) -> Result<String> {
    review.warnings.iter().for_each(output::warning);
    let has_nothing_to_read = matches!(review.state(), TrustState::Empty | TrustState::Approved);
    if has_nothing_to_read && (review.allows_code || !ask::possible()) {
        return Ok(review.fingerprint);
    }
    if !ask::possible() {
        return Err(Failure::usage("without a terminal, `trust approve` needs the fingerprint")
            .hint("read the review with `clarvis trust`, then run `clarvis trust approve FINGERPRINT`"));
    }
    output::note(painted(&review) + "\n");
    if ask::confirm("Approve this workspace?").await {
        return Ok(review.fingerprint);
    }
    output::note("Nothing was approved.");
    Err(Failure::silent(REFUSED))
}

fn painted(review: &TrustReview) -> String {
    let style = |tone| match tone {
        Tone::Plain => PLAIN,
        Tone::Heading => BOLD,
        Tone::Dim => DIM,
        Tone::Added => GOOD,
        Tone::Changed => CAUTION.bold(),
        Tone::Removed => BAD,
        Tone::Caution => CAUTION,
    };
    let lines = review::render(review).into_iter().map(|line| paint(style(line.tone), &line.text));
    lines.collect::<Vec<_>>().join("\n")
}

fn report(review: &TrustReview) -> Value {
    let item = |item: &ReviewItem| {
        let fields = item.fields.iter().map(|field| {
            json!({"key": field.key, "value": field.value, "change": review::change(field.change())})
        });
        json!({
            "kind": review::kind(item.kind()),
            "name": item.name,
            "source": item.source.as_ref().map(words::source),
            "change": review::change(item.change()),
            "summary": item.summary,
            "fields": fields.collect::<Value>(),
            "variables": item.variables,
            "secrets": item.secrets,
            "cautions": item.cautions,
        })
    };
    json!({
        "workspace": review.workspace,
        "state": words::trust_state(review.state()),
        "fingerprint": review.fingerprint,
        "digest": review.digest,
        "allows_code": review.allows_code,
        "changed_since_approval": review.changed_since_approval,
        "items": review.items.iter().map(item).collect::<Value>(),
    })
}
