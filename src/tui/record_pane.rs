//! One record in a bordered pane, with the user's place in each of its tabs.

use anyhow::Result;
use ratatui::{buffer::Buffer, layout::Rect};
use regex::bytes::Regex;

use super::{
    record_tabs::{Tab, TabContent},
    theme::{ANNOTATION, ERROR, NOTICE, StyledText},
    tree_view::{TreeContext, TreeView},
};
use crate::{
    decode::Games,
    model::{Body, Json, Record},
    present::Presenter,
    view::{self, Remark, SessionStats},
};

/// How many rows a remark is expected to take, when a pane's height is chosen.
const ROWS_PER_REMARK: usize = 2;

/// A record, and the content of the tabs that were visited.
pub(super) struct RecordPane {
    pub(super) record: Record,
    games: Games,
    /// A stack for each tab: the tab's own content, then each value that was opened from it. The last one shows.
    stacks: [Vec<TabContent>; Tab::ALL.len()],
}

impl RecordPane {
    pub(super) fn new(record: Record, games: &Games) -> Self {
        Self { record, games: games.clone(), stacks: Default::default() }
    }

    /// Replaces the record with a newer version. The user's place is kept unless the content differs.
    pub(super) fn replace_record(&mut self, record: Record) {
        let old = &self.record;
        if old.body != record.body || old.delivered != record.delivered || old.size != record.size {
            self.stacks = Default::default();
        }
        self.record = record;
    }

    /// Returns what `tab` shows now, and builds that on the first visit.
    pub(super) fn content(&mut self, tab: Tab) -> &mut TabContent {
        top_content(&mut self.stacks[tab as usize], tab, &self.record, &self.games)
    }

    /// Folds or unfolds the selected value. A value that does not fold is opened whole, on top of the tab's content.
    pub(super) fn open_selected_value(&mut self, tab: Tab) -> Result<()> {
        let stack = &mut self.stacks[tab as usize];
        match top_content(stack, tab, &self.record, &self.games) {
            TabContent::Text(view) => {
                if let Some(opened) = view.open_hex_preview() {
                    stack.push(TabContent::Text(opened));
                }
            }
            TabContent::Tree(view) if view.selection_has_children() => view.toggle_fold(),
            TabContent::Tree(view) => {
                if let Some(json) = unpack_selected(view, &self.record, &self.games)? {
                    stack.push(TabContent::from_json(&json));
                }
            }
        }
        Ok(())
    }

    /// Goes back from the value that was opened last. Returns `false` if no value is open.
    pub(super) fn close_opened_value(&mut self, tab: Tab) -> bool {
        let stack = &mut self.stacks[tab as usize];
        if stack.len() <= 1 {
            return false;
        }
        stack.pop();
        true
    }

    /// Returns how many rows `tab` could fill with nothing folded, or `None` if that depends on the width.
    pub(super) fn rows_needed(&mut self, tab: Tab, stats: &SessionStats) -> Option<usize> {
        let remark_rows = ROWS_PER_REMARK * view::remarks(&self.record, stats).len();
        let is_empty = self.record.body == Body::None && self.record.all_notes().next().is_none();
        match self.content(tab) {
            TabContent::Tree(view) => Some(view.tree.rows().len() + remark_rows),
            TabContent::Text(_) if tab == Tab::Body && is_empty => Some(1 + remark_rows),
            TabContent::Text(_) => None,
        }
    }

    pub(super) fn title(&self) -> String {
        let record = &self.record;
        let mark = if record.marked { "* " } else { "" };
        format!("{mark}{} {} {} · {}", record.dir.arrow(), record.kind.as_str(), record.name, record.id)
    }

    /// Returns the paragraphs to show above the body: the record's failure, findings, notes and comment.
    pub(super) fn remarks(&self, stats: &SessionStats) -> Vec<StyledText> {
        let to_text = |remark| match remark {
            Remark::Failure(reason) => StyledText::new(reason, ERROR),
            Remark::Finding(finding) => StyledText::new(format!("! {}: {}", finding.rule, finding.message), ERROR),
            Remark::Note(note) => StyledText::new(note, NOTICE),
            Remark::Comment(comment) => StyledText::new(format!("; {comment}"), ANNOTATION),
        };
        view::remarks(&self.record, stats).into_iter().map(to_text).collect()
    }

    /// Draws the body without a selection, for the traffic screen's preview.
    pub(super) fn draw_preview(&mut self, area: Rect, buffer: &mut Buffer) {
        let presenter = self.games.extension_for::<dyn Presenter>(&self.record);
        let context = TreeContext { record: &self.record, presenter, search: None };
        match top_content(&mut self.stacks[Tab::Body as usize], Tab::Body, &self.record, &self.games) {
            TabContent::Tree(view) => view.draw_preview(context, area, buffer),
            TabContent::Text(view) => {
                view.draw(None, area, buffer);
            }
        }
    }

    /// Draws the content of `tab`, and returns the position on the screen of its selected row.
    pub(super) fn draw(&mut self, tab: Tab, search: Option<&Regex>, area: Rect, buffer: &mut Buffer) -> usize {
        let presenter = self.games.extension_for::<dyn Presenter>(&self.record);
        let context = TreeContext { record: &self.record, presenter, search };
        match top_content(&mut self.stacks[tab as usize], tab, &self.record, &self.games) {
            TabContent::Tree(view) => view.draw(context, area, buffer),
            TabContent::Text(view) => view.draw(search, area, buffer),
        }
    }
}

/// Returns the top of a tab's stack, and fills an empty stack first.
fn top_content<'a>(stack: &'a mut Vec<TabContent>, tab: Tab, record: &Record, games: &Games) -> &'a mut TabContent {
    if stack.is_empty() {
        stack.push(TabContent::new(tab, record, games));
    }
    stack.last_mut().expect("the stack was just filled")
}

/// Returns what the selected value holds: what the game unpacks from it, or else the JSON inside a string, or else
/// the string itself. Returns `None` for any other value.
fn unpack_selected(view: &TreeView, record: &Record, games: &Games) -> Result<Option<Json>> {
    let value = view.tree.value(view.selected);
    let keys = view.tree.key_path(view.selected);
    let path: Vec<&str> = keys.iter().map(AsRef::as_ref).collect();
    if let Some(presenter) = games.extension_for::<dyn Presenter>(record)
        && let Some(unpacked) = presenter.unpack(&path, value)
    {
        return Ok(Some(unpacked?));
    }

    let Some(text) = value.as_str() else { return Ok(None) };
    if text.starts_with(['{', '['])
        && let Ok(nested) = Json::parse(text.into_owned())
    {
        return Ok(Some(nested));
    }
    Ok(Some(value.into()))
}
