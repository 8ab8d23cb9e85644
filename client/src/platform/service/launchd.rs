//! The launchd agent. It starts at login and after a crash; a client starts it at other times.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use clarvis_proto::endpoint::Places;

use super::tool::{self, MARK};
use crate::failure::Result;

pub const NAME: &str = "launchd";

const LABEL: &str = "clarvis.clarvisd";

/// launchd does not say when an agent is ready.
const READY_LIMIT: Duration = Duration::from_secs(10);

pub fn files(places: &Places) -> Vec<PathBuf> {
    vec![places.user_home().join(format!("Library/LaunchAgents/{LABEL}.plist"))]
}

/// Whether our agent is there, and serves this home.
pub fn is_installed(places: &Places) -> bool {
    let agent = std::fs::read_to_string(&files(places)[0]);
    agent.is_ok_and(|agent| environment(places).is_ok_and(|ours| agent.contains(&ours)))
}

/// Writes the agent, and changes nothing that is running.
pub fn write(places: &Places, program: &Path) -> Result<()> {
    let file = &files(places)[0];
    tool::is_ours(file)?;
    tool::save(file, &agent(places, program)?)
}

/// Loads the agent, which starts it. No other daemon may be running.
pub fn activate(places: &Places) -> Result<()> {
    unload();
    tool::run("launchctl", &["bootstrap", &domain(), tool::text(&files(places)[0])?])?;
    await_socket(places);
    Ok(())
}

/// For a client that found nobody listening. Says whether somebody is now.
pub fn start(places: &Places) -> bool {
    tool::run("launchctl", &["kickstart", &target()]).is_ok() && await_socket(places)
}

/// Stops the agent and removes it. Says whether there was one.
pub fn remove(places: &Places) -> Result<bool> {
    let file = &files(places)[0];
    let present = tool::is_ours(file)?;
    if present {
        unload();
        fs_err::remove_file(file)?;
    }
    Ok(present)
}

fn unload() {
    // This fails when the agent is not loaded.
    let _ = tool::run("launchctl", &["bootout", &target()]);
}

fn await_socket(places: &Places) -> bool {
    let began = Instant::now();
    while std::os::unix::net::UnixStream::connect(places.socket()).is_err() {
        if began.elapsed() > READY_LIMIT {
            return false;
        }
        std::thread::sleep(Duration::from_millis(10));
    }
    true
}

fn domain() -> String {
    format!("gui/{}", rustix::process::getuid().as_raw())
}

fn target() -> String {
    format!("{}/{LABEL}", domain())
}

fn string(path: &Path) -> Result<String> {
    let text = tool::text(path)?.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    Ok(format!("<string>{text}</string>"))
}

fn environment(places: &Places) -> Result<String> {
    let mut entries = format!("<key>CLARVIS_HOME</key>{}", string(places.root())?);
    if let Some(socket) = places.named_socket() {
        entries += &format!("<key>CLARVIS_SOCKET</key>{}", string(socket)?);
    }
    Ok(format!("<dict>{entries}</dict>"))
}

/// `Interactive` spares the servers the throttling that launchd gives background jobs.
fn agent(places: &Places, program: &Path) -> Result<String> {
    let (program, environment) = (string(program)?, environment(places)?);
    Ok(format!(
        r#"<?xml version="1.0" encoding="UTF-8"?>
<!DOCTYPE plist PUBLIC "-//Apple//DTD PLIST 1.0//EN" "http://www.apple.com/DTDs/PropertyList-1.0.dtd">
<!-- {MARK}. -->
<plist version="1.0">
<dict>
  <key>Label</key><string>{LABEL}</string>
  <key>ProgramArguments</key><array>{program}<string>--launchd</string></array>
  <key>EnvironmentVariables</key>{environment}
  <key>RunAtLoad</key><true/>
  <key>KeepAlive</key><dict><key>SuccessfulExit</key><false/></dict>
  <key>ThrottleInterval</key><integer>1</integer>
  <key>ExitTimeOut</key><integer>50</integer>
  <key>ProcessType</key><string>Interactive</string>
</dict>
</plist>
"#
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_stay_text_in_the_agent() {
        let places = Places::new("/nowhere/R&D <1>".as_ref(), "/nowhere".as_ref());
        let agent = agent(&places, "/nowhere/a&b/clarvisd".as_ref()).unwrap();
        assert!(agent.contains("<array><string>/nowhere/a&amp;b/clarvisd</string>"));
        assert!(agent.contains("<string>/nowhere/R&amp;D &lt;1&gt;</string>"));
    }
}
