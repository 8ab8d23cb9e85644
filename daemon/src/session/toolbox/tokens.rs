//! Estimates how many tokens a model's tokenizer makes of a text.
//!
//! Byte-pair tokenizers split text where the kind of character changes, and merge within such a
//! run. So each character is given a cost by its kind and its place in its run. The interop suite
//! compares the result with real tokenizers.

/// Costs are in hundredths of a token.
const ONE_TOKEN: usize = 100;

#[derive(Clone, Copy, PartialEq)]
enum CharKind {
    Lower,
    Upper,
    Digit,
    Space,
    Punctuation,
    /// Accented letters, and alphabets such as Greek and Cyrillic.
    TwoBytes,
    /// Mostly Chinese, Japanese and Korean.
    ThreeBytes,
    /// Mostly emoji.
    FourBytes,
}

impl CharKind {
    fn of(c: char) -> Self {
        match c {
            'a'..='z' => Self::Lower,
            'A'..='Z' => Self::Upper,
            '0'..='9' => Self::Digit,
            ' ' | '\t' | '\r' | '\n' => Self::Space,
            ..='\x7f' => Self::Punctuation,
            ..='\u{7ff}' => Self::TwoBytes,
            ..='\u{ffff}' => Self::ThreeBytes,
            _ => Self::FourBytes,
        }
    }
}

/// The offset and the cost of each character.
fn costs(text: &str) -> impl Iterator<Item = (usize, usize)> {
    use CharKind::*;
    let (mut previous, mut place) = (None, 0);
    text.char_indices().map(move |(offset, c)| {
        let kind = CharKind::of(c);
        let continues_run = previous == Some(kind) || (previous, kind) == (Some(Upper), Lower);
        place = if continues_run { place + 1 } else { 0 };
        let cost = match (kind, place) {
            (Lower | Upper, 0) if previous == Some(TwoBytes) => 30,
            (Lower | Upper, 0) => ONE_TOKEN,
            (Upper, _) => 30,
            (Lower, ..8) => 0,
            (Lower, _) => 15,
            (Digit, _) if place % 3 == 0 => ONE_TOKEN,
            (Digit, _) => 0,
            (Space, 0) if c == '\n' && previous != Some(Punctuation) => ONE_TOKEN,
            (Space, 0) => 0,
            (Space, 1) => ONE_TOKEN,
            (Space, _) => 2,
            (Punctuation, 0) => 75,
            (Punctuation, ..3) => 10,
            (Punctuation, _) => 30,
            (TwoBytes, _) => 35,
            (ThreeBytes, _) => 80,
            (FourBytes, _) => 2 * ONE_TOKEN,
        };
        previous = Some(kind);
        (offset, cost)
    })
}

/// Never more than the text has bytes.
pub fn estimate(text: &str) -> usize {
    costs(text).map(|(_, cost)| cost).sum::<usize>().div_ceil(ONE_TOKEN)
}

/// The longest start of `text` that has at most this many tokens.
pub fn prefix(text: &str, tokens: usize) -> &str {
    let mut spent = 0;
    let over = costs(text).find(|(_, cost)| {
        spent += cost;
        spent > tokens * ONE_TOKEN
    });
    over.map_or(text, |(offset, _)| &text[..offset])
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_prefix_keeps_to_its_budget() {
        let text = "Réad 12345 files, 日本語 🙂 {\"a\": [1]}\n".repeat(5);
        let total = super::estimate(&text);
        for tokens in 0..total {
            let used = super::estimate(super::prefix(&text, tokens));
            assert!((tokens.saturating_sub(2)..=tokens).contains(&used), "{used} of {tokens}");
        }
        assert_eq!(super::prefix(&text, total), text);
    }
}
