//! Lists, follows and shows activity records.

use clarvis_proto::v1::{ActivityQuery, ActivityRecord, ActivityRecords, GetActivityRequest};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::warn_of_loss;
use crate::connect::connect;
use crate::context::Context;
use crate::failure::Result;
use crate::output::{self, ACCENT, BAD, CAUTION, DIM, GOOD, paint};
use crate::table::{Cell, Table};
use crate::words::filled;
use crate::{clients, escape, words};

const HEADING: [&str; 7] = ["ID", "TIME", "CLIENT", "WHAT", "OUTCOME", "TOOK", "REASON"];

fn report(record: &ActivityRecord) -> Value {
    let mut report = json!({
        "id": record.id,
        "time": Timestamp::from_microsecond(record.time_micros).unwrap_or_default().to_string(),
        "client": filled(&record.client),
        "workspace": filled(&record.workspace),
        "server": filled(&record.server),
        "tool": filled(&record.tool),
        "method": record.method,
        "duration_ms": record.duration_ms,
        "outcome": record.outcome,
        "reason": filled(&record.reason),
        "request_bytes": record.request_bytes,
        "result_bytes": record.result_bytes,
        "profile": filled(&record.profile),
        "token": filled(&record.token),
    });
    for (name, text) in content(record) {
        // Content that was cut is no longer JSON, and is given as a string.
        report[name] = serde_json::from_str(text).unwrap_or_else(|_| json!(text));
    }
    report
}

fn content(record: &ActivityRecord) -> impl Iterator<Item = (&'static str, &str)> {
    let both = [("arguments", &record.arguments), ("result", &record.result)];
    both.into_iter().filter_map(|(name, text)| Some((name, text.as_deref()?)))
}

fn table(mut table: Table, records: &[ActivityRecord]) -> Table {
    for record in records {
        let is_request = !record.client.is_empty();
        let style = match record.outcome.as_str() {
            "ok" => GOOD,
            "denied" | "cancelled" => CAUTION,
            _ => BAD,
        };
        table.row([
            Cell::styled(DIM, record.id.to_string()),
            words::clock(record.time_micros).into(),
            filled(&record.client).unwrap_or("-").into(),
            Cell::styled(if is_request { ACCENT } else { DIM }, words::activity_subject(record)),
            Cell::styled(style, &record.outcome),
            if is_request { words::latency(record.duration_ms) } else { "-".into() }.into(),
            Cell::styled(DIM, &record.reason),
        ]);
    }
    table.fitted()
}

fn advise(list: &ActivityRecords) {
    warn_of_loss(list.lost);
    if list.disabled {
        output::note("Recording is off: see `activity` in your settings.");
    }
}

pub async fn list(context: &Context, query: ActivityQuery) -> Result<()> {
    let limit = query.limit as usize;
    let list = clients::activity(&connect().await?).list(query).await?.into_inner();
    if context.json {
        output::json(&list.records.iter().map(report).collect::<Value>())?;
    } else if list.records.is_empty() {
        output::note("No activity matches.");
    } else {
        table(Table::new(&HEADING), &list.records).print()?;
    }
    if list.records.len() == limit {
        output::note(format!("These are the newest {limit}: --limit shows more."));
    }
    advise(&list);
    Ok(())
}

/// With `--json`, each record is one line.
pub async fn follow(context: &Context, query: ActivityQuery) -> Result<()> {
    let mut batches = clients::activity(&connect().await?).follow(query).await?.into_inner();
    let (mut widths, mut advised) = (Vec::new(), None);
    while let Some(batch) = batches.message().await? {
        if context.json {
            let mut lines = batch.records.iter().map(|record| report(record).to_string());
            lines.try_for_each(|line| output::line(escape::json(&line)))?;
        } else if !batch.records.is_empty() {
            let start = if widths.is_empty() { Table::new(&HEADING) } else { Table::default() };
            table(start, &batch.records).print_aligned(&mut widths)?;
        }
        if advised.is_none() {
            output::note(paint(DIM, "Following new activity. Ctrl-C stops."));
        }
        let state = (batch.lost > 0, batch.disabled);
        if advised.replace(state) != Some(state) {
            advise(&batch);
        }
    }
    Ok(())
}

pub async fn show(context: &Context, id: u64) -> Result<()> {
    let mut client = clients::activity(&connect().await?);
    let record = client.get(GetActivityRequest { id }).await?.into_inner();
    if context.json {
        return output::json(&report(&record));
    }
    let mut table = Table::default();
    for (label, value) in words::activity_facts(&record) {
        table.field(label, value);
    }
    table.print()?;
    for (name, text) in content(&record) {
        output::line(format!("\n{}\n  {}", paint(DIM, name), escape::line(text)))?;
    }
    Ok(())
}
