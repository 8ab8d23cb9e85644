//! The official conformance suite, with `driver.py` as the person at the terminal.

use std::time::Duration;

use clarvis_tests::{Output, installed};

use crate::beside;

const RESULTS: &str = "results";

/// Runs the suite, and returns its report.
fn suite(arguments: &[&str]) -> Output {
    let sandbox = installed::sandbox();
    let words = [installed::python(), beside("driver.py"), sandbox.program("clarvis")];
    let driver = shlex::try_join(words.iter().map(|word| word.to_str().unwrap())).unwrap();
    let report = sandbox
        .command(installed::node())
        .arg("--require")
        .args([beside("loopback.cjs"), installed::npm_program("conformance")])
        .args(["client", "--timeout", "240000", "--output-dir", RESULTS, "--command", &driver])
        .args(arguments)
        .env("NO_COLOR", "1")
        .deadline(Duration::from_secs(300))
        .run();
    // A failed test shows what the client said in each scenario.
    let results = format!("grep -r -A2 --include=stderr.txt error: {RESULTS}");
    eprintln!("{}", sandbox.command("sh").args(["-c", &results]).run().stdout);
    report
}

/// The suite exits with 0 when every scored scenario has passed.
fn meets_requirements(revision: &str, scored: usize) {
    let report = suite(&["--requirements", revision]).success();
    let lines = |mark| report.stdout.lines().filter(|line| line.starts_with(mark)).count();
    // A scenario that is not scored is listed a second time, indented.
    assert_eq!(lines("✓") - lines("  ✓"), scored, "{report}");
}

#[test]
fn requirements_of_2025_11_25() {
    meets_requirements("2025-11-25", 18);
}

#[test]
fn requirements_of_2026_07_28() {
    meets_requirements("2026-07-28", 32);
}

#[test]
fn scenarios_beyond_the_requirements() {
    let scenarios = [
        ("auth/client-credentials-basic", "2025-11-25"),
        ("auth/client-credentials-jwt", "2025-11-25"),
        ("auth/2025-03-26-oauth-metadata-backcompat", "2025-03-26"),
        ("auth/2025-03-26-oauth-endpoint-fallback", "2025-03-26"),
        ("json-schema-2020-12-preservation", "2025-11-25"),
        ("json-schema-2020-12-preservation", "2026-07-28"),
    ];
    for (scenario, revision) in scenarios {
        let report = suite(&["--scenario", scenario, "--spec-version", revision, "--force"]);
        report.success().stderr_has("OVERALL: PASSED");
    }
}
