//! The database against a plain list of the same events.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::database::Database;
use super::{Filter, Grouping, query, totals};
use crate::events::{Event, RequestOutcome, RequestResult, RequestSummary};
use crate::home::Home;
use crate::settings::ActivityLimits;

const HOUR: Duration = Duration::from_secs(3600);

fn call(age_hours: u32, tool: u8, micros: u64, failed: bool) -> (Event, SystemTime) {
    // Half past, so that no record is on the edge of a limit in whole hours.
    let time = SystemTime::now() - HOUR * age_hours - HOUR / 2;
    let request = RequestSummary {
        id: 0,
        time,
        actor: Arc::default(),
        workspace: "/w".into(),
        server: "s".into(),
        method: "tools/call".into(),
        name: tool.to_string(),
        request_bytes: 1,
    };
    let end = RequestResult {
        outcome: if failed { RequestOutcome::Error } else { RequestOutcome::Ok },
        duration: Duration::from_micros(micros),
        result_bytes: 7,
        reason: "r".repeat(200),
        arguments: None,
        result: None,
    };
    (Event::RequestFinished(request.into(), end.into()), time)
}

fn scratch() -> (tempfile::TempDir, Home) {
    let directory = tempfile::tempdir().unwrap();
    let home = Home::scratch(directory.path());
    std::fs::create_dir_all(home.root()).unwrap();
    (directory, home)
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 24,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn lists_and_statistics_agree_with_the_calls(
        calls in prop::collection::vec((0..120u32, 0..3u8, 100..9_000_000u64, any::<bool>()), 1..200),
        since in 1..130u32,
        max_days in 1..6u32,
    ) {
        let (_directory, home) = scratch();
        let mut database = Database::new(&home);
        for batch in calls.chunks(70) {
            let events: Vec<_> = batch.iter().map(|c| call(c.0, c.1, c.2, c.3)).collect();
            database.write(&events, 0, &ActivityLimits::default(), SystemTime::now()).unwrap();
        }
        let limits = ActivityLimits { max_days, ..ActivityLimits::default() };
        database.write(&[], 0, &limits, SystemTime::now()).unwrap();

        let kept: Vec<_> = calls.iter().filter(|c| c.0 < since.min(max_days * 24)).collect();
        let filter = Filter { since: Some(HOUR * since), ..Filter::default() };
        let page = database.read(|connection| query::newest(connection, &filter, 500)).unwrap();
        prop_assert_eq!(page.records.len(), kept.len());
        prop_assert!(page.records.is_sorted_by_key(|record| record.time_micros));

        let stats = database.read(|c| totals::stats(c, &filter, Grouping::Tool)).unwrap();
        prop_assert_eq!(stats.groups.iter().map(|g| g.calls).sum::<u64>(), kept.len() as u64);
        for group in stats.groups {
            let own = || kept.iter().filter(|c| group.name == format!("s.{}", c.1));
            let mut durations: Vec<_> = own().map(|c| c.2).collect();
            durations.sort_unstable();
            let median = durations[durations.len().div_ceil(2) - 1] as f64 / 1000.0;
            prop_assert!((group.p50_ms / median - 1.0).abs() < 0.025, "{group:?} {median}");
            prop_assert_eq!(group.failures, own().filter(|c| c.3).count() as u64);
            prop_assert_eq!(group.result_bytes, 7 * group.calls);
        }
    }
}

#[test]
fn the_oldest_records_make_room_under_the_size_limit() {
    let (_directory, home) = scratch();
    let mut database = Database::new(&home);
    let limits = ActivityLimits { max_mib: 1, ..ActivityLimits::default() };
    let events: Vec<_> = (0..8000).map(|_| call(0, 0, 100, false)).collect();
    database.write(&events, 0, &limits, SystemTime::now()).unwrap();

    assert!(home.state().join("activity.sqlite").metadata().unwrap().len() <= 1 << 20);
    let all = Filter::default();
    let page = database.read(|connection| query::newest(connection, &all, 8000)).unwrap();
    assert!((2000..5000).contains(&page.records.len()), "{}", page.records.len());
    assert_eq!(page.records.last().unwrap().id, 8000);
    let stats = database.read(|connection| totals::stats(connection, &all, Grouping::Server));
    assert_eq!(stats.unwrap().groups[0].calls, page.records.len() as u64);
}
