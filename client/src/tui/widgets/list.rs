//! A list with columns, a selection and a filter. Only the rows on the screen are laid out.

use crossterm::event::{KeyCode, KeyEvent};
use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::text::{Line, Span};

use super::{Hint, is_control, motion, put, text, theme, typed};

pub trait Item {
    /// The titles of the columns, for a list that shows them.
    const HEADINGS: &[&str] = &[];
    /// How many columns stay in view on a narrow screen, at the cost of the widest among them.
    const KEPT_COLUMNS: usize = 0;

    /// Keeps the selection on an item while the list changes.
    fn id(&self) -> &str;
    fn cells(&self) -> Vec<Span<'_>>;

    /// What the filter reads.
    fn searched_text(&self) -> String {
        self.cells().iter().flat_map(|cell| [&cell.content, "\n"]).collect()
    }
}

pub struct List<T> {
    items: Vec<T>,
    /// Each item's searched text, in lower case.
    words: Vec<Box<str>>,
    widths: Vec<usize>,
    /// The items that pass the filter.
    shown: Vec<usize>,
    filter: String,
    /// The key that opens the filter.
    pub filter_key: char,
    /// The keyboard is elsewhere, so no row is shown as selected.
    pub is_idle: bool,
    typing: bool,
    selected: usize,
    top: usize,
    page: usize,
}

impl<T> Default for List<T> {
    fn default() -> Self {
        let (items, words, widths, shown, filter) = Default::default();
        Self {
            items,
            words,
            widths,
            shown,
            filter,
            filter_key: '/',
            is_idle: false,
            typing: false,
            selected: 0,
            top: 0,
            page: 0,
        }
    }
}

impl<T: Item> List<T> {
    pub fn set(&mut self, items: Vec<T>) {
        let selected = self.selected().map(|item| item.id().to_owned());
        self.widths = T::HEADINGS.iter().map(|heading| heading.len()).collect();
        self.words.clear();
        for item in &items {
            let cells = item.cells();
            self.widths.resize(self.widths.len().max(cells.len()), 0);
            for (width, cell) in self.widths.iter_mut().zip(&cells) {
                *width = cell.width().max(*width);
            }
            self.words.push(item.searched_text().to_lowercase().into());
        }
        self.items = items;
        self.refilter();
        if let Some(id) = selected {
            self.select(&id);
        }
    }

    pub fn select(&mut self, id: &str) {
        self.selected = self.shown.iter().position(|at| self.items[*at].id() == id).unwrap_or(0);
    }

    pub fn selected(&self) -> Option<&T> {
        self.shown.get(self.selected).map(|at| &self.items[*at])
    }

    pub fn is_at_top(&self) -> bool {
        self.selected == 0
    }

    /// Shows these items after those that pass the filter, until the filter changes.
    pub fn show_also(&mut self, ids: &[String]) {
        for id in ids {
            let at = self.items.iter().position(|item| item.id() == id);
            self.shown.extend(at.filter(|at| !self.shown.contains(at)));
        }
    }

    pub fn total(&self) -> usize {
        self.items.len()
    }

    pub fn matches(&self) -> usize {
        self.shown.len()
    }

    pub fn filter(&self) -> &str {
        &self.filter
    }

    pub fn set_filter(&mut self, filter: &str) {
        if self.filter != filter {
            filter.clone_into(&mut self.filter);
            self.refilter();
        }
    }

    /// Keeps the items that hold every word, with those that start with the filter first, and then
    /// those whose name has it.
    fn refilter(&mut self) {
        let filter = self.filter.to_lowercase();
        let finders: Vec<_> = filter.split_whitespace().map(memchr::memmem::Finder::new).collect();
        let passes =
            |at: &usize| finders.iter().all(|word| word.find(self.words[*at].as_bytes()).is_some());
        let leads = |at: &usize| self.words[*at].trim_start_matches('/').starts_with(&filter);
        (self.shown, self.selected) = ((0..self.items.len()).filter(passes).collect(), 0);
        self.shown.sort_by_cached_key(|at| {
            let id = self.items[*at].id().to_lowercase();
            (!leads(at), !id.ends_with(&filter), !id.contains(&filter))
        });
    }

    pub fn step(&mut self, rows: isize) {
        self.selected =
            self.selected.saturating_add_signed(rows).min(self.shown.len().saturating_sub(1));
    }

    /// From now on, letters go to the filter.
    pub fn start_typing(&mut self) {
        self.typing = true;
    }

    pub fn paste(&mut self, pasted: &str) {
        if self.typing {
            self.set_filter(&format!("{}{}", self.filter, pasted.trim()));
        }
    }

