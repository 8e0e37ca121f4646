//! The record screen: a record beside what it asks or answers, or two records compared.

use anyhow::{Context, Result, ensure};
use ratatui::{
    buffer::Buffer,
    layout::{Position, Rect},
};
use regex::bytes::{Regex, RegexBuilder};

use super::{
    cursor::{Motion, row_at},
    key_bindings::{Action, Part, Way},
    record_pane::{Pane, Tab, View},
    session_stats::Survey,
    theme::{self, BOLD, CHOSEN, DIM, Pen},
    tree::Tree,
};
use crate::{
    decode::Games,
    model::{
        Kind, Record, RecordId,
        text::{self, Width},
    },
    store::Reader,
};

/// Narrower than this, a request is above its answer.
const SIDE_BY_SIDE: u16 = 100;

pub(super) struct Detail {
    panes: Vec<Pane>,
    focus: usize,
    tab: Tab,
    /// Where each tab's title was drawn.
    titles: Vec<(Tab, Rect)>,
    search: Option<Regex>,
    /// In a comparison: how many places differ.
    differences: Option<usize>,
}

impl Detail {
    fn of(panes: Vec<Pane>) -> Self {
        Self { panes, focus: 0, tab: Tab::Body, titles: Vec::new(), search: None, differences: None }
    }

    pub(super) fn open(id: RecordId, reader: &Reader, games: &Games) -> Result<Self> {
        let record = reader.get(id).with_context(|| format!("record {id} cannot be read"))?;
        let mut detail = Self::of(vec![Pane::new(record, games)]);
        detail.add_pair(reader, games);
        Ok(detail)
    }

    pub(super) fn compare(records: [Record; 2], games: &Games) -> Self {
        let [mut one, mut other] = records.map(|record| Pane::new(record, games));
        let differences = match (one.view(Tab::Body), other.view(Tab::Body)) {
            (View::Tree(one), View::Tree(other)) => one.compare(other),
            _ => usize::from(one.record.body_json() != other.record.body_json()),
        };
        Self { differences: Some(differences), ..Self::of(vec![one, other]) }
    }

    /// Stays on the tab and the search of the record that it replaces.
    pub(super) fn in_place_of(self, before: &Self) -> Self {
        let tab = self.tabs().map(|(tab, _)| tab).find(|&tab| tab == before.tab).unwrap_or(Tab::Body);
        Self { tab, search: before.search.clone(), ..self }
    }

    fn add_pair(&mut self, reader: &Reader, games: &Games) {
        if let [pane] = &self.panes[..]
            && let Some(pair) = pane.record.pair.and_then(|pair| reader.get(pair))
        {
            self.focus = usize::from(pane.record.is_answer());
            self.panes.insert(1 - self.focus, Pane::new(pair, games));
        }
    }

    pub(super) fn refresh(&mut self, changed: &[RecordId], reader: &Reader, games: &Games) {
        for pane in self.panes.iter_mut().filter(|pane| changed.contains(&pane.record.id)) {
            reader.get(pane.record.id).into_iter().for_each(|record| pane.revise(record));
        }
        self.add_pair(reader, games);
    }

    pub(super) fn record(&self) -> &Record {
        &self.panes[self.focus].record
    }

    fn view(&mut self) -> &mut View {
        self.panes[self.focus].view(self.tab)
    }

    fn tree(&mut self) -> Option<&mut Tree> {
        if let View::Tree(tree) = self.view() { Some(tree) } else { None }
    }

    fn tabs(&self) -> impl Iterator<Item = (Tab, &'static str)> + use<> {
        let is_edited = self.panes.iter().any(|pane| pane.record.delivered.is_some());
        Tab::TITLES.into_iter().filter(move |(tab, _)| *tab != Tab::Delivered || is_edited)
    }

    /// Leaves a value that was opened. Says whether there was one.
    pub(super) fn close_value(&mut self) -> bool {
        self.panes[self.focus].close(self.tab)
    }

    pub(super) fn act(&mut self, action: Action) -> Result<()> {
        match action {
            Action::Move(motion) => self.view().go(motion),
            Action::Open => self.panes[self.focus].open(self.tab)?,
            Action::Fold(folded) => self.tree().into_iter().for_each(|tree| tree.fold(folded)),
            Action::FoldAll(folded) => self.tree().into_iter().for_each(|tree| tree.fold_all(folded)),
            Action::OtherPane => self.focus = (self.focus + 1) % self.panes.len(),
            Action::Find(way) => self.find(way)?,
            Action::Tab(by) => {
                let next = (self.tab as isize + by).rem_euclid(self.tabs().count() as isize);
                self.tab = Tab::TITLES[next as usize].0;
            }
            _ => {}
        }
        if self.differences.is_some()
            && self.tab == Tab::Body
            && let [one, other] = &mut self.panes[..]
            && let (View::Tree(one), View::Tree(other)) = (one.view(Tab::Body), other.view(Tab::Body))
        {
            if self.focus == 0 { other.keep_up_with(one) } else { one.keep_up_with(other) }
        }
        Ok(())
    }

    /// For plain text in any letter case; none for an empty one.
    pub(super) fn search(&mut self, text: &str) -> Result<()> {
        let search = RegexBuilder::new(&regex::escape(text)).case_insensitive(true).build()?;
        self.search = (!text.is_empty()).then_some(search);
        if text.is_empty() { Ok(()) } else { self.act(Action::Find(Way::Forward)) }
    }

