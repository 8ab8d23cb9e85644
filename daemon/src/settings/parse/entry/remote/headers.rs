//! An object of HTTP headers in an entry.

use std::collections::HashSet;

use http::HeaderName;
use indexmap::IndexMap;

use crate::error::Result;
use crate::settings::parse::document::Member;

/// Each name must be a valid header name that is given once. `check` adds rules for the values.
pub fn parse(
    member: &Member,
    check: impl Fn(&Member) -> Result<()>,
) -> Result<IndexMap<String, String>> {
    let mut seen = HashSet::new();
    for header in member.pairs()? {
        // The name is not quoted: it is often a whole `Authorization: Bearer ...` line.
        let name = HeaderName::try_from(&header.name).map_err(|_| {
            let error =
                header.at.error(format!("a name in `{}` is not a header name", member.name));
            error.hint(r#"write "Name": "value", with no colon or space in the name"#)
        })?;
        if !seen.insert(name) {
            return Err(header.repeats(&header.name));
        }
    }
    member.map(check)
}
