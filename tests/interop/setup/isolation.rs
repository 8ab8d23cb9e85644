//! Running third-party hosts where they can reach nothing but the test.

use std::time::Duration;
use std::{env, thread};

use clarvis_tests::{Cmd, installed};

/// Some hosts are large programs, and several start at once.
pub const SLOW: Duration = Duration::from_secs(300);
const INSIDE: &str = "CLARVIS_TEST_ISOLATED";

/// Runs the calling test again in a network namespace that has only loopback, since hosts contact
/// their makers by default. Needs user namespaces.
pub fn isolated(test: impl FnOnce()) {
    if env::var_os(INSIDE).is_some() {
        return test();
    }
    let name = thread::current().name().expect("a test's thread has its name").to_owned();
    Cmd::new("unshare")
        .args(["--map-root-user", "--net", "sh", "-c", r#"ip link set lo up && exec "$@""#, "sh"])
        .arg(env::current_exe().unwrap())
        .args(["--exact", &name, "--nocapture"])
        .env("PATH", "/usr/sbin:/usr/bin:/sbin:/bin")
        .env("CLARVIS_TEST_CACHE", installed::cache())
        .env(INSIDE, "1")
        .deadline(SLOW * 2)
        .run()
        .success()
        .stdout_has("1 passed");
}
