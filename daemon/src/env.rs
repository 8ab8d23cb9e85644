//! A caller's environment variables.

use std::collections::HashMap;

/// The variables of one session. It has no printable form, since it holds the caller's tokens.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Env(HashMap<String, String>);

impl Env {
    pub fn new(variables: HashMap<String, String>) -> Self {
        Self(variables)
    }

    /// Names ignore case on Windows, as they do for the OS.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str).or_else(|| {
            let mut variables = cfg!(windows).then(|| self.iter())?;
            variables.find(|(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, value)| value)
        })
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(name, value)| (name.as_str(), value.as_str()))
    }
}
