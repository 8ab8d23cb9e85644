//! Which variables and values are credentials.

use std::sync::LazyLock;

use regex::Regex;

/// The variables that model providers' keys are usually kept in.
pub const PROVIDER_KEYS: &[&str] = &[
    "ANTHROPIC_API_KEY",
    "ANTHROPIC_AUTH_TOKEN",
    "AZURE_OPENAI_API_KEY",
    "CLAUDE_CODE_OAUTH_TOKEN",
    "CODEX_API_KEY",
    "COHERE_API_KEY",
    "DEEPSEEK_API_KEY",
    "FIREWORKS_API_KEY",
    "GEMINI_API_KEY",
    "GOOGLE_API_KEY",
    "GROQ_API_KEY",
    "HF_TOKEN",
    "HUGGING_FACE_HUB_TOKEN",
    "MISTRAL_API_KEY",
    "OLLAMA_API_KEY",
    "OPENAI_ADMIN_KEY",
    "OPENAI_API_KEY",
    "OPENROUTER_API_KEY",
    "TOGETHER_API_KEY",
    "XAI_API_KEY",
];

/// With [`PROVIDER_KEYS`], what a project's remote entry may not refer to. A `*` ends a prefix.
const PROTECTED: &[&str] = &[
    // Clouds
    "ARM_ACCESS_KEY",
    "ARM_CLIENT_SECRET",
    "AWS_ACCESS_KEY_ID",
    "AWS_BEARER_TOKEN_BEDROCK",
    "AWS_CONTAINER_AUTHORIZATION_TOKEN",
    "AWS_SECRET_ACCESS_KEY",
    "AWS_SECURITY_TOKEN",
    "AWS_SESSION_TOKEN",
    "AZURE_CLIENT_CERTIFICATE_PASSWORD",
    "AZURE_CLIENT_SECRET",
    "AZURE_PASSWORD",
    "AZURE_STORAGE_CONNECTION_STRING",
    "AZURE_STORAGE_KEY",
    "CLOUDFLARE_API_KEY",
    "CLOUDFLARE_API_TOKEN",
    "CLOUDSDK_AUTH_*",
    "DIGITALOCEAN_ACCESS_TOKEN",
    "GOOGLE_APPLICATION_CREDENTIALS",
    "GOOGLE_CREDENTIALS",
    "GOOGLE_OAUTH_ACCESS_TOKEN",
    // Package registries
    "CARGO_REGISTRIES_*",
    "CARGO_REGISTRY_TOKEN",
    "DOCKER_AUTH_CONFIG",
    "DOCKER_PASSWORD",
    "GEM_HOST_API_KEY",
    "NODE_AUTH_TOKEN",
    "NPM_CONFIG_*",
    "NPM_TOKEN",
    "NUGET_API_KEY",
    "PIP_EXTRA_INDEX_URL",
    "PIP_INDEX_URL",
    "POETRY_PYPI_TOKEN_*",
    "PYPI_TOKEN",
    "TWINE_PASSWORD",
    "UV_INDEX_*",
    "UV_PUBLISH_*",
    "YARN_NPM_AUTH_*",
    // A proxy URL may hold the user's password.
    "ALL_PROXY",
    "HTTPS_PROXY",
    "HTTP_PROXY",
];

/// Whether a variable or secret of this name is one of the user's own credentials.
pub fn is_protected(name: &str) -> bool {
    is_among(name, PROVIDER_KEYS) || is_among(name, PROTECTED)
}

/// Whether `name`, in any case, is in a list of upper-case names in which `*` ends a prefix.
pub fn is_among(name: &str, list: &[&str]) -> bool {
    let name = name.to_ascii_uppercase().replace('-', "_");
    list.iter().any(|known| match known.strip_suffix('*') {
        Some(prefix) => name.starts_with(prefix),
        None => name == *known,
    })
}

/// How the tokens of well-known services begin.
const TOKEN_PREFIXES: &[&str] = &[
    "AIza",
    "AKIA",
    "eyJ",
    "gho_",
    "ghp_",
    "ghs_",
    "ghu_",
    "github_pat_",
    "glpat-",
    "hf_",
    "npm_",
    "ntn_",
    "pypi-",
    "rk_live_",
    "sk-",
    "sk_live_",
    "sk_test_",
    "xoxb-",
    "xoxp-",
];
const SCHEMES: [&str; 3] = ["bearer", "basic", "token"];

/// Whether a variable, header, flag or query parameter of this name carries a credential.
pub fn names_credential(name: &str) -> bool {
    let lowercase = name.to_ascii_lowercase();
    let last = lowercase.rsplit(['_', '-', '.']).next().unwrap_or_default();
    let endings = ["token", "secret", "password", "passwd", "passphrase", "apikey", "accesskey"];
    let words =
        ["key", "pat", "pass", "pwd", "auth", "authorization", "credentials", "cookie", "sig"];
    endings.iter().any(|ending| last.ends_with(ending)) || words.contains(&last)
}

