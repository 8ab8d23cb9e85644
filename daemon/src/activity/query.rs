//! Finding records.

use std::time::{Duration, SystemTime};

use rusqlite::{Connection, OptionalExtension, Row};
use wildmatch::WildMatch;

use super::record::{Labels, Record, micros};

const LABELS: &str = "method, client, workspace, server, name, profile, token, outcome";
const FIGURES: &str = "records.id, time, duration, request_bytes, result_bytes, reason";
const JOINED: &str = "records CROSS JOIN labels ON labels.id = records.labels";

/// Each field that is set narrows the records.
#[derive(Clone, Debug, Default)]
pub struct Filter {
    pub since: Option<Duration>,
    pub server: Option<String>,
    /// Over `<server>.<tool>`.
    pub tool: Option<WildMatch>,
    pub client: Option<String>,
    pub workspace: Option<String>,
    pub failed: bool,
}

impl Filter {
    /// A gap matches every filter, since what was lost may have matched.
    pub(super) fn matches(&self, labels: &Labels<'_>) -> bool {
        let is = |wanted: &Option<String>, value: &str| wanted.as_ref().is_none_or(|w| w == value);
        let has_tool =
            |glob: &WildMatch| !labels.name.is_empty() && glob.matches(&labels.identity());
        labels.is_gap()
            || (is(&self.server, &labels.server)
                && is(&self.client, &labels.client)
                && is(&self.workspace, &labels.workspace)
                && self.tool.as_ref().is_none_or(has_tool)
                && (!self.failed || labels.is_failure()))
    }

    /// The earliest time that matches.
    pub(super) fn start_micros(&self) -> i64 {
        self.since.and_then(|since| SystemTime::now().checked_sub(since)).map_or(0, micros)
    }

    /// The rows of `labels` that match, with their ids.
    pub(super) fn labels(
        &self,
        connection: &Connection,
    ) -> rusqlite::Result<Vec<(i64, Labels<'static>)>> {
        let mut select = connection.prepare(&format!("SELECT {LABELS}, id FROM labels"))?;
        let all = select.query_map([], |row| Ok((row.get(8)?, read_labels(row)?)))?;
        all.filter(|row| row.as_ref().map_or(true, |(_, labels)| self.matches(labels))).collect()
    }

    /// The ids of [`Filter::labels`], as a list for SQL.
    fn label_ids(&self, connection: &Connection) -> rusqlite::Result<String> {
        let ids: Vec<_> = self.labels(connection)?.iter().map(|(id, _)| id.to_string()).collect();
        Ok(ids.join(","))
    }
}

#[derive(Default)]
pub struct Page {
    /// Oldest first, without arguments and results.
    pub records: Vec<Record<'static>>,
    /// A reader who wants what comes next asks for the records after this id.
    pub last_id: i64,
}

fn read_labels(row: &Row<'_>) -> rusqlite::Result<Labels<'static>> {
    let text = |column: usize| row.get::<_, String>(column).map(Into::into);
    Ok(Labels {
        method: text(0)?,
        client: text(1)?,
        workspace: text(2)?,
        server: text(3)?,
        name: text(4)?,
        profile: text(5)?,
        token: text(6)?,
        outcome: text(7)?,
    })
}

/// Reads the columns of `LABELS` and then those of `FIGURES`.
fn read_record(row: &Row<'_>) -> rusqlite::Result<Record<'static>> {
    Ok(Record {
        labels: read_labels(row)?,
        id: row.get(8)?,
        time_micros: row.get(9)?,
        duration_micros: row.get(10)?,
        request_bytes: row.get(11)?,
        result_bytes: row.get(12)?,
        reason: row.get::<_, String>(13)?.into(),
        arguments: None,
        result: None,
    })
}

fn last_id(connection: &Connection) -> rusqlite::Result<i64> {
    connection.query_row("SELECT coalesce(max(id), 0) FROM records", [], |row| row.get(0))
}

pub fn newest(connection: &Connection, filter: &Filter, limit: usize) -> rusqlite::Result<Page> {
    let mut select = connection.prepare(&format!(
        "SELECT {LABELS}, {FIGURES} FROM {JOINED} WHERE records.id IN (
             SELECT id FROM records INDEXED BY records_by_labels
             WHERE labels IN ({}) AND time >= ? ORDER BY time DESC LIMIT ?)
         ORDER BY time, records.id",
        filter.label_ids(connection)?
    ))?;
    let records = select.query_map([filter.start_micros(), limit as i64], read_record)?;
    Ok(Page { records: records.collect::<Result<_, _>>()?, last_id: last_id(connection)? })
}

pub fn after(
    connection: &Connection,
    filter: &Filter,
    after: i64,
    limit: usize,
) -> rusqlite::Result<Page> {
    let newest = last_id(connection)?;
    // Ids begin again when the file has been deleted or replaced.
    let after = if newest < after { 0 } else { after };
    let mut select = connection.prepare(&format!(
        "SELECT {LABELS}, {FIGURES} FROM {JOINED}
         WHERE records.id > ? AND +records.labels IN ({}) ORDER BY records.id LIMIT ?",
        filter.label_ids(connection)?
    ))?;
    let records = select.query_map([after, limit as i64], read_record)?;
    let records: Vec<_> = records.collect::<Result<_, _>>()?;
    let last_id = records.last().filter(|_| records.len() == limit).map_or(newest, |last| last.id);
    Ok(Page { records, last_id })
}

pub fn get(connection: &Connection, id: i64) -> rusqlite::Result<Option<Record<'static>>> {
    let select =
        format!("SELECT {LABELS}, {FIGURES}, arguments, result FROM {JOINED} WHERE records.id = ?");
    let read = |row: &Row<'_>| {
        let content =
            |column| row.get::<_, Option<String>>(column).map(|text| text.map(Into::into));
        Ok(Record { arguments: content(14)?, result: content(15)?, ..read_record(row)? })
    };
    connection.query_row(&select, [id], read).optional()
}
