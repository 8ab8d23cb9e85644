//! `@server:uri` in a prompt, which attaches that resource.

use clarvis_proto::v1::{Attachment, Server};

use crate::failure::Failure;
use crate::tui::command;

/// After a URI, these belong to the sentence.
const PUNCTUATION: [char; 7] = ['.', ',', ';', ':', '?', '!', ')'];

pub fn format(server: &str, uri: &str) -> String {
    let needs_quotes = uri.contains(char::is_whitespace) || uri.ends_with(PUNCTUATION);
    if needs_quotes { format!("@{server}:\"{uri}\"") } else { format!("@{server}:{uri}") }
}

/// Only a known server's name starts a mention, so that addresses and handles stay text.
pub fn find(prompt: &str, servers: &[Server]) -> Vec<Attachment> {
    let mut found = Vec::new();
    for (at, _) in prompt.match_indices('@') {
        if prompt[..at].ends_with(|c: char| !c.is_whitespace() && c != '(') {
            continue;
        }
        let named = servers.iter().filter_map(|server| {
            Some((&server.name, prompt[at + 1..].strip_prefix(&server.name)?.strip_prefix(':')?))
        });
        let Some((server, rest)) = named.max_by_key(|(name, _)| name.len()) else { continue };
        let uri = match rest.strip_prefix('"').and_then(|rest| rest.split_once('"')) {
            Some((uri, _)) => uri,
            None => rest
                .split(char::is_whitespace)
                .next()
                .unwrap_or_default()
                .trim_end_matches(PUNCTUATION),
        };
        let attachment = Attachment { server: server.clone(), uri: uri.to_owned() };
        if !uri.is_empty() && !found.contains(&attachment) {
            found.push(attachment);
        }
    }
    found
}

/// A warning about the first word that looks like a mention and names no server.
pub fn unknown_server(prompt: &str, servers: &[Server]) -> Option<Failure> {
    let words = prompt.split_whitespace().map(|word| word.trim_start_matches('('));
    let mut mentions =
        words.filter_map(|word| Some((word, word.strip_prefix('@')?.split_once(':')?)));
    let (_, (name, _)) = mentions.find(|(word, (name, uri))| {
        !name.is_empty()
            && !uri.trim_end_matches(PUNCTUATION).is_empty()
            && find(word, servers).is_empty()
    })?;
    let hint = match command::closest(name, servers.iter().map(|server| &*server.name)) {
        Some(server) => format!("did you mean @{server}?"),
        None => "type @ to list the resources".to_owned(),
    };
    Some(Failure::usage(format!("there is no server `{name}`, so nothing was attached")).hint(hint))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_formatted_mention_is_found_again() {
        let servers = ["my docs", "kit", "kit:db"]
            .map(|name| Server { name: name.into(), ..Server::default() });
        for (server, uri) in
            [("my docs", "file:///a b"), ("kit:db", "x://y."), ("kit", "a://b?c=1")]
        {
            let prompt =
                format!("ask @ann or me@kit:x about ({}), @kit: please", format(server, uri));
            assert_eq!(
                find(&prompt, &servers),
                [Attachment { server: server.into(), uri: uri.into() }]
            );
        }
    }
}
