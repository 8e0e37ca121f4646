//! A JSON tree on the screen: its selected row, its scroll position, and how its rows are drawn.

use ratatui::{buffer::Buffer, layout::Rect, style::Style};
use regex::bytes::Regex;

use super::{
    cursor::{Motion, half_page_rows},
    styled_line::LineBuilder,
    theme::{ACCENT, ANNOTATION, BOLD, DIM, ERROR, JSON_NUMBER, JSON_STRING, PLAIN},
};
use crate::{
    model::{
        Json, JsonType, Record,
        text::{self, Width},
    },
    present::Presenter,
    view::{JsonTree, ListDirection, TreeRow},
};

/// The least width of each column when a preview spreads the rows over several.
const MIN_PREVIEW_COLUMN_WIDTH: u16 = 36;

/// The columns that a value keeps however long its explanation is.
const MIN_VALUE_WIDTH: usize = 12;

const INDENT_WIDTH: usize = 2;

/// A [`JsonTree`] with a selection.
pub(super) struct TreeView {
    pub(super) tree: JsonTree,
    pub(super) selected: usize,
    /// The first row on the screen.
    top: usize,
    /// Where the rows were last drawn.
    pub(super) area: Rect,
}

/// What drawing a tree needs besides the tree: the presenter that explains its values, and the search to highlight.
#[derive(Clone, Copy)]
pub(super) struct TreeContext<'a> {
    pub(super) record: &'a Record,
    pub(super) presenter: Option<&'a dyn Presenter>,
    pub(super) search: Option<&'a Regex>,
}

impl TreeView {
    pub(super) fn new(json: Json) -> Self {
        Self { tree: JsonTree::new(json), selected: 0, top: 0, area: Rect::default() }
    }

    pub(super) fn move_by(&mut self, motion: Motion) {
        let tree = &self.tree;
        self.selected = match motion {
            Motion::Rows(rows) => tree.visible_row_at_offset(self.selected, rows),
            Motion::HalfPages(count) => tree.visible_row_at_offset(self.selected, count * half_page_rows(self.area)),
            Motion::First => 0,
            Motion::Last => tree.last_visible(),
            Motion::ToScreenRow(row) => tree.visible_row_at_offset(self.top, row as isize),
        };
    }

    /// Returns whether the selected value is an array or an object that is not empty.
    pub(super) fn selection_has_children(&self) -> bool {
        self.selected_row().child_count > 0
    }

    pub(super) fn toggle_fold(&mut self) {
        self.tree.set_folded(self.selected, !self.selected_row().is_folded);
    }

    /// Folds the selected row. If there is nothing to fold, it selects the row's parent.
    pub(super) fn fold_or_leave(&mut self) {
        if self.selection_has_children() && !self.selected_row().is_folded {
            self.tree.set_folded(self.selected, true);
        } else {
            self.selected = self.tree.parent(self.selected);
        }
    }

    /// Unfolds the selected row. If it is unfolded already, it selects the row's first child.
    pub(super) fn unfold_or_enter(&mut self) {
        if self.selected_row().is_folded {
            self.tree.set_folded(self.selected, false);
        } else if self.selection_has_children() {
            self.selected += 1;
        }
    }

    pub(super) fn set_all_folded(&mut self, is_folded: bool) {
        self.tree.set_all_folded(is_folded);
        self.selected = self.tree.nearest_visible(self.selected);
    }

    /// Selects `row`, and unfolds what hides it.
    pub(super) fn select(&mut self, row: usize) {
        self.tree.reveal(row);
        self.selected = row;
    }

    /// Selects the next key or value that matches. Returns `false` if nothing matches.
    pub(super) fn select_next_match(&mut self, search: &Regex, direction: ListDirection) -> bool {
        let Some(row) = self.tree.find(search, self.selected, direction) else { return false };
        self.select(row);
        true
    }

    /// Selects the next row that differs in a comparison. Returns `false` if there is none.
    pub(super) fn select_next_difference(&mut self, direction: ListDirection) -> bool {
        let Some(row) = self.tree.find_difference(self.selected, direction) else { return false };
        self.select(row);
        true
    }

