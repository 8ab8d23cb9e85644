//! `clarvis daemon logs`. It reads the files, so it works when the daemon does not.

use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;
use std::time::Duration;

use clarvis_proto::endpoint::Places;
use serde_json::json;

use crate::context::Context;
use crate::failure::Result;
use crate::output;

const FOLLOW_INTERVAL: Duration = Duration::from_millis(200);

#[derive(clap::Args)]
pub struct Args {
    /// Keep printing new lines, across restarts
    #[arg(short, long)]
    follow: bool,
    /// How many of the latest lines to print
    #[arg(short = 'n', long, value_name = "N", default_value_t = 200)]
    lines: usize,
}

pub async fn run(context: &Context, args: Args) -> Result<()> {
    let places = Places::from_env()?;
    let (current, previous) = (places.log_file(), places.previous_log_file());
    let (older, newer) = (read_from(&previous, 0)?, read_from(&current, 0)?);
    let mut offset = newer.len() as u64;
    let text = String::from_utf8_lossy(&[older, newer].concat()).into_owned();
    let lines: Vec<_> = text.lines().collect();
    let latest = &lines[lines.len().saturating_sub(args.lines)..];
    if !args.follow {
        if context.json {
            return output::json(&json!({"file": current.to_string_lossy(), "lines": latest}));
        }
        if lines.is_empty() {
            output::note("The daemon has not logged anything yet.");
        }
        return print(context, latest.iter().copied());
    }
    print(context, latest.iter().copied())?;
    loop {
        tokio::time::sleep(FOLLOW_INTERVAL).await;
        let mut fresh = Vec::new();
        if current.metadata().is_ok_and(|file| file.len() < offset) {
            fresh = read_from(&previous, offset)?;
            offset = 0;
        }
        let appended = read_from(&current, offset)?;
        offset += appended.len() as u64;
        fresh.extend(appended);
        print(context, String::from_utf8_lossy(&fresh).lines())?;
    }
}

/// With `--json`, a stream has one string a line.
fn print<'a>(context: &Context, mut lines: impl Iterator<Item = &'a str>) -> Result<()> {
    lines.try_for_each(
        |line| if context.json { output::json(&line) } else { output::paragraph(line) },
    )
}

/// The whole lines after `offset`. A file that does not exist has none.
fn read_from(path: &Path, offset: u64) -> Result<Vec<u8>> {
    let mut file = match fs_err::File::open(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
        file => file?,
    };
    let mut bytes = Vec::new();
    file.seek(SeekFrom::Start(offset))?;
    file.read_to_end(&mut bytes)?;
    bytes.truncate(memchr::memrchr(b'\n', &bytes).map_or(0, |end| end + 1));
    Ok(bytes)
}
