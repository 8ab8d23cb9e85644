//! Which variables and values are credentials.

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
fn names_credential(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    let last = name.rsplit(['_', '-', '.']).next().unwrap_or_default();
    let endings = ["token", "secret", "password", "passwd", "passphrase", "apikey", "accesskey"];
    let words =
        ["key", "pat", "pass", "pwd", "auth", "authorization", "credentials", "cookie", "sig"];
    endings.iter().any(|ending| last.ends_with(ending)) || words.contains(&last)
}

/// The parts of `text` that look like credentials written out, in order. `name` is the variable,
/// header or flag that `text` is the value of, and may be empty. This is a guess.
pub fn literals<'a>(name: &str, text: &'a str) -> Vec<&'a str> {
    if names_credential(name) {
        let value = text.trim();
        let scheme = value.split_once(' ').filter(|(scheme, _)| is_scheme(scheme));
        let found = credential(scheme.map_or(value, |(_, token)| token.trim_start()));
        if found.is_some() {
            return found.into_iter().collect();
        }
    }
    let mut found = Vec::new();
    let mut announced = false;
    for word in text.split_whitespace().map(|word| word.trim_matches(['"', '\'', ',', '{'])) {
        match announced && !is_scheme(word) {
            // A quote ends a string of JSON, as in `{"Authorization": "Bearer x"}`.
            true => found.extend(word.split('"').next().and_then(credential)),
            false => in_word(word, &mut found),
        }
        let label = word.strip_suffix(':').or(word.strip_prefix('-')).map(|w| w.trim_matches('"'));
        announced = label.is_some_and(names_credential) && !word.contains('=')
            || announced && is_scheme(word)
            || word.to_ascii_lowercase().ends_with("bearer");
    }
    found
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
                found.extend(credential(value.trim_matches('"')));
            }
            _ => found.extend(piece.split(['=', '/', ':']).filter(|part| is_token(part))),
        }
    }
}

/// The literal in the value of something that carries a credential, if there is one.
fn credential(value: &str) -> Option<&str> {
    let value = match value.strip_prefix("${") {
        Some(reference) => reference.strip_suffix('}')?.split_once(":-")?.1,
        None => value,
    };
    let is_path =
        ["/", "./", "~/"].iter().any(|start| value.starts_with(start)) && value.contains('.');
    let is_setting = ["true", "false", "none", "oauth"].contains(&value) || value.starts_with("--");
    let is_other = is_path || is_setting || is_scheme(value) || value.contains("${");
    (value.len() >= 4 && !is_other).then_some(value)
}

fn is_token(word: &str) -> bool {
    word.len() >= 20
        && TOKEN_PREFIXES.iter().any(|prefix| word.starts_with(prefix))
        && word.chars().all(|c| c.is_ascii_alphanumeric() || "_-.".contains(c))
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
