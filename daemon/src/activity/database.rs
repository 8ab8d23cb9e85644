//! The SQLite file: its format, writing to it, and keeping it within its limits. Every call blocks.

use std::collections::HashMap;
use std::io;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use rusqlite::{Connection, ErrorCode, OpenFlags, params};

use super::record::{Labels, Record, micros};
use super::totals::{DAY_MICROS, TotalsChange};
use crate::error::{Error, Kind, Result};
use crate::events::Event;
use crate::home::Home;
use crate::settings::ActivityLimits;
use crate::store::private;

const VERSION: i64 = 1;

/// Records share rows of `labels`, which keeps them small and lets one index serve every filter.
/// `totals` sums them by day, so that statistics need not read them all.
const SCHEMA: &str = "
    PRAGMA auto_vacuum = FULL;
    BEGIN;
    CREATE TABLE labels (
        id INTEGER PRIMARY KEY, method TEXT, client TEXT, workspace TEXT, server TEXT, name TEXT,
        profile TEXT, token TEXT, outcome TEXT,
        UNIQUE (server, name, method, client, workspace, profile, token, outcome));
    CREATE TABLE records (
        id INTEGER PRIMARY KEY AUTOINCREMENT, labels INTEGER, time INTEGER, duration INTEGER,
        request_bytes INTEGER, result_bytes INTEGER, reason TEXT, arguments TEXT, result TEXT);
    CREATE INDEX records_by_labels ON records (labels, time);
    CREATE TABLE totals (
        labels INTEGER, day INTEGER, result_bytes INTEGER, durations TEXT,
        PRIMARY KEY (labels, day)) WITHOUT ROWID;
    PRAGMA user_version = 1;
    COMMIT;";

/// How long to wait for another program, such as `sqlite3`, that has the file locked.
const BUSY_TIMEOUT: Duration = Duration::from_secs(1);
/// How often old records are looked for.
const PRUNE_INTERVAL_MICROS: i64 = 60_000_000;

/// The file is opened for each use, so that it takes no memory at rest and may be deleted by hand.
pub struct Database {
    home: PathBuf,
    file: PathBuf,
    /// When old records were last deleted, and by which limits.
    pruned: Option<(i64, ActivityLimits)>,
}

enum Fault {
    Damaged,
    Other(Error),
}

impl From<rusqlite::Error> for Fault {
    fn from(error: rusqlite::Error) -> Self {
        match error.sqlite_error_code() {
            Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) => Self::Damaged,
            _ => Self::Other(Kind::Failed.error(error.to_string())),
        }
    }
}

impl Database {
    pub fn new(home: &Home) -> Self {
        let file = home.state().join("activity.sqlite");
        Self { home: home.root().to_owned(), file, pruned: None }
    }

    fn open(&self) -> Result<Connection, Fault> {
        // SQLite gives its journal the mode of the file, which is therefore made here.
        private::append(&self.file).map_err(Fault::Other)?;
        let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let connection = Connection::open_with_flags(&self.file, flags)?;
        connection.busy_timeout(BUSY_TIMEOUT)?;
        // The system caches the file too, so SQLite's own cache is kept to 256 KiB.
        connection.execute_batch(
            "PRAGMA synchronous = NORMAL; PRAGMA secure_delete = FAST; PRAGMA cache_size = -256",
        )?;
        match connection.pragma_query_value(None, "user_version", |row| row.get(0))? {
            0 => connection.execute_batch(SCHEMA)?,
            VERSION => {}
            other => {
                let message = format!("it has version {other}, and this Clarvis reads {VERSION}");
                return Err(Fault::Other(Kind::Failed.error(message).hint("upgrade Clarvis")));
            }
        }
        Ok(connection)
    }

    /// Runs `work` on the file. A damaged file is set aside, and a new one begins with a gap.
    fn with_connection<T>(
        &self,
        mut work: impl FnMut(&mut Connection) -> rusqlite::Result<T>,
    ) -> Result<T> {
        let mut outcome = self.open().and_then(|mut connection| Ok(work(&mut connection)?));
        if matches!(outcome, Err(Fault::Damaged)) {
            fs_err::rename(&self.file, self.damaged_file())?;
            let reason = format!("earlier records were damaged: {}", self.damaged_file().display());
            tracing::warn!("{reason}");
            outcome = self.open().and_then(|mut connection| {
                insert(&mut connection, [Record::gap(SystemTime::now(), 0, reason)])?;
                Ok(work(&mut connection)?)
            });
        }
        outcome.map_err(|fault| {
            let error = match fault {
                Fault::Damaged => Kind::Failed.error("it is damaged"),
                Fault::Other(error) => error,
            };
            error.context(format_args!("cannot use {}", self.file.display()))
        })
    }

    fn damaged_file(&self) -> PathBuf {
        self.file.with_extension("sqlite.damaged")
    }

