//! Opens a web page for the person.

use std::env;
use std::process::Stdio;

use clarvis_proto::v1::ProblemKind;
use url::Url;

use crate::failure::{Failure, Result};

fn is_set(name: &str) -> bool {
    env::var_os(name).is_some_and(|value| !value.is_empty())
}

/// True when a page that we open would appear in front of the person.
pub fn available() -> bool {
    if is_set("BROWSER") {
        true
    } else if cfg!(any(windows, target_os = "macos")) {
        !is_set("SSH_CONNECTION")
    } else {
        ["DISPLAY", "WAYLAND_DISPLAY", "WSL_DISTRO_NAME"].into_iter().any(is_set)
    }
}

/// Parses the address of a web page, and refuses any other kind of URL.
pub fn web_page(url: &str) -> Result<Url> {
    Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https")).ok_or_else(|| {
        Failure::new(ProblemKind::Denied, "refusing to open an address that is not http or https")
    })
}

/// Starts `$BROWSER`, or else the system's opener, and does not wait for it. No shell sees the URL.
pub fn open(url: &str) -> Result<()> {
    let url = web_page(url)?;
    let outcome = match env::var("BROWSER") {
        Ok(browser) if !browser.is_empty() => launch(&browser, url.as_str()),
        _ if available() => open::that_detached(url.as_str()),
        _ => Err(std::io::Error::other("there is no display, and BROWSER is not set")),
    };
    outcome.map_err(|error| {
        Failure::new(ProblemKind::Failed, format!("cannot open a browser: {error}"))
            .hint("open the address yourself, or set BROWSER to a browser's command")
    })
}

fn launch(browser: &str, url: &str) -> std::io::Result<()> {
    let words = command_line(browser, url);
    let mut child = crate::platform::command(&words[0])
        .args(&words[1..])
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()?;
    // Reaps it, since the TUI lives on.
    std::thread::spawn(move || child.wait());
    Ok(())
}

/// `$BROWSER` is a program's path, or a command line in which `%s` may stand for the URL.
fn command_line(browser: &str, url: &str) -> Vec<String> {
    let split = shlex::split(browser).filter(|words| !words.is_empty());
    let mut words = split
        .filter(|_| !std::path::Path::new(browser).is_file())
        .unwrap_or_else(|| vec![browser.to_owned()]);
    // Only a whole argument is replaced: inside a longer one, it could be a shell's script.
    match words.iter_mut().skip(1).find(|word| *word == "%s") {
        Some(slot) => url.clone_into(slot),
        None => words.push(url.to_owned()),
    }
    words
}
