//! The prompt: the argument, piped input, or both.

use std::io::{self, IsTerminal, Read};
use std::time::Duration;

use crate::failure::{Failure, Result};
use crate::output;

const MAX_INPUT: usize = 16 << 20;

/// Some programs start us with a pipe that they never close, which would look like a hang.
const REMINDER: Duration = Duration::from_secs(3);

pub async fn prompt(argument: Option<String>) -> Result<String> {
    let piped = if io::stdin().is_terminal() { String::new() } else { read_stdin().await? };
    let parts = [argument.as_deref().unwrap_or_default(), piped.trim_end_matches(['\r', '\n'])];
    let parts = Vec::from_iter(parts.into_iter().filter(|part| !part.trim().is_empty()));
    if parts.is_empty() {
        return Err(
            Failure::usage("there is no prompt").hint("write it right after -p, or pipe it in")
        );
    }
    Ok(parts.join("\n\n"))
}

async fn read_stdin() -> Result<String> {
    let mut reading = tokio::task::spawn_blocking(|| {
        let mut bytes = Vec::new();
        io::stdin().take(MAX_INPUT as u64 + 1).read_to_end(&mut bytes).map(|_| bytes)
    });
    let read = match tokio::time::timeout(REMINDER, &mut reading).await {
        Ok(read) => read,
        Err(_) => {
            output::note(
                "Waiting for stdin to end. If there is no input, redirect it from /dev/null.",
            );
            reading.await
        }
    };
    let bytes = read.map_err(io::Error::from)??;
    if bytes.len() > MAX_INPUT {
        return Err(Failure::usage(format!("stdin is over the limit of {} MiB", MAX_INPUT >> 20)));
    }
    // UTF-16 without a byte-order mark is valid UTF-8, with a NUL between the letters.
    let text = String::from_utf8(bytes).ok().filter(|text| !text.contains('\0'));
    let text = text.ok_or_else(|| {
        Failure::usage("stdin is not UTF-8 text").hint("convert it first, for example with iconv")
    })?;
    Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n"))
}
