//! The record screen: a record beside its request or answer, or two records compared.

use anyhow::{Context, Result, bail, ensure};
use ratatui::{
    buffer::Buffer,
    layout::{Position, Rect},
};
use regex::bytes::{Regex, RegexBuilder};

use super::{
    cursor::{Click, Motion, screen_row_at},
    key_bindings::{CopyTarget, KeyAction},
    layout::{take_bottom, take_right, take_top},
    record_pane::RecordPane,
    record_tabs::{Tab, TabContent},
    styled_line::LineBuilder,
    theme::{BOLD, DIM, REVERSED},
    tree_view::TreeView,
    widgets::{Focus, draw_border, draw_paragraphs, draw_selection},
};
use crate::{
    model::{
        Kind, Record, RecordId,
        text::{self, Width},
    },
    view::{ListDirection, SessionStats, SessionView, clip_start},
};

/// From this width on, a request is beside its answer and not above it.
const MIN_WIDTH_FOR_SIDE_BY_SIDE: u16 = 100;

/// An ack whose body is shorter than this gets only a small pane.
const SHORT_ACK_BYTES: usize = 16;

const SHORT_ACK_PANE_ROWS: u16 = 4;

/// The rows that a pane's top and bottom borders take.
const BORDER_ROWS: usize = 2;

/// One or two records, each in a pane, all showing the same tab.
pub(super) struct RecordScreen {
    panes: Vec<RecordPane>,
    /// The position in `panes` of the pane that receives the keys.
    focused: usize,
    tab: Tab,
    /// Where each tab's title was drawn, for mouse clicks.
    tab_areas: Vec<(Tab, Rect)>,
    search: Option<Regex>,
    /// The number of differences between the two bodies, or `None` if this is no comparison.
    differences: Option<usize>,
}

impl RecordScreen {
    /// Opens the record `id`, with its request or answer if it has one.
    pub(super) fn open(id: RecordId, view: &SessionView) -> Result<Self> {
        let mut screen = Self::with_panes(vec![open_pane(id, view)?]);
        screen.add_paired_record(view);
        Ok(screen)
    }

    /// Opens two records side by side, with the differences between their bodies marked.
    pub(super) fn compare(left_id: RecordId, right_id: RecordId, view: &SessionView) -> Result<Self> {
        let mut left = open_pane(left_id, view)?;
        let mut right = open_pane(right_id, view)?;
        let differences = match (left.content(Tab::Body), right.content(Tab::Body)) {
            (TabContent::Tree(left), TabContent::Tree(right)) => left.tree.compare(&mut right.tree),
            _ => usize::from(left.record.body_json() != right.record.body_json()),
        };
        Ok(Self { differences: Some(differences), ..Self::with_panes(vec![left, right]) })
    }

    /// Takes over the tab and the search of the screen that this one replaces.
    pub(super) fn keep_tab_and_search_of(&mut self, previous: Self) {
        if self.tabs().contains(&previous.tab) {
            self.tab = previous.tab;
        }
        self.search = previous.search;
    }

    /// Reads the shown records again if they are among the `changed` ones, and adds an answer that has just come.
    pub(super) fn refresh(&mut self, changed: &[RecordId], view: &SessionView) {
        for pane in &mut self.panes {
            if changed.contains(&pane.record.id)
                && let Some(record) = view.reader.get(pane.record.id)
            {
                pane.replace_record(record);
            }
        }
        self.add_paired_record(view);
    }

    pub(super) fn focused_record(&self) -> &Record {
        &self.panes[self.focused].record
    }

    /// Goes back from the value that was opened last in the focused pane. Returns `false` if no value is open.
    pub(super) fn close_opened_value(&mut self) -> bool {
        self.panes[self.focused].close_opened_value(self.tab)
    }

    /// Carries out an action that stays within this screen. Any other action is ignored.
    pub(super) fn perform(&mut self, action: KeyAction) -> Result<()> {
        match action {
            KeyAction::Move(motion) => self.focused_content().move_by(motion),
            KeyAction::Open => self.panes[self.focused].open_selected_value(self.tab)?,
            KeyAction::SwitchPane => self.focused = self.other_pane(),
            KeyAction::NextMatch(direction) => self.select_next_match(direction)?,
            KeyAction::SwitchTab(direction) => {
                let tabs = self.tabs();
                let position = (self.tab as isize + direction.offset()).rem_euclid(tabs.len() as isize);
                self.tab = tabs[position as usize];
            }
            _ => self.perform_on_tree(action),
        }
        self.align_compared_trees();
        Ok(())
    }