/// The parts of `text` that look like credentials written out, in order. `name` is the variable,
/// header or flag that `text` is the value of, and may be empty. This is a guess.
pub fn literals<'a>(name: &str, text: &'a str) -> Vec<&'a str> {
    if names_credential(name)
        && let Some(found) = credential(without_scheme(text))
    {
        return vec![found];
    }
    // As in curl's `--user NAME:PASSWORD`. Docker's `--user 1000:1000` and `node:node` are not.
    if let ("-u" | "--user", Some((user, password))) = (name, text.split_once(':'))
        && password.len() >= 8
        && password != user
        && !password.contains(['/', '$'])
    {
        return vec![password];
    }
    let mut found = Vec::new();
    in_words(text, &mut found);
    in_json(text, &mut found);
    // The two searches may find the same text, or one a part of the other.
    let span = |part: &str| part.as_ptr().addr()..part.as_ptr().addr() + part.len();
    found.sort_by_key(|part| (span(part).start, usize::MAX - part.len()));
    found.dedup_by(|later, earlier| span(later).start < span(earlier).end);
    found
}

/// Finds the values of JSON members whose names carry credentials. The JSON may be the content of
/// another JSON string, with a backslash before each quote.
fn in_json<'a>(text: &'a str, found: &mut Vec<&'a str>) {
    static MEMBER: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"["']([A-Za-z0-9_.-]+)\\*["'][ \t]*:[ \t]*\\*["']([^"'\\]+)"#)
            .expect("a valid pattern")
    });
    for (_, [name, value]) in MEMBER.captures_iter(text).map(|member| member.extract()) {
        match names_credential(name) {
            true => found.extend(credential(without_scheme(value))),
            false => found.extend(Some(value).filter(|value| is_token(value))),
        }
    }
}

fn in_words<'a>(text: &'a str, found: &mut Vec<&'a str>) {
    let mut announced = false;
    for word in text.split_whitespace().map(|word| word.trim_matches(['"', '\'', ',', '{'])) {
        match announced && !is_scheme(word) {
            true => found.extend(unquoted(word).and_then(credential)),
            false => in_word(word, found),
        }
        let label = word.strip_suffix(':').or(word.strip_prefix('-')).map(|w| w.trim_matches('"'));
        announced = label.is_some_and(names_credential) && !word.contains('=')
            || announced && is_scheme(word)
            || word.to_ascii_lowercase().ends_with("bearer");
    }
}

/// `word` up to the quote that ends a string of JSON, as in `{"Authorization": "Bearer x"}`.
fn unquoted(word: &str) -> Option<&str> {
    let word = word.trim_start_matches("\\\"").trim_start_matches('"');
    word.split("\\\"").next()?.split('"').next()
}

fn without_scheme(value: &str) -> &str {
    let scheme = value.trim().split_once(' ').filter(|(scheme, _)| is_scheme(scheme));
    scheme.map_or(value, |(_, token)| token).trim()
}

fn is_scheme(word: &str) -> bool {
    SCHEMES.iter().any(|scheme| word.eq_ignore_ascii_case(scheme))
}

fn in_word<'a>(word: &'a str, found: &mut Vec<&'a str>) {
    let mut pieces = word;
    if let Some((_, rest)) = word.split_once("://") {
        let (authority, tail) =
            rest.split_at(rest.find(['/', '?', '#', '\\']).unwrap_or(rest.len()));
        if let Some((user, _)) = authority.rsplit_once('@') {
            let password = user.split_once(':').filter(|(_, password)| !password.is_empty());
            let password = password.map(|(_, password)| password).filter(|_| !user.ends_with('}'));
            found.extend(password.or(Some(user).filter(|user| is_token(user))));
        }
        pieces = tail;
    }
    for piece in pieces.split(['?', '&', ';']) {
        match piece.split_once(['=', ':']) {
            Some((name, value))
                if names_credential(name.trim_matches('"')) && !name.contains('$') =>
            {
                let is_json = name.ends_with('"');
                let value = if is_json { unquoted(value) } else { Some(value.trim_matches('"')) };
                found.extend(value.and_then(credential));
            }
            _ => found.extend(piece.split(['=', '/', ':']).filter(|part| is_token(part))),
        }
    }
}

/// The literal in the value of something that carries a credential, if there is one.
fn credential(value: &str) -> Option<&str> {
    let value = match value.strip_prefix("${") {
        Some(reference) => {
            let (name, default) = reference.strip_suffix('}')?.split_once(":-")?;
            // `${NAME:-$NAME}` leaves an unset variable as it was written.
            Some(default).filter(|default| default.strip_prefix('$') != Some(name))?
        }
        None => value,
    };
    let is_path =
        ["/", "./", "~/"].iter().any(|start| value.starts_with(start)) && value.contains('.');
    let is_setting = ["true", "false", "none", "oauth"].contains(&value) || value.starts_with("--");
    let is_other = is_path || is_setting || is_scheme(value) || value.contains("${");
    (value.len() >= 4 && !is_other).then_some(value)
}

