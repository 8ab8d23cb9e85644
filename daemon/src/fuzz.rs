//! What must hold for any input to our parsers. `tests/fuzz` searches for inputs that break it, and
//! the test here replays that folder's seeds, whole and damaged.

pub use crate::hosts::fuzz::hosts;
pub use crate::mcp::fuzz::framing;
pub use crate::oauth::fuzz::callback;
pub use crate::session::fuzz::{arguments, identities};
pub use crate::settings::fuzz::settings;
pub use crate::settings::parse::fuzz::expansion;

#[cfg(test)]
mod tests {
    use std::path::Path;

    use proptest::prelude::*;
    use proptest::sample::Index;
    use proptest::test_runner::{Config, TestRunner};

    use super::*;

    fn replay(target: &str, check: impl Fn(&[u8])) {
        let seeds = Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/fuzz/seeds").join(target);
        let seeds = fs_err::read_dir(seeds).unwrap();
        let seeds: Vec<_> = seeds.map(|seed| fs_err::read(seed.unwrap().path()).unwrap()).collect();
        seeds.iter().for_each(|seed| check(seed));
        let damage = (prop::sample::select(seeds), any::<[Index; 2]>(), 0..8usize, 0..8usize);
        let mut runner = TestRunner::new(Config { cases: 100, ..crate::settings::seeded() });
        let outcome = runner.run(&damage, |(seed, [at, from], removed, copied)| {
            let (at, from) = (at.index(seed.len()), from.index(seed.len()));
            let (piece, rest) = (seed[from..].iter().take(copied), seed[at..].iter().skip(removed));
            check(&seed[..at].iter().chain(piece).chain(rest).copied().collect::<Vec<_>>());
            Ok(())
        });
        outcome.unwrap();
    }

    #[test]
    fn every_seed_holds() {
        let text = |check: fn(&str)| move |bytes: &[u8]| check(&String::from_utf8_lossy(bytes));
        replay("arguments", text(arguments));
        replay("callback", text(callback));
        replay("expansion", text(expansion));
        replay("framing", framing);
        replay("hosts", text(hosts));
        replay("identities", text(identities));
        replay("settings", text(settings));
    }
}