    /// A search goes over to the other pane if this one has no match.
    fn find(&mut self, way: Way) -> Result<()> {
        let Some(search) = &self.search else {
            let is_comparison = self.differences.is_some();
            let tree = self.tree().filter(|_| is_comparison).context("press / to search first")?;
            ensure!(tree.find_difference(way), "no other difference on this side");
            return Ok(());
        };
        let mut panes = [self.focus, (self.focus + 1) % self.panes.len()].into_iter();
        let found = panes.find(|&pane| match self.panes[pane].view(self.tab) {
            View::Tree(tree) => tree.find(search, way),
            View::Sheet(sheet) => sheet.find(search, way),
        });
        self.focus = found.context("not found in this tab")?;
        Ok(())
    }

    pub(super) fn part(&mut self, part: Part) -> Option<String> {
        match part {
            Part::Value => self.view().value(),
            Part::Path => Some(self.tree()?.path()),
            Part::Filter => self.tree()?.filter(),
        }
    }

    /// Gives the keys to the pane under the mouse, and the row of it that the mouse is on.
    pub(super) fn point_at(&mut self, position: Position) -> Option<usize> {
        let tab = self.tab;
        let mut rows = self.panes.iter_mut().map(|pane| row_at(pane.view(tab).place().0, position)).enumerate();
        let (pane, row) = rows.find_map(|(pane, row)| Some((pane, row?)))?;
        self.focus = pane;
        Some(row)
    }

    /// Says whether the click was on the selected row.
    pub(super) fn click(&mut self, position: Position) -> Option<bool> {
        if let Some((tab, _)) = self.titles.iter().find(|(_, area)| area.contains(position)) {
            self.tab = *tab;
            return None;
        }
        let focus = self.focus;
        let row = self.point_at(position)?;
        let before = self.view().place().1;
        self.act(Action::Move(Motion::Shown(row))).ok()?;
        Some((focus, before) == (self.focus, self.view().place().1))
    }

    pub(super) fn draw(&mut self, survey: &Survey, mut area: Rect, buffer: &mut Buffer) {
        self.draw_tabs(theme::take_top(&mut area, 1), buffer);
        let Rect { width, height, .. } = area;
        let is_mere_ack = (self.tab, self.focus, self.differences) == (Tab::Body, 0, None)
            && self
                .panes
                .last()
                .is_some_and(|pane| pane.record.kind == Kind::Ack && pane.record.node().text().len() < 16);
        let second = match self.panes.len() {
            1 => Rect::default(),
            _ if is_mere_ack && width >= SIDE_BY_SIDE => theme::take_right(&mut area, width / 4),
            _ if is_mere_ack => theme::take_bottom(&mut area, 4),
            _ if width >= SIDE_BY_SIDE || self.differences.is_some() => theme::take_right(&mut area, width / 2),
            _ => theme::take_bottom(&mut area, self.lower_height(height, survey)),
        };
        for (number, (pane, area)) in self.panes.iter_mut().zip([area, second]).enumerate() {
            let has_focus = number == self.focus;
            let mut inside = theme::frame(&pane.title(), has_focus, area, buffer);
            // In a comparison they would push one side's rows out of line with the other's.
            let most = if self.differences.is_some() { 0 } else { inside.height / 2 };
            theme::paragraphs(&pane.remarks(survey), most, &mut inside, buffer);
            let cursor = (has_focus || self.differences.is_some()).then_some(has_focus);
            pane.draw(self.tab, self.search.as_ref(), cursor, inside, buffer);
        }
    }

    /// The pane with the keys may have two thirds, and each gives the other the rows that it has no use for.
    fn lower_height(&mut self, height: u16, survey: &Survey) -> u16 {
        let [upper, lower] = [0, 1].map(|pane| {
            let rows = self.panes[pane].rows_wanted(self.tab, survey);
            rows.map_or(height, |rows| (rows + 2).min(height.into()) as u16)
        });
        let share = if self.focus == 0 { height - height / 3 } else { height / 3 };
        height - upper.min(share.max(height - lower))
    }

    fn draw_tabs(&mut self, area: Rect, buffer: &mut Buffer) {
        let mut pen = Pen::new(area.width);
        self.titles.clear();
        for (tab, title) in self.tabs() {
            let x = area.right() - pen.room() as u16;
            self.titles.push((tab, Rect { x, width: title.len() as u16 + 2, ..area }));
            match tab == self.tab {
                true => pen.put(&format!("[{title}]"), CHOSEN.patch(BOLD)),
                false => pen.put(&format!(" {title} "), DIM),
            };
        }
        let record = self.record();
        let facts = match self.differences {
            Some(count) => text::pluralize(count as u64, "difference"),
            None => {
                let took =
                    record.took.map(|took| format!(" · took {}", text::format_duration(took))).unwrap_or_default();
                format!("{} · {}{took}", record.time.format_local("%H:%M:%S%.3f"), text::format_size(record.size))
            }
        };
        let path = self.tree().filter(|tree| tree.at > 0).map(|tree| tree.path());
        let path = theme::tail(&path.unwrap_or_default(), pen.gap(2).room());
        if pen.put(&path, BOLD).gap(2).room() >= facts.width() {
            pen.right(&facts, DIM);
        }
        pen.draw(area, 0, buffer);
    }
}
