//! Values that must not be shown, and their removal from text that others wrote.

use std::borrow::Cow;
use std::sync::OnceLock;

use aho_corasick::{AhoCorasick, AhoCorasickKind, MatchKind};
pub use secrecy::ExposeSecret;

/// A string with no printable form. Read it with [`ExposeSecret::expose_secret`].
pub type Secret = secrecy::SecretString;

/// Shorter values, such as `1` or `info`, are not credentials and would garble a log.
const MIN_LENGTH: usize = 6;

/// Replaces known secrets in a server's output.
#[derive(Default)]
pub struct Redactor {
    secrets: Vec<Secret>,
    /// Built at the first use: most launches never print anything.
    matcher: OnceLock<Option<AhoCorasick>>,
}

impl Redactor {
    pub fn new(secrets: impl IntoIterator<Item = Secret>) -> Self {
        Self { secrets: secrets.into_iter().collect(), matcher: OnceLock::new() }
    }

    /// Logs are redacted by the line, so each line of a secret counts alone. A server that logs
    /// JSON or a URL prints the escaped form.
    fn patterns(&self) -> Vec<String> {
        let lines = self.secrets.iter().flat_map(|secret| secret.expose_secret().lines());
        lines
            .map(str::trim)
            .filter(|line| line.len() >= MIN_LENGTH)
            .flat_map(|line| {
                let quoted = serde_json::Value::from(line).to_string();
                let in_url = url::form_urlencoded::byte_serialize(line.as_bytes()).collect();
                [line.to_owned(), quoted[1..quoted.len() - 1].to_owned(), in_url]
            })
            .collect()
    }

    pub fn redact<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let matcher = self.matcher.get_or_init(|| {
            let patterns = self.patterns();
            (!patterns.is_empty()).then(|| {
                AhoCorasick::builder()
                    .match_kind(MatchKind::LeftmostLongest)
                    .kind(Some(AhoCorasickKind::ContiguousNFA))
                    .build(patterns)
                    .expect("secrets are far smaller than the matcher's limit")
            })
        });
        match matcher {
            Some(matcher) if matcher.is_match(text) => {
                matcher.replace_all(text, &vec!["[redacted]"; matcher.patterns_len()]).into()
            }
            _ => text.into(),
        }
    }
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
