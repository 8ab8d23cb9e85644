//! Values that must not be shown, and their removal from text that others wrote.

use std::borrow::Cow;
use std::collections::VecDeque;

use aho_corasick::{AhoCorasick, AhoCorasickKind, MatchKind};
use parking_lot::Mutex;
pub use secrecy::ExposeSecret;

/// A string with no printable form. Read it with [`ExposeSecret::expose_secret`].
pub type Secret = secrecy::SecretString;

/// Shorter values, such as `1` or `info`, are not credentials and would garble a log.
const MIN_LENGTH: usize = 6;

/// How many values of credential commands a redactor remembers. The oldest are long expired.
const MAX_ADDED: usize = 64;

/// Replaces known secrets in a server's output.
#[derive(Default)]
pub struct Redactor {
    secrets: Vec<Secret>,
    changing: Mutex<Changing>,
}

#[derive(Default)]
struct Changing {
    /// The secrets from [`Redactor::add`], oldest first.
    added: VecDeque<Secret>,
    /// Built at the first use, since most launches never print anything. The inner `None` means
    /// that there is nothing to look for.
    matcher: Option<Option<AhoCorasick>>,
}

impl Redactor {
    pub fn new(secrets: impl IntoIterator<Item = Secret>) -> Self {
        Self { secrets: secrets.into_iter().collect(), changing: Mutex::default() }
    }

    /// Learns a secret that was not known at first, such as the output of a credential command.
    pub fn add(&self, secret: Secret) {
        let mut changing = self.changing.lock();
        changing.added.retain(|known| known.expose_secret() != secret.expose_secret());
        if changing.added.len() == MAX_ADDED {
            changing.added.pop_front();
        }
        changing.added.push_back(secret);
        changing.matcher = None;
    }

    pub fn redact<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let matcher = {
            let Changing { added, matcher } = &mut *self.changing.lock();
            matcher.get_or_insert_with(|| build_matcher(self.secrets.iter().chain(&*added))).clone()
        };
        match matcher {
            Some(matcher) if matcher.is_match(text) => {
                matcher.replace_all(text, &vec!["[redacted]"; matcher.patterns_len()]).into()
            }
            _ => text.into(),
        }
    }
}

/// Logs are redacted by the line, so each line of a secret counts alone. A server that logs JSON or
/// a URL prints the escaped form, so those forms count too.
fn build_matcher<'a>(secrets: impl Iterator<Item = &'a Secret>) -> Option<AhoCorasick> {
    let patterns: Vec<String> = secrets
        .flat_map(|secret| secret.expose_secret().lines())
        .map(str::trim)
        .filter(|line| line.len() >= MIN_LENGTH)
        .flat_map(|line| {
            let quoted = serde_json::Value::from(line).to_string();
            let in_url = url::form_urlencoded::byte_serialize(line.as_bytes()).collect();
            [line.to_owned(), quoted[1..quoted.len() - 1].to_owned(), in_url]
        })
        .collect();
    (!patterns.is_empty()).then(|| {
        AhoCorasick::builder()
            .match_kind(MatchKind::LeftmostLongest)
            .kind(Some(AhoCorasickKind::ContiguousNFA))
            .build(patterns)
            .expect("secrets are far smaller than the matcher's limit")
    })
}

pub fn random<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).expect("the OS provides random bytes");
    bytes
}

/// 128 random bits in hexadecimal, for ids that must not be guessed or repeat across restarts.
pub fn random_id() -> String {
    hex::encode(random::<16>())
}
