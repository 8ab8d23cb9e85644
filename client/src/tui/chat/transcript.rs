//! The scrollback. A place in it is an entry and a row of that entry, so drawing and scrolling
//! touch only the entries in view, however many there are.

use std::collections::{HashMap, HashSet, VecDeque};

use clarvis_proto::v1::{ApprovalRequest, ToolCall, ToolResult};
use ratatui::Frame;
use ratatui::layout::Rect;
use ratatui::text::Line;

use super::card::{Card, CardState};
use super::entry::Entry;
use super::fold::Detail;
use crate::tui::widgets::search::{self, Direction};
use crate::tui::widgets::{self, markdown, text, theme};

/// Past this, the oldest entries leave the screen. The daemon still has them.
const MOST_BYTES: usize = 16 << 20;
/// An answer is laid out again as it grows, so a longer one goes on in a new entry.
const ANSWER_BYTES: usize = 2048;

/// An entry's number, counted from the start of the conversation, and one of its rows.
type Place = (usize, usize);

#[derive(Default)]
pub struct Transcript {
    entries: VecDeque<Entry>,
    /// The number of the first entry that is kept.
    first: usize,
    bytes: usize,
    /// The calls without a result, by id.
    running: HashMap<String, usize>,
    detail: Detail,
    /// The entries whose detail is the opposite.
    toggled: HashSet<usize>,
    /// The first row in view. Unset, the view follows the end.
    top: Option<Place>,
    /// The last match of a search.
    found: Option<Place>,
    area: Rect,
    /// The rows of the entries in view.
    laid_out: HashMap<usize, Vec<Line<'static>>>,
}

impl Transcript {
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    fn end(&self) -> usize {
        self.first + self.entries.len()
    }

    pub fn push(&mut self, entry: Entry) {
        if let Entry::Call(card) = &entry {
            self.running.insert(card.call.id.clone(), self.end());
        }
        self.bytes += entry.size();
        self.entries.push_back(entry);
        while self.bytes > MOST_BYTES && self.entries.len() > 1 {
            self.bytes -= self.entries.pop_front().map_or(0, |entry| entry.size());
            self.toggled.remove(&self.first);
            self.first += 1;
            self.laid_out.remove(&self.first);
            self.top = self.top.map(|top| top.max((self.first, 0)));
        }
    }

    /// Takes back the prompt of a run that never began.
    pub fn retract(&mut self) {
        self.bytes -= self.entries.pop_back().map_or(0, |entry| entry.size());
        self.laid_out.remove(&self.end());
        self.top = None;
    }

    fn edit<T>(&mut self, number: usize, edit: impl FnOnce(&mut Entry) -> T) -> Option<T> {
        let entry = self.entries.get_mut(number.checked_sub(self.first)?)?;
        self.laid_out.remove(&number);
        self.bytes -= entry.size();
        let outcome = edit(entry);
        self.bytes += entry.size();
        Some(outcome)
    }

    /// Adds a piece of an answer or of reasoning to the last entry, if that is of the same kind.
    pub fn append(&mut self, piece: Entry) {
        let last = self.end().wrapping_sub(1);
        let left_over = match (self.entries.back(), piece) {
            (Some(Entry::Answer(_)), Entry::Answer(piece))
            | (Some(Entry::Reasoning(_)), Entry::Reasoning(piece)) => {
                self.edit(last, |entry| extend(entry, &piece)).flatten()
            }
            (_, Entry::Answer(piece) | Entry::Reasoning(piece)) if piece.trim().is_empty() => None,
            (_, piece) => Some(piece),
        };
        if let Some(entry) = left_over {
            self.push(entry);
        }
    }

    pub fn edit_call(&mut self, id: &str, edit: impl FnOnce(&mut Card)) {
        let Some(&number) = self.running.get(id) else { return };
        let running = self.edit(number, |entry| {
            let Entry::Call(card) = entry else { return false };
            edit(card);
            card.is_unfinished()
        });
        if running != Some(true) {
            self.running.remove(id);
        }
    }

    pub fn abandon_calls(&mut self) {
        for id in self.running.keys().cloned().collect::<Vec<_>>() {
            self.edit_call(&id, |card| card.state = CardState::Abandoned);
        }
    }

    fn card(&self, number: usize) -> Option<&Card> {
        let Entry::Call(card) = self.entries.get(number.checked_sub(self.first)?)? else {
            return None;
        };
        Some(card)
    }

