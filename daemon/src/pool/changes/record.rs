//! What one server's tools were when they were accepted, and what they were when last seen.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use serde::{Deserialize, Serialize};

use super::definition::Definition;
use crate::digest::Hasher;
use crate::json::JsonRef;
use crate::secret::Redactor;

pub const VERSION: u32 = 1;
const MAX_VARIANTS: usize = 64;
const MAX_ANNOUNCED: usize = 256;

/// The digest of each definition, by name.
type Snapshot = BTreeMap<String, String>;

/// One server may rightly offer different tools to different hosts, logins and workspaces. Each
/// such combination is a variant, and is compared only with itself.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Variant {
    id: String,
    accepted: Snapshot,
    latest: Snapshot,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Record {
    pub version: u32,
    /// Oldest first.
    variants: Vec<Variant>,
    /// The text of each definition, by digest.
    texts: BTreeMap<String, String>,
    /// The digests of the differences that the user has been told of, oldest first.
    announced: Vec<String>,
}

/// A definition that differs from the accepted one. Both sides are digests.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Difference {
    pub name: String,
    pub before: Option<String>,
    pub after: Option<String>,
}

/// Whether a file is in the format of a later release, which must find it as it was.
pub fn is_newer(file: &[u8]) -> bool {
    let version =
        JsonRef::parse(file).ok().and_then(|file| file.get("version")?.as_str().parse().ok());
    version.is_some_and(|version: u32| version > VERSION)
}

impl Difference {
    pub fn digest_of<'a>(differences: impl IntoIterator<Item = &'a Self>) -> String {
        let mut digest = Hasher::default();
        for Self { name, before, after } in differences {
            digest
                .add(name)
                .add(before.as_deref().unwrap_or(""))
                .add(after.as_deref().unwrap_or(""));
        }
        hex::encode(&digest.finish()[..16])
    }
}

impl Variant {
    fn differences(&self) -> impl Iterator<Item = Difference> {
        let names: BTreeSet<_> = self.accepted.keys().chain(self.latest.keys()).collect();
        let all = names.into_iter().map(|name| Difference {
            name: name.clone(),
            before: self.accepted.get(name).cloned(),
            after: self.latest.get(name).cloned(),
        });
        all.filter(|difference| difference.before != difference.after)
    }
}

impl Record {
    /// The record of a server that has never been seen, whose first tools are accepted.
    pub fn new() -> Self {
        Self {
            version: VERSION,
            variants: Vec::new(),
            texts: BTreeMap::new(),
            announced: Vec::new(),
        }
    }

    /// Stands in for a record that cannot be parsed. It has accepted nothing.
    pub fn damaged() -> Self {
        let (id, accepted, latest) = Default::default();
        Self { variants: vec![Variant { id, accepted, latest }], ..Self::new() }
    }

    /// A definition that has been accepted in one variant is accepted in all.
    pub fn accepted_digests(&self) -> HashSet<String> {
        self.variants.iter().flat_map(|variant| variant.accepted.values().cloned()).collect()
    }

    pub fn differences(&self) -> BTreeSet<Difference> {
        self.variants.iter().flat_map(Variant::differences).collect()
    }

    pub fn text(&self, digest: &str) -> String {
        self.texts.get(digest).cloned().unwrap_or_default()
    }

    /// What a variant that is new under review is compared with: what was accepted elsewhere.
    fn accepted_elsewhere(&self, latest: &Snapshot) -> Snapshot {
        let accepted = self.variants.iter().flat_map(|variant| variant.accepted.clone());
        accepted.filter(|(name, _)| latest.contains_key(name)).collect()
    }

    /// Records what a variant offers now. Returns the differences that are news to the user.
    pub fn observe(
        &mut self,
        id: &str,
        definitions: &[Definition],
        needs_review: bool,
        redactor: &Redactor,
    ) -> Vec<Difference> {
        let latest: Snapshot =
            definitions.iter().map(|it| (it.name.clone(), it.digest.clone())).collect();
        for Definition { digest, text, .. } in definitions {
            self.texts.entry(digest.clone()).or_insert_with(|| redactor.redact(text).into_owned());
        }
        let accepted_digests = self.accepted_digests();
        let index =
            self.variants.iter().position(|variant| variant.id == id).unwrap_or_else(|| {
                let accepted = match needs_review && !self.variants.is_empty() {
                    true => self.accepted_elsewhere(&latest),
                    false => latest.clone(),
                };
                self.variants.drain(..self.variants.len().saturating_sub(MAX_VARIANTS - 1));
                self.variants.push(Variant {
                    id: id.to_owned(),
                    accepted,
                    latest: Snapshot::new(),
                });
                self.variants.len() - 1
            });
        let variant = &mut self.variants[index];
        let known = latest.iter().filter(|(_, digest)| accepted_digests.contains(*digest));
        variant.accepted.extend(known.map(|(name, digest)| (name.clone(), digest.clone())));
        variant.latest = latest;

        let mut news: Vec<_> = variant.differences().collect();
        let digest = Difference::digest_of(&news);
        if news.is_empty() || self.announced.contains(&digest) {
            news.clear();
        } else {
            self.announced.drain(..self.announced.len().saturating_sub(MAX_ANNOUNCED - 1));
            self.announced.push(digest);
        }
        self.drop_unused_texts();
        news
    }

    /// Accepts what one variant offers, or what all of them do.
    pub fn accept(&mut self, only: Option<&str>) {
        let is_chosen = |variant: &Variant| only.is_none_or(|id| variant.id == id);
        let chosen = self.variants.iter().filter(|variant| is_chosen(variant));
        let accepted: Vec<_> = chosen.flat_map(Variant::differences).collect();
        for variant in &mut self.variants {
            if is_chosen(variant) {
                variant.accepted = variant.latest.clone();
                continue;
            }
            // Another variant that shows the very same change needs no second acceptance.
            for Difference { name, after, .. } in &accepted {
                if let Some(after) =
                    after.as_ref().filter(|it| variant.latest.get(name) == Some(it))
                {
                    variant.accepted.insert(name.clone(), after.clone());
                }
            }
        }
        self.announced.clear();
        self.drop_unused_texts();
    }

    fn drop_unused_texts(&mut self) {
        let snapshots = self.variants.iter().flat_map(|it| [&it.accepted, &it.latest]);
        let used: HashSet<_> = snapshots.flat_map(Snapshot::values).collect();
        self.texts.retain(|digest, _| used.contains(digest));
    }
}
