//! Ranks tools by how well they match some words.

use crate::session::Tool;

const NAME_WEIGHT: f64 = 4.0;
const SERVER_WEIGHT: f64 = 2.0;

/// Lower-case words, split at punctuation and at the humps of `camelCase`.
fn words(text: &str) -> Vec<String> {
    let mut words = vec![String::new()];
    let mut after_lower = false;
    for c in text.chars() {
        if !c.is_alphanumeric() || (after_lower && c.is_uppercase()) {
            words.push(String::new());
        }
        if let Some(word) = words.last_mut().filter(|_| c.is_alphanumeric()) {
            word.extend(c.to_lowercase());
        }
        after_lower = c.is_lowercase();
    }
    words.retain(|word| !word.is_empty());
    words
}

/// 1 for the word itself, less for another form of it, such as a plural.
fn likeness(term: &str, word: &str) -> f64 {
    if term == word {
        1.0
    } else if (term.len() >= 3 && word.starts_with(term))
        || (word.len() >= 4 && term.starts_with(word))
    {
        0.7
    } else if (term.len() >= 4 || !term.is_ascii()) && word.contains(term) {
        0.4
    } else {
        0.0
    }
}

/// The tools that match any word, best first. A rare word counts for more than a common one, and a
/// word in the name for more than one in the description.
pub fn rank<'a>(tools: &'a [Tool], query: &str) -> Vec<&'a Tool> {
    let terms = words(query);
    let matches: Vec<(Vec<f64>, usize)> = tools
        .iter()
        .map(|tool| {
            let fields = [
                (words(&tool.name), NAME_WEIGHT),
                (words(&tool.server), SERVER_WEIGHT),
                (words(&tool.description), 1.0),
            ];
            let weigh = |term: &String| {
                let best = |words: &[String]| {
                    words.iter().map(|word| likeness(term, word)).fold(0.0, f64::max)
                };
                fields.iter().map(|(words, weight)| best(words) * weight).sum()
            };
            (terms.iter().map(weigh).collect(), fields[0].0.len())
        })
        .collect();
    let rarity: Vec<f64> = (0..terms.len())
        .map(|term| {
            let holders = matches.iter().filter(|(weights, _)| weights[term] > 0.0).count();
            (1.0 + tools.len() as f64 / (holders as f64 + 1.0)).ln()
        })
        .collect();
    let mut ranked: Vec<_> = (tools.iter().zip(&matches))
        .filter_map(|(tool, (weights, name_words))| {
            let found = weights.iter().filter(|weight| **weight > 0.0).count() as f64;
            let score: f64 =
                weights.iter().zip(&rarity).map(|(weight, rarity)| weight * rarity).sum();
            // Of two tools that match alike, the one with the shorter name is the closer.
            (found > 0.0).then(|| (score * found / (1.0 + 0.05 * *name_words as f64), tool))
        })
        .collect();
    ranked.sort_by(|(a, _), (b, _)| b.total_cmp(a));
    ranked.into_iter().map(|(_, tool)| tool).collect()
}