    /// Moves, and edits the filter that `filter_key` opens. False for a key that is the caller's.
    pub fn key(&mut self, key: KeyEvent) -> bool {
        match (key.code, typed(key)) {
            (_, Some(c)) if self.typing => self.set_filter(&format!("{}{c}", self.filter)),
            (KeyCode::Backspace, _) if self.typing => {
                self.filter.pop();
                self.refilter();
            }
            _ if self.typing && is_control(key, 'u') => self.set_filter(""),
            (KeyCode::Enter, _) if self.typing => self.typing = false,
            (KeyCode::Esc, _) if self.typing || !self.filter.is_empty() => {
                self.typing = false;
                self.set_filter("");
            }
            (_, Some(c)) if c == self.filter_key => self.typing = true,
            _ => return motion(key, self.page).map(|rows| self.step(rows)).is_some(),
        }
        true
    }

    /// Set while the filter has the keys.
    pub fn hints(&self) -> Option<&'static [Hint<'static>]> {
        self.typing.then_some(&[("Enter", "keep the filter"), ("↑↓", "move"), ("Esc", "clear")])
    }

    /// A rule with the filter, if there is one, and the place in the list.
    pub fn status(&self, width: u16) -> Line<'static> {
        let mut filter = Line::default();
        if self.typing || !self.filter.is_empty() {
            filter.extend([Span::styled("filter: ", theme::DIM), Span::raw(self.filter.clone())]);
            filter.extend(self.typing.then(|| Span::styled(" ", theme::FOCUS)));
            filter.push_span(" ");
        }
        let place = format!(" {}/{}", (self.selected + 1).min(self.shown.len()), self.shown.len());
        text::rule(filter, Line::styled(place, theme::DIM), width.into())
    }

    /// `empty` is shown when there are no items at all.
    pub fn draw(&mut self, frame: &mut Frame<'_>, area: Rect, empty: &str) {
        let width = usize::from(area.width);
        if self.shown.is_empty() {
            let why = if self.items.is_empty() { empty } else { "Nothing matches." };
            return put(frame, area, &text::wrap(&Line::styled(why, theme::DIM), width));
        }
        let headings = T::HEADINGS.iter().map(|heading| Span::styled(*heading, theme::DIM));
        let heading = (headings.len() > 0).then(|| self.columns("  ", headings.collect(), width));
        self.page = usize::from(area.height).saturating_sub(heading.iter().len());
        let last_top = self.shown.len().saturating_sub(self.page);
        self.top = self
            .top
            .min(self.selected)
            .min(last_top)
            .max((self.selected + 1).saturating_sub(self.page));
        let visible = (self.top..self.shown.len()).take(self.page);
        put(
            frame,
            area,
            &heading.into_iter().chain(visible.map(|at| self.row(at, width))).collect::<Vec<_>>(),
        );
    }

    /// Draws the list, its status, and below them up to `rows` rows about the selected item.
    pub fn draw_with_detail(
        &mut self,
        frame: &mut Frame<'_>,
        area: Rect,
        empty: &str,
        rows: u16,
        detail: &[Line<'_>],
    ) {
        let heights = [
            Constraint::Fill(1),
            Constraint::Length(1),
            Constraint::Length(rows.min(area.height / 2)),
        ];
        let [list, status, below] = Layout::vertical(heights).areas(area);
        self.draw(frame, list, empty);
        put(frame, status, [&self.status(status.width)]);
        put(frame, below, &text::wrap_all(detail, below.width.into()));
    }

    /// The width of each column in a list that is `width` wide.
    fn rooms(&self, width: usize) -> Vec<usize> {
        let mut rooms: Vec<_> = self.widths.iter().map(|own| (width / 2).min(*own)).collect();
        let kept = &mut rooms[..T::KEPT_COLUMNS];
        // Each has two spaces before it, and a row that goes on ends in an ellipsis.
        let needed = kept.iter().map(|room| room + 2).sum::<usize>() + 1;
        for _ in width..needed {
            kept.iter_mut().max().into_iter().for_each(|room| *room = room.saturating_sub(1));
        }
        rooms
    }

    fn columns(&self, mark: &'static str, cells: Vec<Span<'_>>, width: usize) -> Line<'static> {
        let (mut row, rooms) = (Line::raw(mark), self.rooms(width));
        for (column, cell) in cells.into_iter().enumerate() {
            let is_last = column + 1 == self.widths.len();
            let room = if is_last { width } else { rooms[column] };
            let cell = text::fit(&cell.into(), room);
            let padding = if is_last { 0 } else { room.saturating_sub(cell.width()) + 2 };
            row.extend(cell.spans.into_iter().chain([Span::raw(" ".repeat(padding))]));
        }
        text::fit(&row, width)
    }

    fn row(&self, at: usize, width: usize) -> Line<'static> {
        let selected = at == self.selected && !self.is_idle;
        let cells = self.items[self.shown[at]].cells();
        let row = self.columns(if selected { "› " } else { "  " }, cells, width);
        if !selected {
            return row;
        }
        let padding = " ".repeat(width.saturating_sub(row.width()));
        Line::styled(format!("{row}{padding}"), theme::FOCUS)
    }
}