    /// Searches for plain `text` in any letter case, and selects the first match. Empty text ends the search.
    pub(super) fn search_for(&mut self, text: &str) -> Result<()> {
        if text.is_empty() {
            self.search = None;
            return Ok(());
        }
        self.search = Some(RegexBuilder::new(&regex::escape(text)).case_insensitive(true).build()?);
        self.perform(KeyAction::NextMatch(ListDirection::Forward))
    }

    /// Returns the selected value, its path or a filter for it. Only a field of a JSON tree has the last two.
    pub(super) fn selection_text(&mut self, target: CopyTarget) -> Option<String> {
        match target {
            CopyTarget::Value => self.focused_content().selected_text(),
            CopyTarget::Path => self.focused_tree().map(|view| view.tree.query_path(view.selected)),
            CopyTarget::Filter => self.focused_tree().and_then(|view| view.tree.query_term(view.selected)),
        }
    }

    /// Focuses the pane under the mouse. Returns the pane's screen row there, or `None` if no pane is there.
    pub(super) fn focus_pane_at(&mut self, position: Position) -> Option<usize> {
        for (index, pane) in self.panes.iter_mut().enumerate() {
            if let Some(screen_row) = screen_row_at(pane.content(self.tab).area(), position) {
                self.focused = index;
                return Some(screen_row);
            }
        }
        None
    }

    /// Switches to the tab whose title is under the mouse, or selects the row that is.
    pub(super) fn click(&mut self, position: Position) -> Click {
        if let Some((tab, _)) = self.tab_areas.iter().find(|(_, area)| area.contains(position)) {
            self.tab = *tab;
            return Click::Missed;
        }

        let previous_pane = self.focused;
        let Some(screen_row) = self.focus_pane_at(position) else { return Click::Missed };
        let content = self.focused_content();
        let previous_row = content.selected_row();
        content.move_by(Motion::ToScreenRow(screen_row));
        let is_same_row = content.selected_row() == previous_row;
        self.align_compared_trees();
        if is_same_row && self.focused == previous_pane { Click::Activated } else { Click::Selected }
    }

    pub(super) fn draw(&mut self, stats: &SessionStats, mut area: Rect, buffer: &mut Buffer) {
        self.draw_tab_bar(take_top(&mut area, 1), buffer);
        let second_area = self.take_second_pane_area(&mut area, stats);
        let is_comparison = self.is_comparison();

        for (index, (pane, area)) in self.panes.iter_mut().zip([area, second_area]).enumerate() {
            let has_focus = index == self.focused;
            let mut inside = draw_border(&pane.title(), Focus::when(has_focus), area, buffer);
            // In a comparison, remarks would push one side's rows out of line with the other's.
            if !is_comparison {
                draw_paragraphs(&pane.remarks(stats), inside.height / 2, &mut inside, buffer);
            }
            let selected_row = pane.draw(self.tab, self.search.as_ref(), inside, buffer);
            if has_focus || is_comparison {
                draw_selection(inside, selected_row, Focus::when(has_focus), buffer);
            }
        }
    }

    fn with_panes(panes: Vec<RecordPane>) -> Self {
        Self { panes, focused: 0, tab: Tab::Body, tab_areas: Vec::new(), search: None, differences: None }
    }

    /// Adds the request or the answer of a record that is shown alone. The request comes first.
    fn add_paired_record(&mut self, view: &SessionView) {
        let [pane] = &self.panes[..] else { return };
        let Some(paired) = pane.record.pair.and_then(|id| view.reader.get(id)) else { return };
        let paired = RecordPane::new(paired, &view.games);
        if pane.record.is_answer() {
            self.panes.insert(0, paired);
            self.focused = 1;
        } else {
            self.panes.push(paired);
        }
    }

    fn is_comparison(&self) -> bool {
        self.differences.is_some()
    }

    /// Returns the position of the pane that does not have the focus, or of the only pane.
    fn other_pane(&self) -> usize {
        (self.focused + 1) % self.panes.len()
    }

    fn focused_content(&mut self) -> &mut TabContent {
        self.panes[self.focused].content(self.tab)
    }

    fn focused_tree(&mut self) -> Option<&mut TreeView> {
        match self.focused_content() {
            TabContent::Tree(view) => Some(view),
            TabContent::Text(_) => None,
        }
    }

    /// Returns the tabs that these records have.
    fn tabs(&self) -> Vec<Tab> {
        let is_edited = self.panes.iter().any(|pane| pane.record.delivered.is_some());
        Tab::ALL.into_iter().filter(|&tab| tab != Tab::Delivered || is_edited).collect()
    }

    fn perform_on_tree(&mut self, action: KeyAction) {
        let Some(view) = self.focused_tree() else { return };
        match action {
            KeyAction::Fold => view.fold_or_leave(),
            KeyAction::Unfold => view.unfold_or_enter(),
            KeyAction::FoldAll => view.set_all_folded(true),
            KeyAction::UnfoldAll => view.set_all_folded(false),
            _ => {}
        }
    }