    /// Marks the calls that these requests are about, and no others, as waiting for approval.
    pub fn mark_awaiting<'a>(&mut self, requests: impl Iterator<Item = &'a ApprovalRequest>) {
        let mut others: Vec<_> = self.running.values().copied().collect();
        // Among calls that are alike, the earliest is asked about, and so approved, first.
        others.sort_unstable();
        let mut awaiting = Vec::new();
        for request in requests {
            let latest = |same_arguments: bool| {
                others.iter().rposition(|number| {
                    self.card(*number).is_some_and(|Card { call, .. }| {
                        call.tool == request.tool
                            && (!same_arguments || call.arguments_json == request.arguments_json)
                    })
                })
            };
            // A hook may have rewritten the arguments.
            awaiting.extend(latest(true).or_else(|| latest(false)).map(|at| others.remove(at)));
        }
        for (numbers, is_awaiting) in [(awaiting, true), (others, false)] {
            for number in numbers {
                self.edit(number, |entry| {
                    if let Entry::Call(card) = entry {
                        card.set_awaiting(is_awaiting);
                    }
                });
            }
        }
    }

    /// The calls that have a result, the latest first.
    pub fn results(&self) -> impl Iterator<Item = (&ToolCall, &ToolResult)> {
        (self.first..self.end()).rev().filter_map(|number| match self.card(number)? {
            Card { call, state: CardState::Done(result) } => Some((call, result)),
            _ => None,
        })
    }

    pub fn find_latest(&mut self, words: &str) -> bool {
        self.found = None;
        self.find_next(words, Direction::Up)
    }

    /// Scrolls to the next match, and expands its entry if the match was folded away.
    pub fn find_next(&mut self, words: &str, direction: Direction) -> bool {
        let wanted = words.to_lowercase();
        let from = self.found.unwrap_or((self.end(), 0));
        let numbers: Vec<_> = match direction {
            Direction::Up => (self.first..self.end().min(from.0 + 1)).rev().collect(),
            Direction::Down => (from.0.max(self.first)..self.end()).collect(),
        };
        for number in numbers {
            if wanted.is_empty() || !self.entries[number - self.first].contains(&wanted) {
                continue;
            }
            let mut rows = search::matching_rows(self.lay_out(number), &wanted);
            let is_folded = (self.detail == Detail::Folded) != self.toggled.contains(&number);
            if is_folded {
                let expanded =
                    self.entries[number - self.first].rows(self.width(), Detail::Expanded);
                if search::matching_rows(&expanded, &wanted).len() > rows.len() {
                    self.toggle(number);
                    rows = search::matching_rows(self.lay_out(number), &wanted);
                }
            }
            // The match may be in markup, or be broken by a card's border.
            rows.extend(rows.is_empty().then_some(0));
            let mut places = rows.into_iter().map(|row| (number, row));
            let next = match direction {
                Direction::Up => places.rfind(|place| *place < from),
                Direction::Down => places.find(|place| *place > from),
            };
            if let Some(place) = next {
                self.found = Some(place);
                self.top = Some(self.back(place, usize::from(self.area.height / 2)));
                return true;
            }
        }
        false
    }

    fn toggle(&mut self, number: usize) {
        self.laid_out.remove(&number);
        if !self.toggled.insert(number) {
            self.toggled.remove(&number);
        }
    }

    fn width(&self) -> usize {
        usize::from(self.area.width).max(8)
    }

    pub fn last_answer(&self) -> Option<String> {
        let texts = self.entries.iter().rev().map(|entry| match entry {
            Entry::Answer(text) => Some(text.as_str()),
            _ => None,
        });
        let parts: Vec<_> = texts.skip_while(Option::is_none).map_while(|text| text).collect();
        (!parts.is_empty()).then(|| parts.into_iter().rev().collect())
    }

    /// An entry's rows, with the blank one that follows it.
    fn lay_out(&mut self, number: usize) -> &[Line<'static>] {
        let width = self.width();
        self.laid_out.entry(number).or_insert_with(|| {
            let detail =
                if self.toggled.contains(&number) { self.detail.toggled() } else { self.detail };
            let mut rows = self.entries[number - self.first].rows(width, detail);
            if number == self.first && number > 0 {
                let note = "Earlier messages are in `clarvis conversations show`.";
                rows.insert(0, text::fit(&Line::styled(note, theme::DIM), width));
            }
            rows.push(Line::default());
            rows
        })
    }

    fn back(&mut self, (mut number, mut row): Place, mut rows: usize) -> Place {
        while rows > row && number > self.first {
            rows -= row;
            number -= 1;
            row = self.lay_out(number).len();
        }
        (number, row.saturating_sub(rows))
    }

    fn forward(&mut self, (mut number, row): Place, rows: usize) -> Place {
        let mut row = row + rows;
        while number < self.end() && row >= self.lay_out(number).len() {
            row -= self.lay_out(number).len();
            number += 1;
        }
        (number, row)
    }

    /// Keeps the view within the entries, and returns its first row.
    fn settle_view(&mut self) -> Place {
        let height = self.area.height.into();
        // An entry may have shrunk since. Once the end is in view, the view follows it again.
        let kept = self.top.filter(|(number, _)| *number < self.end());
        let kept = kept.map(|(number, row)| (number, row.min(self.lay_out(number).len() - 1)));
        self.top = kept.filter(|top| self.forward(*top, height).0 < self.end());
        self.top.unwrap_or_else(|| self.back((self.end(), 0), height))
    }

    pub fn is_scrolled(&self) -> bool {
        self.top.is_some()
    }

    pub fn scroll(&mut self, rows: isize) {
        let (top, distance) = (self.settle_view(), rows.unsigned_abs());
        self.top =
            Some(if rows < 0 { self.back(top, distance) } else { self.forward(top, distance) });
        self.settle_view();
    }

    pub fn page(&mut self, pages: isize) {
        self.scroll(pages * (self.area.height as isize - 2).max(1));
    }

    pub fn rewind(&mut self) {
        self.top = Some((self.first, 0));
        self.settle_view();
    }

    pub fn follow(&mut self) {
        self.top = None;
    }

    pub fn toggle_all(&mut self) {
        self.detail = self.detail.toggled();
        self.toggled.clear();
        self.laid_out.clear();
    }

    /// Expands or folds the entry at this row of the screen.
    pub fn click(&mut self, screen_row: u16) {
        let Some(row) = screen_row.checked_sub(self.area.y).filter(|row| *row < self.area.height)
        else {
            return;
        };
        let top = self.settle_view();
        let (number, _) = self.forward(top, row.into());
        if self.edit(number, |entry| !matches!(entry, Entry::Answer(_))) == Some(true) {
            self.toggle(number);
            self.top = Some(top.min((number, 0)));
        }
    }

    pub fn draw(&mut self, frame: &mut Frame<'_>, area: Rect) {
        if area.width != self.area.width {
            self.laid_out.clear();
        }
        self.area = area;
        // These show a clock.
        for number in self.running.values() {
            self.laid_out.remove(number);
        }
        let top = self.settle_view();
        let (last, _) = self.forward(top, area.height.into());
        let in_view = top.0..=last;
        self.laid_out.retain(|number, _| in_view.contains(number));
        let mut entries = in_view.filter_map(|number| self.laid_out.get(&number));
        let first = entries.next().into_iter().flat_map(|rows| &rows[top.1..]);
        widgets::put(frame, area, first.chain(entries.flatten()));
    }
}

