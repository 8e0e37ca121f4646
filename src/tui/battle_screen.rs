//! The battle screen: both players' messages by turn, and where the cards are at the selected one.

use std::sync::Arc;

use anyhow::Result;
use ratatui::{buffer::Buffer, layout::Rect, style::Style};

use super::{
    cursor::{Cursor, Motion},
    feed::Feed,
    session_stats::Survey,
    theme::{self, ACCENT, BAD, BOLD, DIM, GOOD, PLAIN, Pen},
    worker::{Job, Worker, records_of},
};
use crate::{
    decode::Games,
    model::{Record, RecordId, text, text::Width},
    present,
    present::battle::{Battle, BattleStep, CardNames, SIDE_LABELS},
    query::{Query, quote},
    store::Reader,
};

const SIDE_STYLES: [Style; 2] = [ACCENT, GOOD];

/// From this width, the cards are beside the timeline and not under it.
const WIDE: u16 = 120;

// Widths of columns.
const NAME: usize = 14;
const COUNTER: usize = 7;
const ZONE: usize = 11;

pub(super) struct BattleView {
    id: Option<String>,
    worker: Worker<Vec<Battle>>,
    /// `None` until they are read.
    battles: Option<Vec<Battle>>,
    rows: Vec<Row>,
    pub(super) cursor: Cursor,
    /// The record to stay at, or `None` to follow.
    anchor: Option<RecordId>,
    /// The last message when the user stopped following.
    left_at: Option<RecordId>,
    folds_repeats: bool,
    pub(super) has_large_cards: bool,
}

/// A line of the timeline.
struct Row {
    battle: usize,
    /// The one that it tells, or the first of the turn that it heads.
    moment: usize,
    /// Which of the moment's lines; `None` for a heading.
    line: Option<usize>,
}

/// A battle is short, so it is told afresh whenever it has grown.
struct Telling {
    games: Games,
    names: Arc<CardNames>,
    records: Vec<Record>,
    seen: RecordId,
}

impl Job for Telling {
    type Report = Vec<Battle>;

    fn step(&mut self, reader: &Reader, changed: &[RecordId]) -> Vec<Battle> {
        // A record that was decoded late may join the battle, or leave it.
        let revised = &changed[..changed.partition_point(|&id| id <= self.seen)];
        self.records.retain(|record| revised.binary_search(&record.id).is_err());
        self.records
            .extend(records_of(reader, revised).filter(|record| present::is_battle_message(&self.games, record)));
        self.records.sort_by_key(|record| record.id);
        self.records.extend(
            reader.records_within(self.seen + 1..).filter(|record| present::is_battle_message(&self.games, record)),
        );
        self.seen = reader.last_id().unwrap_or_default();
        present::battles(&self.games, &self.records, &self.names)
    }

    fn is_done(&self, _reader: &Reader) -> bool {
        true
    }
}

impl BattleView {
    /// The battle of that id, or that of the messages which have none.
    pub(super) fn open(
        feed: &Feed,
        id: Option<&str>,
        anchor: Option<RecordId>,
        names: &Arc<CardNames>,
    ) -> Result<Self> {
        let query: Query = id.map_or("not battle:*".into(), |id| format!("battle:{}", quote(id))).parse()?;
        let telling = Telling { games: feed.games.clone(), names: names.clone(), records: Vec::new(), seen: 0 };
        Ok(Self {
            id: id.map(Into::into),
            worker: Worker::start(&feed.store, feed.session(), Arc::new(query), telling),
            battles: None,
            rows: Vec::new(),
            cursor: Cursor::default(),
            anchor,
            left_at: anchor.map(|_| feed.newest()),
            folds_repeats: false,
            has_large_cards: false,
        })
    }

    /// Whether it has no battle to show, and the traffic has moved on to that other id.
    pub(super) fn yields_to(&self, id: &str) -> bool {
        self.battles.as_ref().is_some_and(Vec::is_empty) && self.id.as_deref() != Some(id)
    }

    pub(super) fn nudge(&self) {
        self.worker.nudge();
    }

    pub(super) fn is_busy(&self) -> bool {
        self.worker.is_busy()
    }

    /// Says whether it was told anew.
    pub(super) fn update(&mut self) -> Result<bool> {
        let Some(battles) = self.worker.reports()?.pop() else { return Ok(false) };
        let line = self.rows.get(self.cursor.at).map(|row| row.line);
        self.battles = Some(battles);
        self.lay_out(line.unwrap_or(Some(0)));
        Ok(true)
    }

