//! Colours source code and diffs.

use ratatui::style::Style;
use ratatui::text::{Line, Span};
use synoptic::TokOpt;

use super::{diff, theme};

/// Longer code is shown plain, so that a frame never waits for its colours.
const MOST_BYTES: usize = 16 << 10;
const TAB_WIDTH: usize = 4;

/// The file extension by which the highlighter knows a language that a code fence names.
fn extension(language: &str) -> &str {
    match language {
        "rust" => "rs",
        "python" => "py",
        "javascript" | "jsx" | "mjs" | "cjs" => "js",
        "typescript" => "ts",
        "shell" | "zsh" | "console" => "sh",
        "golang" => "go",
        "csharp" => "cs",
        "kotlin" => "kt",
        "haskell" => "hs",
        "jsonc" | "jsonl" => "json",
        other => other,
    }
}

fn style(token: &str) -> Style {
    match token {
        "comment" => theme::DIM.italic(),
        "string" | "character" => theme::GOOD,
        "keyword" | "tag" | "header" => theme::PLAIN.magenta(),
        "digit" | "boolean" => theme::CAUTION,
        "function" | "macro" | "key" => theme::PLAIN.blue(),
        "struct" | "type" | "namespace" | "attribute" => theme::ACCENT,
        _ => theme::PLAIN,
    }
}

/// One line for each of `source`. `language` is a name or a file extension, and may be empty.
pub fn lines(source: &str, language: &str) -> Vec<Line<'static>> {
    let language = language.to_lowercase();
    if matches!(&*language, "diff" | "patch") || diff::is_unified(source) {
        return source.split('\n').map(diff::coloured).collect();
    }
    let lines: Vec<String> = source.split('\n').map(String::from).collect();
    let is_wanted = !language.is_empty() && source.len() <= MOST_BYTES;
    let highlighter = is_wanted.then(|| synoptic::from_extension(extension(&language), TAB_WIDTH));
    let Some(mut highlighter) = highlighter.flatten() else {
        return lines.into_iter().map(Line::raw).collect();
    };
    highlighter.run(&lines);
    let span = |token| match token {
        TokOpt::Some(text, name) => Span::styled(text, style(&name)),
        TokOpt::None(text) => Span::raw(text),
    };
    let coloured =
        |(at, line): (usize, &String)| highlighter.line(at, line).into_iter().map(span).collect();
    lines.iter().enumerate().map(coloured).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn colouring_never_changes_the_text() {
        let source = "fn 日本(e\u{301}: u8) { // 👩‍👩‍👧 \"open\n/* é */ f\"{x}\" `${y}` '\\'' \"\"\"\n\n# <a b='c'> 1.5";
        for language in
            ["rust", "python", "js", "ts", "sh", "json", "html", "md", "yaml", "sql", "?"]
        {
            let shown: Vec<_> = lines(source, language).iter().map(Line::to_string).collect();
            assert_eq!(shown.join("\n"), source, "{language}");
        }
        assert_eq!(lines("fn x", "rust")[0].spans[0].style, style("keyword"));
    }
}
