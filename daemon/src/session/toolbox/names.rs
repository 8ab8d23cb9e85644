//! The names that models and other hosts see. They depend on the set of identities alone, and so
//! on neither the order of connections nor a restart.

use std::collections::HashMap;

use sha2::{Digest, Sha256};

/// Names that start with this are for the run's own tools.
pub const RESERVED_PREFIX: &str = "clarvis_";

/// genai sends the provider's own tool in place of one with such a name.
const HOSTED_TOOLS: [&str; 5] =
    ["web_search", "googleSearch", "googleSearchRetrieval", "codeExecution", "urlContext"];

/// What every model provider accepts.
const MODEL_LIMIT: usize = 64;
/// Leaves room for a host's prefix, such as `mcp__clarvis__`, within 64.
const HOST_LIMIT: usize = 48;
const DIGEST_DIGITS: usize = 10;

/// From the plainest to the one that is always valid and unique.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Form {
    Bare,
    Qualified,
    Hashed,
}

fn is_allowed(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_' || c == '-'
}

/// Gemini refuses a name that starts with a digit or a dash.
fn starts_well(name: &str) -> bool {
    let start = name.get(..RESERVED_PREFIX.len());
    name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && !start.is_some_and(|start| start.eq_ignore_ascii_case(RESERVED_PREFIX))
}

fn is_valid(name: &str, limit: usize) -> bool {
    name.len() <= limit
        && name.chars().all(is_allowed)
        && starts_well(name)
        && !HOSTED_TOOLS.contains(&name)
}

fn hashed(server: &str, name: &str, limit: usize) -> String {
    let clean = |text: &str| text.replace(|c| !is_allowed(c), "_");
    let (mut head, mut tail) = (clean(server), clean(name));
    if !starts_well(&format!("{head}_")) {
        head.insert(0, '_');
    }
    let room = limit - DIGEST_DIGITS - 3;
    head.truncate(room.saturating_sub(tail.len()).max(room / 3));
    tail.truncate(room - head.len());
    let digest =
        Sha256::new().chain_update(server).chain_update([0xff]).chain_update(name).finalize();
    format!("{head}__{tail}_{}", hex::encode(&digest[..DIGEST_DIGITS / 2]))
}

/// The name in this form or, where that is not valid, in the next one that is.
fn spell(server: &str, name: &str, form: Form, limit: usize) -> (Form, String) {
    let (text, next) = match form {
        Form::Bare => (name.to_owned(), Form::Qualified),
        Form::Qualified => (format!("{server}__{name}"), Form::Hashed),
        Form::Hashed => return (form, hashed(server, name, limit)),
    };
    if is_valid(&text, limit) { (form, text) } else { spell(server, name, next, limit) }
}

/// Equals in a clash all move on to their next form, so that none wins by coming first.
fn assign(identities: &[(&str, &str)], first: Form, limit: usize) -> Vec<String> {
    let mut names: Vec<_> =
        identities.iter().map(|(server, name)| spell(server, name, first, limit)).collect();
    loop {
        // By name, and then by form.
        let mut counts: HashMap<String, [usize; 3]> = HashMap::with_capacity(names.len());
        for (form, name) in &names {
            counts.entry(name.to_ascii_lowercase()).or_default()[*form as usize] += 1;
        }
        let mut moved = false;
        for ((form, name), (server, original)) in names.iter_mut().zip(identities) {
            let [bare, qualified, hashed] = counts[&name.to_ascii_lowercase()];
            let yields = match form {
                Form::Bare => bare + hashed > 1,
                Form::Qualified => bare + qualified + hashed > 1,
                Form::Hashed => false,
            };
            if yields {
                let next = if *form == Form::Bare { Form::Qualified } else { Form::Hashed };
                (*form, *name) = spell(server, original, next, limit);
                moved = true;
            }
        }
        if !moved {
            return names.into_iter().map(|(_, name)| name).collect();
        }
    }
}

/// For each server and tool: the bare name where it is valid, unique and not reserved.
pub fn model_names(identities: &[(&str, &str)]) -> Vec<String> {
    assign(identities, Form::Bare, MODEL_LIMIT)
}

/// For each server and tool or prompt: `server__name` where that is valid, short and unique.
pub fn qualified_names(identities: &[(&str, &str)]) -> Vec<String> {
    assign(identities, Form::Qualified, HOST_LIMIT)
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    #[test]
    fn a_name_is_bare_until_it_clashes() {
        let names =
            model_names(&[("a", "read"), ("b", "Read"), ("b", "write"), ("c", "clarvis_x")]);
        assert_eq!(names, ["a__read", "b__Read", "write", "c__clarvis_x"]);
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), ..Config::default() })]

        #[test]
        fn names_are_valid_unique_and_independent_of_order(
            set in prop::collection::hash_set(
                ("(clarvis)?[aA1_.é]{1,3}", "(clarvis_|x{70}|a__)?[aA_.]{1,3}"),
                0..40,
            ),
        ) {
            let mut identities: Vec<_> = set.iter().map(|(s, t)| (s.as_str(), t.as_str())).collect();
            for (form, limit) in [(Form::Bare, MODEL_LIMIT), (Form::Qualified, HOST_LIMIT)] {
                let mut names = assign(&identities, form, limit);
                for name in &names {
                    prop_assert!(is_valid(name, limit), "{name}");
                }
                let distinct: HashSet<_> = names.iter().map(|name| name.to_lowercase()).collect();
                prop_assert_eq!(distinct.len(), names.len());
                identities.reverse();
                names.reverse();
                prop_assert_eq!(assign(&identities, form, limit), names);
            }
        }
    }
}