/// Whether a word is a token by its looks alone: it has a well-known prefix, or it is a vendor's
/// short prefix followed by a long run of random letters and digits.
fn is_token(word: &str) -> bool {
    if word.len() < 20 || !word.chars().all(|c| c.is_ascii_alphanumeric() || "_-.".contains(c)) {
        return false;
    }
    let has_vendor_prefix = word.split_once(['_', '-']).is_some_and(|(vendor, rest)| {
        (2..=10).contains(&vendor.len())
            && vendor.chars().all(|c| c.is_ascii_alphanumeric())
            && vendor.starts_with(|c: char| c.is_ascii_alphabetic())
            && !["sha1", "sha256", "sha512"].contains(&vendor)
            && !rest.contains('.')
            && rest.split(['_', '-']).any(looks_random)
    });
    has_vendor_prefix || TOKEN_PREFIXES.iter().any(|prefix| word.starts_with(prefix))
}

fn looks_random(run: &str) -> bool {
    let count = |is: fn(&u8) -> bool| run.bytes().filter(is).count();
    run.len() >= 24 && count(u8::is_ascii_digit) >= 2 && count(u8::is_ascii_alphabetic) >= 2
}

/// `text` with each of its [`literals`] replaced.
pub fn replace_literals(name: &str, text: &str, mut replace: impl FnMut(&str) -> String) -> String {
    let (mut replaced, mut done) = (String::new(), 0);
    for literal in literals(name, text) {
        let start = literal.as_ptr().addr() - text.as_ptr().addr();
        replaced += &text[done..start];
        replaced += &replace(literal);
        done = start + literal.len();
    }
    replaced + &text[done..]
}

/// What stands for a literal credential wherever an entry is shown.
pub const MASK: &str = "****";

pub fn mask(name: &str, text: &str) -> String {
    replace_literals(name, text, |_| MASK.to_owned())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::settings::parse::seeded;

    #[test]
    fn credentials_are_masked() {
        for (name, text, expected) in [
            ("API_KEY", "abc123", "****"),
            ("Authorization", "Bearer abc123", "Bearer ****"),
            ("--token", "abc123", "****"),
            ("--user", "bob:Curl12345", "bob:****"),
            ("DB_PASSWORD", "${PASSWORD:-two words}", "${PASSWORD:-****}"),
            ("", "--api-key=abc123", "--api-key=****"),
            ("--header", "Authorization: Bearer abc123", "Authorization: Bearer ****"),
            ("--header", "Authorization:Bearer abc123", "Authorization:Bearer ****"),
            ("-c", "run --password abc123 --port 1", "run --password **** --port 1"),
            ("", "postgres://me:p@ss@db:5432/x", "postgres://me:****@db:5432/x"),
            ("", "https://h/mcp?team=a&apiKey=abc123", "https://h/mcp?team=a&apiKey=****"),
            ("", "Server=db;Password=abc123;", "Server=db;Password=****;"),
            (
                "HEADERS",
                r#"{"Authorization": "Bearer abc123"}"#,
                r#"{"Authorization": "Bearer ****"}"#,
            ),
            ("X", "ghp_0123456789abcdefghij", "****"),
            ("", "napi_a1B2c3D4a1B2c3D4a1B2c3D4", "****"),
            ("", "https://h/acme-live-a1B2c3D4a1B2c3D4a1B2c3D4/mcp", "https://h/****/mcp"),
            ("", r#"{"a":"b","apiKey":"abc123","c":1}"#, r#"{"a":"b","apiKey":"****","c":1}"#),
            ("", r#"{"apiKey":"abc123","c":1}"#, r#"{"apiKey":"****","c":1}"#),
            ("", r#""{\"apiKey\": \"abc123\"}""#, r#""{\"apiKey\": \"****\"}""#),
            ("", r#""{\"apiKey\":\"abc123\"}""#, r#""{\"apiKey\":\"****\"}""#),
        ] {
            assert_eq!(mask(name, text), expected);
        }
    }

    #[test]
    fn other_values_are_left_alone() {
        for (name, text) in [
            ("Authorization", "Bearer ${TOKEN}"),
            ("API_KEY", "${secret:API_KEY}"),
            ("", "--token=${env:TOKEN}"),
            ("", "https://me:${secret:db}@host/?key=${KEY}"),
            ("", "https://${env:USER}@host"),
            ("MAX_TOKENS", "100000"),
            ("SSH_KEY", "~/.ssh/id"),
            ("--no-auth", "--verbose"),
            ("-y", "@scope/server-token"),
            ("", "mcp-server-with-a-rather-long-name-2024"),
            ("", "image:sha256-0123456789abcdef0123456789abcdef"),
            ("", "550e8400-e29b-41d4-a716-446655440000"),
        ] {
            assert_eq!(mask(name, text), text);
        }
    }

    #[test]
    fn the_manual_lists_every_protected_name() {
        let manual = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/trust.md");
        let manual = std::fs::read_to_string(manual).unwrap();
        for name in PROVIDER_KEYS.iter().chain(PROTECTED) {
            assert!(manual.contains(&format!("`{name}`")), "docs/trust.md lacks {name}");
        }
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn only_literals_are_replaced(text in r#"(--token|key|Bearer|://|[ =:@/?&;"é]|\$\{|\}|:-|abcdef){0,16}"#) {
            prop_assert_eq!(replace_literals("", &text, str::to_owned), text);
        }
    }
}