    pub(super) fn toggle_repeats(&mut self) {
        self.folds_repeats = !self.folds_repeats;
        self.lay_out(Some(0));
    }

    /// Puts the cursor on that line of the anchor.
    fn lay_out(&mut self, line: Option<usize>) {
        self.rows.clear();
        for (battle, told) in self.battles.iter().flatten().enumerate() {
            for turn in &told.turns {
                self.rows.push(Row { battle, moment: turn.steps.start, line: None });
                for moment in turn.steps.clone().filter(|&moment| !(self.folds_repeats && told.steps[moment].is_repeat))
                {
                    let lines = 0..told.steps[moment].description.len().max(1);
                    self.rows.extend(lines.map(|line| Row { battle, moment, line: Some(line) }));
                }
            }
        }
        let distance = |anchor: RecordId, row: &Row| (self.moment(row).1.record.abs_diff(anchor), row.line != line);
        let nearest = |anchor| (0..self.rows.len()).min_by_key(|&row| distance(anchor, &self.rows[row]));
        self.cursor.at = self.anchor.and_then(nearest).unwrap_or(self.rows.len().saturating_sub(1));
    }

    fn moment(&self, row: &Row) -> (&Battle, &BattleStep) {
        let battle = &self.battles.as_deref().unwrap_or_default()[row.battle];
        (battle, &battle.steps[row.moment])
    }

    pub(super) fn len(&self) -> usize {
        self.rows.len()
    }

    pub(super) fn selected(&self) -> Option<RecordId> {
        Some(self.moment(self.rows.get(self.cursor.at)?).1.record)
    }

    pub(super) fn select(&mut self, id: RecordId) {
        self.stay_at(Some(id));
        self.lay_out(Some(0));
    }

    pub(super) fn go(&mut self, motion: Motion) {
        self.cursor.go(motion, self.rows.len());
        self.stay_at(self.selected().filter(|_| motion != Motion::Last));
    }

    fn stay_at(&mut self, anchor: Option<RecordId>) {
        let last = self.rows.last().map(|row| self.moment(row).1.record);
        (self.anchor, self.left_at) = (anchor, anchor.and(self.left_at.or(last)));
    }

    /// How many messages have come since the user moved; `None` while following.
    pub(super) fn unseen(&self) -> Option<usize> {
        let messages = self.rows.iter().filter(|row| row.line == Some(0));
        self.left_at.map(|left| messages.filter(|row| self.moment(row).1.record > left).count())
    }

    pub(super) fn toggle_following(&mut self) {
        self.go(if self.anchor.is_some() { Motion::Last } else { Motion::Rows(0) });
    }

    /// To the heading of the next turn, or the one before.
    pub(super) fn step(&mut self, by: isize) {
        let at = self.cursor.at;
        let mut headings = (0..self.rows.len()).filter(|&row| self.rows[row].line.is_none());
        if let Some(row) = if by > 0 { headings.find(|&row| row > at) } else { headings.rfind(|&row| row < at) } {
            self.cursor.top = row;
            self.go(Motion::Rows(row as isize - at as isize));
        }
    }

    /// To the next message, or the one before.
    pub(super) fn step_message(&mut self, by: isize) {
        let from = self.selected();
        while self.selected() == from && self.cursor.at.checked_add_signed(by).is_some_and(|row| row < self.len()) {
            self.go(Motion::Rows(by));
        }
    }

    pub(super) fn draw(&mut self, survey: &Survey, mut area: Rect, buffer: &mut Buffer) {
        let Some(row) = self.rows.get(self.cursor.at) else {
            let words =
                if self.battles.is_none() { "Reading the battle…" } else { "No battle has been played here yet." };
            return Pen::new(area.width).gap(2).put(words, DIM).draw(area, 1, buffer);
        };
        let (Rect { width, height, .. }, battle) = (area, self.moment(row).0);
        Pen::new(width).gap(1).put(&battle.title(), BOLD).draw(theme::take_top(&mut area, 1), 0, buffer);
        let cards = match (width >= WIDE, self.has_large_cards) {
            (true, is_large) => theme::take_right(&mut area, if is_large { width / 2 } else { width * 3 / 10 }),
            (false, is_large) => theme::take_bottom(&mut area, if is_large { height * 3 / 4 } else { height / 3 + 1 }),
        };
        draw_cards(battle, row.moment, cards, buffer);
        let mut pen = Pen::new(area.width);
        pen.gap(7)
            .column("MESSAGE", NAME, DIM)
            .put(&battle.counters.map(|name| format!("{name:>COUNTER$} ")).concat(), DIM);
        pen.draw(theme::take_top(&mut area, 1), 0, buffer);
        for (line, row) in self.cursor.show(area, self.rows.len()).enumerate() {
            self.line(&self.rows[row], survey, area.width).draw(area, line, buffer);
        }
        theme::select(area, self.cursor.at - self.cursor.top, true, buffer);
    }

