//! Properties of references, `envFile`s and masks.

use std::path::Path;

use super::{Template, credentials, dotenv};

/// An escaped text expands to itself, a value is never expanded again, and nothing panics.
pub fn expansion(text: &str) {
    let escaped = text.replace("${", "$${");
    let template = Template::parse(&escaped).expect("an escaped text");
    assert_eq!(template.expand(&mut |_| None).as_deref(), Ok(text));

    if let Ok(template) = Template::parse(text) {
        let references = template.references();
        let expanded = template.expand(&mut |reference| {
            assert!(references.contains(&reference));
            Some("${INNER}".to_owned())
        });
        assert!(expanded.is_ok());
        assert!(template.expand(&mut |_| None).is_ok() || !references.is_empty());
    }
    for name in ["", "TOKEN", "Authorization", "url"] {
        assert_eq!(credentials::replace_literals(name, text, str::to_owned), text);
        drop(credentials::mask(name, text));
    }
    drop(dotenv::parse(Path::new(".env"), text));
}
