//! `clarvis mcp trace`.

use clarvis_proto::v1::{TraceMessage, TraceRequest};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde::Serialize;
use serde_json::value::RawValue;

use crate::connect::connect;
use crate::context::Context;
use crate::failure::Result;
use crate::output::{self, ACCENT, DIM, GOOD, paint};
use crate::{clients, escape, words};

#[derive(Serialize)]
struct Report {
    time: String,
    from: &'static str,
    /// A string if it was cut, or is not JSON.
    message: Box<RawValue>,
}

fn line(message: &TraceMessage, as_json: bool) -> serde_json::Result<String> {
    let time = Timestamp::from_microsecond(message.time_micros).unwrap_or_default();
    // In JSON a raw line break is only ever white space.
    let text = message.text.replace(['\n', '\r'], " ");
    if as_json {
        let from = if message.from_server { "server" } else { "clarvis" };
        let quoted = |_| serde_json::value::to_raw_value(&text);
        let message = RawValue::from_string(text.clone()).or_else(quoted)?;
        let report = serde_json::to_string(&Report { time: time.to_string(), from, message })?;
        return Ok(escape::json(&report).into_owned());
    }
    let clock = time.to_zoned_datetime(TimeZone::system()).strftime("%H:%M:%S%.3f").to_string();
    let arrow = if message.from_server { paint(GOOD, "<-") } else { paint(ACCENT, "->") };
    Ok(format!("{} {arrow} {}", paint(DIM, &clock), escape::line(&text)))
}

pub async fn run(context: &Context, server: String) -> Result<()> {
    let request = TraceRequest { session: context.one_shot()?, server: server.clone() };
    let mut messages = clients::activity(&connect().await?).trace(request).await?.into_inner();
    while let Some(message) = messages.message().await? {
        if message.skipped > 0 {
            output::note(format!("Skipped {}.", words::count(message.skipped as usize, "message")));
        }
        if message.time_micros == 0 {
            output::note(paint(DIM, &format!("Tracing {server}: -> is to it. Ctrl-C stops.")));
        } else {
            output::line(line(&message, context.json).map_err(std::io::Error::from)?)?;
        }
    }
    Ok(())
}
