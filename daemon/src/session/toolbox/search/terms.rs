//! Splits text into the terms that a search matches.

use rust_stemmers::{Algorithm, Stemmer};

/// English words that say nothing about what a tool does. Sorted.
const STOP_WORDS: &[&str] = &[
    "a", "about", "am", "an", "and", "any", "are", "as", "at", "be", "been", "being", "but", "by",
    "can", "could", "d", "did", "do", "does", "for", "from", "had", "has", "have", "he", "her",
    "here", "him", "his", "how", "i", "if", "in", "into", "is", "it", "its", "just", "ll", "m",
    "me", "my", "of", "on", "or", "our", "please", "re", "s", "she", "should", "so", "some",
    "such", "t", "than", "that", "the", "their", "them", "then", "there", "these", "they", "this",
    "those", "to", "us", "ve", "very", "was", "we", "were", "what", "when", "where", "which",
    "while", "who", "why", "will", "with", "would", "you", "your",
];

/// Whether spaces do not mark the words of this character's script: Chinese, Japanese, Thai and
/// their neighbours, and Korean, which attaches particles to its words.
fn is_unspaced(c: char) -> bool {
    matches!(c,
        '\u{0e00}'..='\u{0eff}' | '\u{1000}'..='\u{109f}' | '\u{1780}'..='\u{17ff}'
        | '\u{3040}'..='\u{30ff}' | '\u{3400}'..='\u{9fff}' | '\u{ac00}'..='\u{d7af}'
        | '\u{f900}'..='\u{faff}' | '\u{ff66}'..='\u{ff9f}' | '\u{20000}'..='\u{3ffff}')
}

/// The parts of `getHTTPStatus`: `get`, `HTTP` and `Status`. `URLs` stays whole.
fn camel_case_parts(word: &[char]) -> Vec<&[char]> {
    let is_lower = |at: usize| word.get(at).is_some_and(|c| c.is_lowercase());
    let (mut parts, mut start) = (Vec::new(), 0);
    for at in 1..word.len() {
        let ends_acronym = word[at - 1].is_uppercase() && is_lower(at + 1) && is_lower(at + 2);
        if word[at].is_uppercase() && (is_lower(at - 1) || ends_acronym) {
            parts.push(&word[start..at]);
            start = at;
        }
    }
    parts.push(&word[start..]);
    parts
}

/// An identifier such as `get_pullRequest` as the words `get pull Request`.
pub fn spaced(identifier: &str) -> String {
    let chars = Vec::from_iter(identifier.chars());
    let words = chars.split(|c| !c.is_alphanumeric()).filter(|word| !word.is_empty());
    Vec::from_iter(words.flat_map(camel_case_parts).map(String::from_iter)).join(" ")
}

/// The stemmed, lower-case words of `text`. A word in camel case gives its parts and itself, so
/// that `GitHub` is found as `github`. Text without spaces gives each character and each pair.
pub fn terms(text: &str) -> Vec<String> {
    let stemmer = Stemmer::create(Algorithm::English);
    let chars = Vec::from_iter(text.chars());
    let words = chars.split(|c| !c.is_alphanumeric());
    let mut terms = Vec::new();
    for run in words.flat_map(|word| word.chunk_by(|a, b| is_unspaced(*a) == is_unspaced(*b))) {
        if is_unspaced(run[0]) {
            terms.extend(run.windows(1).chain(run.windows(2)).map(String::from_iter));
            continue;
        }
        let mut parts = camel_case_parts(run);
        if parts.len() > 1 {
            parts.push(run);
        }
        for part in parts {
            let word = String::from_iter(part).to_lowercase();
            if STOP_WORDS.binary_search(&&*word).is_err() {
                terms.push(stemmer.stem(&word).into_owned());
            }
        }
    }
    terms
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn words_are_split_and_stemmed_in_any_script() {
        assert!(STOP_WORDS.is_sorted());
        assert_eq!(terms("Lists the open_issues"), ["list", "open", "issu"]);
        assert_eq!(terms("GitHub URLs"), ["git", "hub", "github", "url"]);
        assert_eq!(terms("PDF文件，读"), ["pdf", "文", "件", "文件", "读"]);
        assert_eq!(spaced("getHTTPStatus_v2"), "get HTTP Status v2");
    }
}
