//! Reads a long text file in parts.

use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::Path;

/// The longest character, less its first byte.
const OVERHANG: u64 = 3;

pub struct Excerpt {
    pub text: String,
    /// Where `text` is in the file.
    pub place: Range<u64>,
    pub file_length: u64,
}

/// The characters that begin within `length` bytes from `offset`, so that adjacent parts join up
/// wherever they are cut. Blocks.
pub fn read(path: &Path, offset: u64, length: usize) -> io::Result<Excerpt> {
    let mut file = fs_err::File::open(path)?;
    let file_length = file.metadata()?.len();
    let offset = file.seek(SeekFrom::Start(offset.min(file_length)))?;
    let mut bytes = Vec::new();
    file.take((length as u64).saturating_add(OVERHANG)).read_to_end(&mut bytes)?;
    let skipped = bytes.iter().take_while(|byte| **byte & 0xc0 == 0x80).count();
    let text = bytes[skipped..].utf8_chunks().next().map_or("", |chunk| chunk.valid());
    let text = &text[..text.ceil_char_boundary(length.saturating_sub(skipped))];
    let from = offset + skipped as u64;
    Ok(Excerpt { text: text.to_owned(), place: from..from + text.len() as u64, file_length })
}

#[cfg(test)]
mod tests {
    #[test]
    fn parts_of_any_length_join_up() {
        let scratch = tempfile::NamedTempFile::new().unwrap();
        let whole = "a日本語é🙂🙂".repeat(3);
        std::fs::write(&scratch, &whole).unwrap();
        for length in 1..12 {
            let part = |at: usize| super::read(scratch.path(), at as u64, length).unwrap().text;
            assert_eq!((0..whole.len()).step_by(length).map(part).collect::<String>(), whole);
        }
    }
}
