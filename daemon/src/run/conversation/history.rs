//! What the records so far add up to: the part of a conversation that a model is still sent.

use super::record::{Content, Prompt, Record, Reply, Thought, ToolResult, Trim};

/// How many tools that searches found stay loaded.
const MAX_LOADED: usize = 64;

const TRIMMED_MARKER: &str = "[This result was removed to fit the context window.]";

pub enum Turn {
    Prompt(Prompt),
    /// With one slot for each call's result, which stays empty if the run was interrupted.
    Reply(Reply, Vec<Option<ToolResult>>),
}

/// What a conversation goes on with, unless a run names something else.
#[derive(Default)]
pub struct ModelChoice {
    pub model: String,
    pub agent: String,
    answered: bool,
}

impl ModelChoice {
    /// A model replaces one that has answered only by answering, so a mistyped one does not stick.
    pub fn follow(&mut self, record: &Record) {
        match record {
            Record::Run { model, agent } => {
                self.agent.clone_from(agent);
                if !self.answered {
                    self.model.clone_from(model);
                }
            }
            Record::Reply(reply) if !reply.model.is_empty() => {
                self.model.clone_from(&reply.model);
                self.answered = true;
            }
            _ => {}
        }
    }
}

#[derive(Default)]
pub struct History {
    pub turns: Vec<Turn>,
    pub choice: ModelChoice,
    pub runs: u32,
    pub calls: u64,
    pub loaded: Vec<String>,
    pub has_cut_results: bool,
    /// The first turn of the latest run.
    run_start: usize,
}

impl Turn {
    fn results(&self) -> impl Iterator<Item = &ToolResult> {
        let results = if let Self::Reply(_, results) = self { &results[..] } else { &[] };
        results.iter().flatten()
    }

    fn size(&self) -> usize {
        let own = match self {
            Self::Prompt(Prompt { content, attachments }) => {
                content.size() + attachments.iter().map(|(_, body)| body.size()).sum::<usize>()
            }
            Self::Reply(reply, _) => {
                let thoughts = reply.thoughts.iter().map(|thought| match thought {
                    Thought::Signature(text) | Thought::Reasoning(text) => text.len(),
                    Thought::Block(block) => {
                        block["data"].as_str().or(block["text"].as_str()).map_or(0, str::len)
                    }
                });
                let calls = reply.calls.iter().map(|call| call.arguments.as_bytes().len());
                reply.text.len() + thoughts.chain(calls).sum::<usize>()
            }
        };
        // Roles, ids and names.
        64 + own + self.results().map(|result| result.content.size()).sum::<usize>()
    }
}

/// Each result in `turns` that is worth trimming, with the bytes that it would free.
fn trimmable(turns: &[Turn]) -> impl Iterator<Item = (u64, usize)> {
    let results = turns.iter().flat_map(Turn::results);
    results.filter_map(|result| {
        let freed = result.content.size().saturating_sub(TRIMMED_MARKER.len());
        (freed > 0).then_some((result.number, freed))
    })
}

/// The first key by which the sizes add up to `wanted`, or else the last.
fn reaching<K>(sizes: impl Iterator<Item = (K, usize)>, wanted: usize) -> Option<K> {
    let (mut sum, mut reached) = (0, None);
    for (key, size) in sizes {
        (sum, reached) = (sum + size, Some(key));
        if sum >= wanted {
            break;
        }
    }
    reached
}

impl History {
    pub fn apply(&mut self, record: Record) {
        self.choice.follow(&record);
        match record {
            Record::Run { .. } => (self.run_start, self.runs) = (self.turns.len(), self.runs + 1),
            Record::Prompt(prompt) => self.turns.push(Turn::Prompt(prompt)),
            Record::Reply(reply) => {
                self.calls += reply.calls.len() as u64;
                let results = vec![None; reply.calls.len()];
                self.turns.push(Turn::Reply(reply, results));
            }
            Record::Result(result) => {
                self.has_cut_results |= result.cut;
                if let Some(Turn::Reply(reply, results)) = self.turns.last_mut()
                    && let Some(index) = reply.calls.iter().position(|c| c.number == result.number)
                {
                    results[index] = Some(result);
                }
            }
            Record::Loaded(found) => {
                let known = self.loaded.clone();
                self.loaded.extend(found.into_iter().filter(|id| !known.contains(id)));
                self.loaded.drain(..self.loaded.len().saturating_sub(MAX_LOADED));
            }
            Record::Trim(trim) => self.trim(trim),
            Record::Rejected {} => self.turns.truncate(self.run_start),
        }
    }

