//! Sums of the records by day, and the statistics that are made from them.

use std::collections::{BTreeMap, HashMap};

use rusqlite::{Connection, OptionalExtension, params};

use super::query::Filter;
use super::record::Labels;

pub const DAY_MICROS: i64 = 86_400_000_000;

/// Durations are counted in buckets, each this much wider than the one before. A percentile is
/// therefore right to within 2%.
const BUCKET_RATIO: f64 = 1.04;

/// The sum of some records.
#[derive(Default)]
struct Total {
    result_bytes: i64,
    /// How many records fell in each bucket.
    durations: BTreeMap<i32, i64>,
}

impl Total {
    fn count(&mut self, sign: i64, duration_micros: i64, result_bytes: i64) {
        let bucket = (duration_micros.max(1) as f64).log(BUCKET_RATIO).round() as i32;
        *self.durations.entry(bucket).or_default() += sign;
        self.result_bytes += sign * result_bytes;
    }

    /// Adds a row of `totals`, given as its `result_bytes` and its `durations`.
    fn add_row(&mut self, row: &rusqlite::Row<'_>) -> rusqlite::Result<()> {
        self.result_bytes += row.get::<_, i64>(0)?;
        let stored: Vec<(i32, i64)> =
            serde_json::from_str(row.get_ref(1)?.as_str()?).unwrap_or_default();
        for (bucket, count) in stored {
            *self.durations.entry(bucket).or_default() += count;
        }
        Ok(())
    }

    fn records(&self) -> i64 {
        self.durations.values().sum()
    }

    fn percentile_ms(&self, share: f64) -> f64 {
        let mut remaining = (self.records() as f64 * share).ceil() as i64;
        let reached = self.durations.iter().find(|(_, count)| {
            remaining -= **count;
            remaining <= 0
        });
        reached.map_or(0.0, |(bucket, _)| BUCKET_RATIO.powi(*bucket).round() / 1000.0)
    }
}

/// What adding or deleting some records does to `totals`, by labels and day.
#[derive(Default)]
pub struct TotalsChange(HashMap<(i64, i64), Total>);

impl TotalsChange {
    /// `sign` is 1 for a record that is added, and -1 for one that is deleted.
    pub fn count(&mut self, sign: i64, labels: i64, time: i64, duration: i64, result_bytes: i64) {
        self.0.entry((labels, time / DAY_MICROS)).or_default().count(sign, duration, result_bytes);
    }

    pub fn apply(self, connection: &Connection) -> rusqlite::Result<()> {
        let mut take = connection.prepare(
            "DELETE FROM totals WHERE labels = ? AND day = ? RETURNING result_bytes, durations",
        )?;
        let mut put = connection.prepare("INSERT INTO totals VALUES (?, ?, ?, ?)")?;
        for ((labels, day), mut total) in self.0 {
            take.query_row([labels, day], |row| total.add_row(row)).optional()?;
            let buckets: Vec<_> = total.durations.iter().filter(|(_, count)| **count > 0).collect();
            if !buckets.is_empty() {
                let durations = serde_json::to_string(&buckets).expect("numbers");
                put.execute(params![labels, day, total.result_bytes, durations])?;
            }
        }
        Ok(())
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Grouping {
    Tool,
    Server,
    Client,
}

impl Grouping {
    /// `None` for a record that is not counted: statistics are about tool calls.
    fn name(self, labels: &Labels<'_>) -> Option<String> {
        (labels.method == "tools/call").then(|| match self {
            Self::Tool => labels.identity(),
            Self::Server => labels.server.to_string(),
            Self::Client => labels.client.to_string(),
        })
    }
}

#[derive(Debug)]
pub struct Group {
    pub name: String,
    pub calls: u64,
    pub failures: u64,
    pub p50_ms: f64,
    pub p95_ms: f64,
    pub result_bytes: u64,
}

#[derive(Debug, Default)]
pub struct Stats {
    /// The most calls first.
    pub groups: Vec<Group>,
    pub lost: u64,
}

pub fn stats(connection: &Connection, filter: &Filter, by: Grouping) -> rusqlite::Result<Stats> {
    // Whole days come from `totals`, and the part of a day before them from the records.
    let start = filter.start_micros();
    let first_day = start / DAY_MICROS + 1;
    let mut days = connection
        .prepare("SELECT result_bytes, durations FROM totals WHERE labels = ? AND day >= ?")?;
    let mut rest = connection.prepare(
        "SELECT duration, result_bytes FROM records WHERE labels = ? AND time >= ? AND time < ?",
    )?;
    let mut gaps = connection.prepare(
        "SELECT coalesce(sum(request_bytes), 0) FROM records WHERE labels = ? AND time >= ?",
    )?;
    let (mut sums, mut lost) = (HashMap::<String, (Total, i64)>::new(), 0);
    for (id, labels) in filter.labels(connection)? {
        if labels.is_gap() {
            lost += gaps.query_row([id, start], |row| row.get::<_, i64>(0))?;
        }
        let Some(name) = by.name(&labels) else { continue };
        let (total, failures) = sums.entry(name).or_default();
        let before = total.records();
        let mut rows = days.query([id, first_day])?;
        while let Some(row) = rows.next()? {
            total.add_row(row)?;
        }
        let mut rows = rest.query([id, start, first_day * DAY_MICROS])?;
        while let Some(row) = rows.next()? {
            total.count(1, row.get(0)?, row.get(1)?);
        }
        if labels.is_failure() {
            *failures += total.records() - before;
        }
    }
    let groups = sums.into_iter().map(|(name, (total, failures))| Group {
        name,
        calls: total.records() as u64,
        failures: failures as u64,
        p50_ms: total.percentile_ms(0.5),
        p95_ms: total.percentile_ms(0.95),
        result_bytes: total.result_bytes as u64,
    });
    let mut groups: Vec<_> = groups.filter(|group| group.calls > 0).collect();
    groups.sort_by(|one, other| other.calls.cmp(&one.calls).then(one.name.cmp(&other.name)));
    Ok(Stats { groups, lost: lost as u64 })
}