    fn line(&self, row: &Row, survey: &Survey, width: u16) -> Pen {
        let ((battle, moment), mut pen) = (self.moment(row), Pen::new(width));
        let Some(line) = row.line else {
            let turn = &battle.turns[battle.turns.partition_point(|turn| turn.steps.end <= row.moment)];
            let mut moments = battle.steps[turn.steps.clone()].iter();
            let finding = moments.find_map(|moment| survey.about(moment.record).next());
            pen.put("── ", DIM).put(&turn.title, if finding.is_some() { BAD } else { BOLD }).gap(1);
            if let Some(finding) = finding {
                pen.put(&format!("! {}: ", finding.rule), BAD).put(&finding.message, BAD).gap(1);
            }
            pen.put(&"─".repeat(pen.room()), DIM);
            return pen;
        };
        let style = if moment.is_repeat { DIM } else { PLAIN };
        if line == 0 {
            let mark = if survey.marked.contains(&moment.record) { "*" } else { " " };
            pen.put(mark, theme::ODD).put(survey.about(moment.record).next().map_or(" ", |_| "!"), BAD);
            pen.column(&moment.sender_label(), 4, SIDE_STYLES[moment.side]);
            pen.column(&moment.name, NAME, if moment.is_repeat { DIM } else { BOLD });
            pen.put(&moment.counter_columns(COUNTER), DIM);
        } else {
            pen.gap(7 + NAME + 1 + 2 * (COUNTER + 1) + 2);
        }
        pen.put(moment.description.get(line).map_or("", String::as_str), style);
        pen
    }
}

/// Beside each other where the area is wider than tall.
fn draw_cards(battle: &Battle, moment: usize, mut area: Rect, buffer: &mut Buffer) {
    let Rect { width, height, .. } = area;
    let second = match width > height * 3 {
        true => theme::take_right(&mut area, width / 2),
        false => theme::take_bottom(&mut area, height / 2),
    };
    for (side, area) in [area, second].into_iter().enumerate() {
        let inside = theme::frame(&format!("{} {}", SIDE_LABELS[side], battle.players[side]), false, area, buffer);
        let zones = battle.cards_at(moment, side);
        if zones.is_empty() {
            Pen::new(inside.width).put("No card is known yet.", DIM).draw(inside, 0, buffer);
        }
        let mut line = 0;
        for (number, (zone, cards)) in zones.iter().enumerate() {
            let heading = format!("{zone} {}", cards.len());
            // Each later zone keeps a line.
            let most = usize::from(inside.height).saturating_sub(line + zones.len() - number - 1).max(1);
            let lines = pack(cards, usize::from(inside.width).saturating_sub(ZONE + 1), most);
            for (number, cards) in lines.iter().enumerate() {
                let mut pen = Pen::new(inside.width);
                pen.column(if number == 0 { &heading } else { "" }, ZONE, SIDE_STYLES[side]).put(cards, PLAIN);
                pen.draw(inside, line, buffer);
                line += 1;
            }
        }
    }
}

/// As many to a line as fit, and then how many were left out.
fn pack(cards: &[&str], width: usize, most: usize) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for (number, card) in cards.iter().enumerate() {
        let is_full = lines.len() == most;
        let reserved = if is_full && number + 1 < cards.len() { " +00".len() } else { 0 };
        match lines.last_mut() {
            Some(line) if line.width() + 1 + card.width() + reserved <= width => *line += &format!(" {card}"),
            Some(line) if is_full => {
                let more = format!(" +{}", cards.len() - number);
                *line = text::clip(line, width.saturating_sub(more.len())) + &more;
                break;
            }
            _ => lines.push((*card).into()),
        }
    }
    lines
}