    /// Draws the rows that fit in `area`, and returns the position on the screen of the selected one.
    pub(super) fn draw(&mut self, context: TreeContext, area: Rect, buffer: &mut Buffer) -> usize {
        self.scroll_into_view(area);
        let mut selected_screen_row = 0;
        for (screen_row, row) in self.tree.visible_rows_from(self.top).take(area.height.into()).enumerate() {
            self.build_line(row, context, area.width).draw(area, screen_row, buffer);
            if row == self.selected {
                selected_screen_row = screen_row;
            }
        }
        selected_screen_row
    }

    /// Draws the tree from its start and without a selection, in as many columns as it needs and `area` can hold.
    pub(super) fn draw_preview(&self, context: TreeContext, area: Rect, buffer: &mut Buffer) {
        let height = usize::from(area.height.max(1));
        let max_columns = usize::from(area.width / MIN_PREVIEW_COLUMN_WIDTH).max(1);
        let rows: Vec<usize> = self.tree.visible_rows_from(0).take(height * max_columns).collect();
        let width = area.width / rows.len().div_ceil(height) as u16;

        for (column, rows) in rows.chunks(height).enumerate() {
            let column_area = Rect { x: area.x + column as u16 * width, width, ..area };
            for (screen_row, &row) in rows.iter().enumerate() {
                self.build_line(row, context, width).draw(column_area, screen_row, buffer);
            }
        }
    }

    fn selected_row(&self) -> TreeRow {
        self.tree.rows()[self.selected]
    }

    /// Scrolls as little as keeps the selected row in `area`.
    fn scroll_into_view(&mut self, area: Rect) {
        let tree = &self.tree;
        let page_up = 1 - area.height.max(1) as isize;
        let last_page_top = tree.visible_row_at_offset(tree.last_visible(), page_up);
        let top_with_selection_last = tree.visible_row_at_offset(self.selected, page_up);
        self.top = tree.nearest_visible(self.top).min(last_page_top).max(top_with_selection_last).min(self.selected);
        self.area = area;
    }

    fn build_line(&self, index: usize, context: TreeContext, width: u16) -> LineBuilder {
        let row = self.tree.rows()[index];
        let fold_sign = if index == 0 {
            ""
        } else if row.child_count == 0 {
            "  "
        } else if row.is_folded {
            "▸ "
        } else {
            "▾ "
        };
        let mut line = LineBuilder::new(width);
        let indent = (usize::from(row.depth.saturating_sub(1)) * INDENT_WIDTH).min(line.remaining() / 2);
        line.text(if row.differs { "≠" } else { " " }, ERROR).spaces(indent).text(fold_sign, DIM);

        if let Some(key) = self.tree.key(index) {
            line.highlighted(&key, if row.differs { ERROR } else { ACCENT }, context.search).text(": ", DIM);
        } else if index > 0 {
            line.text(&format!("[{}] ", row.position), DIM);
        }

        let explanation = self.explain(index, context).map(|text| format!("  {text}")).unwrap_or_default();
        let value_width = line.remaining().saturating_sub(explanation.width()).max(MIN_VALUE_WIDTH);
        let (value, style) = self.value_text(index, value_width);
        line.highlighted(&value, style, context.search).text(&explanation, ANNOTATION);
        line
    }

    /// Returns what the game says that a row's value means, such as the name of a code.
    fn explain(&self, index: usize, context: TreeContext) -> Option<String> {
        let presenter = context.presenter?;
        let keys = self.tree.key_path(index);
        let path: Vec<&str> = keys.iter().map(AsRef::as_ref).collect();
        presenter.explain(context.record, &path, self.tree.value(index))
    }

    /// Returns a row's value in at most `width` columns. An unfolded array or object shows only its size.
    fn value_text(&self, index: usize, width: usize) -> (String, Style) {
        let row = self.tree.rows()[index];
        let value = self.tree.value(index);
        let shows_children = row.child_count > 0 && !row.is_folded;
        let count = |noun| text::pluralize(row.child_count.into(), noun);
        match value.json_type() {
            JsonType::Array if shows_children => (format!("[{}]", count("item")), DIM),
            JsonType::Object if shows_children => (format!("{{{}}}", count("key")), DIM),
            JsonType::Array | JsonType::Object => (text::clip(value.text(), width), PLAIN),
            JsonType::String => (text::clip(value.text(), width), JSON_STRING),
            JsonType::Number => (text::clip(value.text(), width), JSON_NUMBER),
            JsonType::Bool | JsonType::Null => (value.text().into(), BOLD),
        }
    }
}
