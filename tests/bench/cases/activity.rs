//! What recording costs a call, and how quickly the record is read.

use std::time::Duration;

use clarvis_tests::Sandbox;
use serde_json::json;

use super::{bridge_to, let_settings_age, sandbox};
use crate::echo;
use crate::host::Host;
use crate::measure::{command, has, median, race};
use crate::report::{Goal, Report};

pub fn recording(report: &mut Report) {
    let (recorded, unrecorded) = (sandbox(), sandbox());
    unrecorded.edit_user_settings(|settings| settings["activity"] = json!(false));
    let [mut on, mut off] = [&recorded, &unrecorded].map(|sandbox| bridge_to(sandbox, "echo"));
    let_settings_age();
    // A turn spans several writes, and its mean includes the calls that they delay.
    const CALLS: u32 = 10_000;
    let turn = |host: &mut Host| host.echo(CALLS as usize, 1) / CALLS;
    let [on, off] = race(9, [&mut || turn(&mut on), &mut || turn(&mut off)]);
    report.compare(
        "Bridge, one call in flight, recorded",
        on,
        "not recorded",
        off,
        Goal::Within(1.1),
    );
}

/// Makes a million records, of calls to twenty servers.
fn fill(sandbox: &Sandbox) {
    for number in 0..20 {
        let name = format!("s{number}");
        sandbox.add_server(&name, echo::entry(json!({})));
        let mut host = bridge_to(sandbox, &name);
        for _ in 0..5 {
            host.echo(10_000, 32);
            // Waits for the disk, so that no record is dropped.
            sandbox.run(&["activity", "-n", "1"]).success();
        }
    }
}

pub fn queries(report: &mut Report) {
    let sandbox = sandbox();
    fill(&sandbox);
    for (line, expected) in [
        ("activity", "s19.echo"),
        ("activity --server s0 --since 1d", "s0.echo"),
        ("activity --failed --json", "["),
        ("activity show 500000", "tools/call"),
        ("activity stats --by client", "1000000"),
        ("activity stats --since 1d", "50000"),
    ] {
        let words: Vec<_> = line.split(' ').collect();
        let time = median(5, || command(sandbox.clarvis(&words), has(expected)));
        report.limit(&format!("`{line}`, a million records"), time, Duration::from_millis(100));
    }
}