    /// Adds the events, after a gap if some were `lost`. On failure it has added none.
    pub fn write(
        &mut self,
        events: &[(Event, SystemTime)],
        lost: u64,
        limits: &ActivityLimits,
        now: SystemTime,
    ) -> Result<()> {
        let is_empty = events.is_empty() && lost == 0;
        // A home that the user has deleted must not come back.
        if !(if is_empty { &self.file } else { &self.home }).exists() {
            return Ok(());
        }
        let is_prune_due = self.pruned.as_ref().is_none_or(|(at, by)| {
            by != limits || !(0..PRUNE_INTERVAL_MICROS).contains(&(micros(now) - at))
        });
        self.with_connection(|connection| {
            let plural = if lost == 1 { "record was" } else { "records were" };
            let began = events.first().map_or(now, |(_, received)| *received);
            let gap = (lost > 0).then(|| Record::gap(began, lost, format!("{lost} {plural} lost")));
            let records = events.iter().filter_map(|(event, time)| Record::of(event, *time));
            // Deleting comes first, since it may make the room that a full disk lacks.
            if is_prune_due {
                delete_old(connection, micros(now) - i64::from(limits.max_days) * DAY_MICROS)?;
            }
            insert(connection, gap.into_iter().chain(records))?;
            // The records are safe by now, and the next batch tries again.
            let _ = shrink(connection, i64::from(limits.max_mib) << 20);
            Ok(())
        })?;
        if is_prune_due {
            self.pruned = Some((micros(now), limits.clone()));
        }
        Ok(())
    }

    /// Gives the empty answer when nothing has been recorded.
    pub fn read<T: Default>(
        &self,
        query: impl Fn(&Connection) -> rusqlite::Result<T>,
    ) -> Result<T> {
        if !self.file.exists() {
            return Ok(T::default());
        }
        self.with_connection(|connection| query(connection))
    }

    /// Ids go on counting, so that a reader who follows the record misses nothing.
    pub fn clear(&self) -> Result<u64> {
        let deleted = self.read(|connection| {
            let transaction = connection.unchecked_transaction()?;
            let deleted = transaction.execute("DELETE FROM records", [])?;
            transaction.execute_batch("DELETE FROM totals; DELETE FROM labels")?;
            transaction.commit().map(|()| deleted as u64)
        })?;
        match fs_err::remove_file(self.damaged_file()) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error.into()),
            _ => Ok(deleted),
        }
    }
}

fn labels_id(connection: &Connection, labels: &Labels<'_>) -> rusqlite::Result<i64> {
    let Labels { method, client, workspace, server, name, profile, token, outcome } = labels;
    let mut upsert = connection.prepare_cached(
        "INSERT INTO labels VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?)
         ON CONFLICT DO UPDATE SET id = id RETURNING id",
    )?;
    upsert.query_row([method, client, workspace, server, name, profile, token, outcome], |row| {
        row.get(0)
    })
}

fn insert<'a>(
    connection: &mut Connection,
    records: impl IntoIterator<Item = Record<'a>>,
) -> rusqlite::Result<()> {
    let transaction = connection.transaction()?;
    let (mut ids, mut totals) = (HashMap::new(), TotalsChange::default());
    let mut add =
        transaction.prepare("INSERT INTO records VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?)")?;
    for record in records {
        let labels = match ids.get(&record.labels) {
            Some(id) => *id,
            None => {
                let id = labels_id(&transaction, &record.labels)?;
                *ids.entry(record.labels).or_insert(id)
            }
        };
        let Record { time_micros, duration_micros, request_bytes, result_bytes, .. } = record;
        add.execute(params![
            labels,
            time_micros,
            duration_micros,
            request_bytes,
            result_bytes,
            record.reason,
            record.arguments,
            record.result
        ])?;
        totals.count(1, labels, time_micros, duration_micros, result_bytes);
    }
    drop(add);
    totals.apply(&transaction)?;
    transaction.commit()
}

/// Deletes the records that meet `condition`, which has `bound` as its one parameter.
fn delete(connection: &mut Connection, condition: &str, bound: i64) -> rusqlite::Result<usize> {
    let transaction = connection.transaction()?;
    let (mut totals, mut deleted) = (TotalsChange::default(), 0);
    let columns = "labels, time, duration, result_bytes";
    let mut select =
        transaction.prepare(&format!("SELECT {columns} FROM records WHERE {condition}"))?;
    let mut rows = select.query([bound])?;
    while let Some(row) = rows.next()? {
        totals.count(-1, row.get(0)?, row.get(1)?, row.get(2)?, row.get(3)?);
        deleted += 1;
    }
    drop(rows);
    drop(select);
    if deleted > 0 {
        transaction.execute(&format!("DELETE FROM records WHERE {condition}"), [bound])?;
        totals.apply(&transaction)?;
        transaction
            .execute("DELETE FROM labels WHERE id NOT IN (SELECT labels FROM totals)", [])?;
    }
    transaction.commit().map(|()| deleted)
}

fn delete_old(connection: &mut Connection, before: i64) -> rusqlite::Result<usize> {
    delete(connection, "labels IN (SELECT id FROM labels) AND time < ?", before)
}

/// Deletes the oldest tenth of the records until the file has at most `max_bytes`.
fn shrink(connection: &mut Connection, max_bytes: i64) -> rusqlite::Result<()> {
    let size = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size";
    let tenth = "SELECT ((SELECT min(id) FROM records) * 9 + (SELECT max(id) FROM records)) / 10";
    while connection.query_row(size, [], |row| row.get::<_, i64>(0))? > max_bytes {
        let Some(last) = connection.query_row(tenth, [], |row| row.get(0))? else { break };
        delete(connection, "id <= ?", last)?;
    }
    Ok(())
}