/// Returns the end of an answer that has grown long, as an entry of its own.
fn extend(entry: &mut Entry, piece: &str) -> Option<Entry> {
    let (Entry::Answer(text) | Entry::Reasoning(text)) = entry else { return None };
    text.push_str(piece);
    let Entry::Answer(text) = entry else { return None };
    let grew_a_step = text.len() / ANSWER_BYTES > (text.len() - piece.len()) / ANSWER_BYTES;
    let at = grew_a_step.then(|| markdown::last_paragraph(text)).flatten()?;
    Some(Entry::Answer(text.split_off(at)))
}

#[cfg(test)]
mod tests {
    use ratatui::backend::TestBackend;

    use super::*;

    fn first_row(transcript: &mut Transcript) -> String {
        let mut terminal = ratatui::Terminal::new(TestBackend::new(60, 10)).unwrap();
        let frame = terminal.draw(|frame| transcript.draw(frame, frame.area())).unwrap();
        (0..60).map(|x| frame.buffer[(x, 0)].symbol()).collect::<String>().trim().to_owned()
    }

    #[test]
    fn only_what_is_in_view_is_laid_out_and_a_scrolled_view_stays() {
        let mut transcript = Transcript::default();
        (0..10_000).for_each(|n| transcript.push(Entry::Answer(n.to_string())));
        assert_eq!(first_row(&mut transcript), "9995");
        transcript.scroll(-20);
        transcript.push(Entry::Answer("new".into()));
        assert_eq!(first_row(&mut transcript), "9985");
        transcript.rewind();
        assert_eq!(first_row(&mut transcript), "0");
        assert!(transcript.laid_out.len() <= 6);
    }

    #[test]
    fn the_oldest_entries_make_room() {
        let mut transcript = Transcript::default();
        (0..20_000).for_each(|_| transcript.push(Entry::Note("x".repeat(1000))));
        assert!(transcript.bytes <= MOST_BYTES);
        first_row(&mut transcript);
        transcript.rewind();
        assert!(first_row(&mut transcript).starts_with("Earlier messages"));
    }

    #[test]
    fn a_long_answer_is_split_and_stays_whole() {
        let (mut transcript, piece) = (Transcript::default(), "Some words.\n\n");
        (0..1000).for_each(|_| transcript.append(Entry::Answer(piece.into())));
        assert!(transcript.entries.len() > 3);
        assert_eq!(transcript.last_answer().unwrap(), piece.repeat(1000));
    }
}