    /// In a comparison, selects in the other pane the path that is selected in the focused one.
    fn align_compared_trees(&mut self) {
        if !self.is_comparison() || self.tab != Tab::Body {
            return;
        }
        let Some(view) = self.focused_tree() else { return };
        let counterpart = view.tree.counterpart(view.selected);
        let other = self.other_pane();
        if let TabContent::Tree(view) = self.panes[other].content(Tab::Body) {
            view.select(counterpart);
        }
    }

    /// Selects the next match of the search, in the other pane if the focused one has none. In a comparison with no
    /// search, it selects the next difference.
    fn select_next_match(&mut self, direction: ListDirection) -> Result<()> {
        if let Some(search) = &self.search {
            for index in [self.focused, self.other_pane()] {
                if self.panes[index].content(self.tab).select_next_match(search, direction) {
                    self.focused = index;
                    return Ok(());
                }
            }
            bail!("not found in this tab");
        }

        if self.is_comparison()
            && let Some(view) = self.focused_tree()
        {
            ensure!(view.select_next_difference(direction), "no other difference on this side");
            return Ok(());
        }
        bail!("press / to search first")
    }

    /// Removes the second pane's part from `area`, and returns it. With one pane, the part is empty.
    fn take_second_pane_area(&mut self, area: &mut Rect, stats: &SessionStats) -> Rect {
        let [_, second] = &self.panes[..] else { return Rect::default() };
        let Rect { width, height, .. } = *area;
        let is_wide = width >= MIN_WIDTH_FOR_SIDE_BY_SIDE;
        let is_short_ack = second.record.kind == Kind::Ack && second.record.node().text().len() < SHORT_ACK_BYTES;

        if is_short_ack && self.tab == Tab::Body && self.focused == 0 && !self.is_comparison() {
            if is_wide { take_right(area, width / 4) } else { take_bottom(area, SHORT_ACK_PANE_ROWS) }
        } else if is_wide || self.is_comparison() {
            take_right(area, width / 2)
        } else {
            take_bottom(area, self.lower_pane_height(height, stats))
        }
    }

    /// Shares `height` between two stacked panes, and returns the lower one's part. The focused pane may have two
    /// thirds, and each pane leaves the other the rows that it has no use for.
    fn lower_pane_height(&mut self, height: u16, stats: &SessionStats) -> u16 {
        let mut rows_needed = |index: usize| match self.panes[index].rows_needed(self.tab, stats) {
            Some(rows) => (rows + BORDER_ROWS).min(height.into()) as u16,
            None => height,
        };
        let upper_needs = rows_needed(0);
        let lower_needs = rows_needed(1);

        let upper_share = if self.focused == 0 { height - height / 3 } else { height / 3 };
        height - upper_needs.min(upper_share.max(height - lower_needs))
    }

    /// Draws the tabs' titles, the selected value's path, and the record's time and size.
    fn draw_tab_bar(&mut self, area: Rect, buffer: &mut Buffer) {
        let mut line = LineBuilder::new(area.width);
        self.tab_areas.clear();
        for tab in self.tabs() {
            let title = tab.title();
            let x = area.right() - line.remaining() as u16;
            self.tab_areas.push((tab, Rect { x, width: title.len() as u16 + 2, ..area }));
            if tab == self.tab {
                line.text(&format!("[{title}]"), REVERSED.patch(BOLD));
            } else {
                line.text(&format!(" {title} "), DIM);
            }
        }

        let path = match self.focused_tree() {
            Some(view) if view.selected > 0 => view.tree.query_path(view.selected),
            _ => String::new(),
        };
        line.spaces(2);
        line.text(&clip_start(&path, line.remaining()), BOLD).spaces(2);

        let summary = self.tab_bar_summary();
        if line.remaining() >= summary.width() {
            line.right_aligned(&summary, DIM);
        }
        line.draw(area, 0, buffer);
    }

    fn tab_bar_summary(&self) -> String {
        if let Some(differences) = self.differences {
            return text::pluralize(differences as u64, "difference");
        }
        let record = self.focused_record();
        let took = record.took.map(|took| format!(" · took {}", text::format_duration(took))).unwrap_or_default();
        format!("{} · {}{took}", record.time.format_local("%H:%M:%S%.3f"), text::format_size(record.size))
    }
}

fn open_pane(id: RecordId, view: &SessionView) -> Result<RecordPane> {
    let record = view.reader.get(id).with_context(|| format!("record {id} cannot be read"))?;
    Ok(RecordPane::new(record, &view.games))
}