    fn trim(&mut self, trim: Trim) {
        match trim {
            Trim::Results(last) => {
                for turn in &mut self.turns {
                    let Turn::Reply(_, results) = turn else { continue };
                    for result in results.iter_mut().flatten() {
                        if result.number <= last && result.content.size() > TRIMMED_MARKER.len() {
                            result.content = Content::text(TRIMMED_MARKER);
                        }
                    }
                }
            }
            Trim::Turns(from, to) if from <= to && to <= self.turns.len() => {
                self.turns.drain(from..to);
                self.run_start -= to.min(self.run_start).saturating_sub(from);
            }
            Trim::Turns(..) => {}
        }
    }

    pub fn has_images(&self) -> bool {
        let has = |content: &Content| !content.images.is_empty();
        self.turns.iter().any(|turn| match turn {
            Turn::Prompt(Prompt { content, attachments }) => {
                has(content) || attachments.iter().any(|(_, body)| has(body))
            }
            Turn::Reply(..) => turn.results().any(|result| has(&result.content)),
        })
    }

    /// About how many bytes a request for this would have.
    pub fn size(&self) -> usize {
        self.turns.iter().map(Turn::size).sum()
    }

    /// What to give up next, and how to say so. Each step aims at a third of the context, so that
    /// few requests are refused and the provider's cache then lasts a while. The run's own prompt
    /// always stays.
    pub fn plan_trim(&self) -> Option<(Trim, &'static str)> {
        let total = self.size();
        let wanted = total / 3;
        let (old, latest) = self.turns.split_at(self.turns.len().checked_sub(1)?);
        let old_results = || {
            let last = reaching(trimmable(old), wanted)?;
            Some((Trim::Results(last), "its oldest tool results"))
        };
        let latest_results = |least: usize| {
            let freed: usize = trimmable(latest).map(|(_, freed)| freed).sum();
            (freed > least).then_some((Trim::Results(self.calls), "the latest tool results"))
        };
        let ends = |from: usize, to: usize| (from..to).map(|at| (at + 1, self.turns[at].size()));
        let is_prompt = |at: &usize| matches!(self.turns[*at], Turn::Prompt(_));
        let earlier_runs = || {
            let end = reaching(ends(0, self.run_start), wanted)?;
            let end = (end..self.run_start).find(is_prompt).unwrap_or(self.run_start);
            Some((Trim::Turns(0, end), "its oldest messages"))
        };
        let earlier_steps = || {
            let from = (0..self.turns.len()).rfind(is_prompt)? + 1;
            let end = reaching(ends(from, old.len()), wanted)?;
            Some((Trim::Turns(from, end), "the oldest steps of this run"))
        };
        // Results that fill most of the context would not fit even with everything else gone.
        old_results()
            .or_else(|| latest_results(total * 2 / 3))
            .or_else(earlier_runs)
            .or_else(earlier_steps)
            .or_else(|| latest_results(0))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::super::record::ToolCall;
    use super::*;
    use crate::json::Json;

    /// One run for each list, with one call for each size in it.
    fn history(runs: &[Vec<usize>]) -> History {
        let mut history = History::default();
        for (index, sizes) in runs.iter().enumerate() {
            history.apply(Record::Run { model: String::new(), agent: String::new() });
            let content = Content::text(index.to_string());
            history.apply(Record::Prompt(Prompt { content, ..Prompt::default() }));
            for &size in sizes {
                let number = history.calls + 1;
                let call = ToolCall {
                    number,
                    provider_id: String::new(),
                    name: String::new(),
                    target: None,
                    arguments: Json::EMPTY_OBJECT,
                    signatures: None,
                };
                history.apply(Record::Reply(Reply { calls: vec![call], ..Reply::default() }));
                let content = Content::text("x".repeat(size));
                let result = ToolResult { content, ..ToolResult::new(number) };
                history.apply(Record::Result(result));
            }
        }
        history
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn trimming_always_frees_room_and_keeps_the_prompt(
            runs in prop::collection::vec(prop::collection::vec(0..4000usize, 0..6), 1..6),
        ) {
            let mut history = history(&runs);
            while let Some((trim, _)) = history.plan_trim() {
                let before = history.size();
                history.apply(Record::Trim(trim));
                prop_assert!(history.size() < before);
                prop_assert!(matches!(history.turns[0], Turn::Prompt(_)));
            }
            let last = (runs.len() - 1).to_string();
            prop_assert!(matches!(&history.turns[0], Turn::Prompt(p) if p.content.text == last));
            prop_assert!(history.turns.len() <= 2);
        }
    }

    #[test]
    fn old_results_go_before_anything_else() {
        let history = history(&[vec![1000, 1000], vec![1000, 1000]]);
        assert_eq!(history.plan_trim().unwrap().0, Trim::Results(2));
    }
}
