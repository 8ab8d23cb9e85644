//! One program for every target, since each would link the whole daemon. `tests/fuzz/run` starts it.
#![no_main]

use std::sync::LazyLock;

use clarvisd::fuzz;

static TARGET: LazyLock<String> =
    LazyLock::new(|| std::env::var("CLARVIS_FUZZ_TARGET").expect("a target"));

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let text = &*String::from_utf8_lossy(bytes);
    match TARGET.as_str() {
        "arguments" => fuzz::arguments(text),
        "callback" => fuzz::callback(text),
        "expansion" => fuzz::expansion(text),
        "framing" => fuzz::framing(bytes),
        "hosts" => fuzz::hosts(text),
        "identities" => fuzz::identities(text),
        "settings" => fuzz::settings(text),
        "words" => clarvis::cli::fuzz::words(text),
        other => panic!("there is no target `{other}`"),
    }
});
