//! A battle as a flat list of rows, a heading for each turn and a row for each line, rebuilt as the battle grows.

use std::sync::Arc;

use anyhow::Result;

use super::{
    background_reader::{ReadJob, ReadWorker},
    session_stats::SessionStats,
    session_view::SessionView,
};
use crate::{
    decode::Games,
    model::{Finding, Record, RecordId},
    present::{
        self,
        battle::{Battle, BattleStep, CardNames, Turn},
        marks::{Mark, Marks},
    },
    query::{Query, quote},
    store::{ReadPosition, Reader},
};

/// How many records on each side of a given one are searched for a battle.
const NEARBY_RECORDS: usize = 20_000;

/// How many of the newest records are searched for a battle that has just started.
const NEWEST_RECORDS: usize = 64;

/// The battles that have one battle id, and their rows. A room keeps its id over rematches, so there may be several.
pub struct BattleTimeline {
    battle_id: Option<String>,
    worker: ReadWorker<Vec<Battle>>,
    /// The battles, or `None` until the background thread has first read them.
    battles: Option<Vec<Battle>>,
    /// What the findings say about single messages.
    marks: Marks,
    rows: Vec<TimelineRow>,
    /// Whether relays, echoes and gestures are left out of the rows.
    hides_repeats: bool,
}

/// One line of a [`BattleTimeline`].
#[derive(Clone, Copy)]
pub struct TimelineRow {
    /// The position of the row's battle among the timeline's battles.
    battle: usize,
    /// The position in [`Battle::steps`] of the step that the row describes, or of the first step of its turn.
    pub step: usize,
    pub kind: TimelineRowKind,
}

/// What a [`TimelineRow`] shows.
#[derive(Clone, Copy, PartialEq)]
pub enum TimelineRowKind {
    TurnHeading,
    /// The line at this position in [`BattleStep::description`]. A step with no description still has line 0.
    StepLine(usize),
    /// The mark at this position among those of the step.
    Mark(usize),
}

impl TimelineRowKind {
    /// The row that starts a step, and so shows its name and sequence numbers.
    pub const FIRST_LINE: Self = Self::StepLine(0);
}

impl BattleTimeline {
    /// Starts reading the messages that have `battle_id`. With `None`, it reads those that have no battle id.
    pub fn open(view: &SessionView, battle_id: Option<&str>, card_names: &Arc<CardNames>) -> Result<Self> {
        let query: Query = match battle_id {
            Some(id) => format!("battle:{}", quote(id)).parse()?,
            None => "not battle:*".parse()?,
        };
        let scan = BattleScan {
            games: view.games.clone(),
            card_names: card_names.clone(),
            records: Vec::new(),
            position: ReadPosition::default(),
        };
        Ok(Self {
            battle_id: battle_id.map(Into::into),
            worker: ReadWorker::start(&view.store, view.session(), Arc::new(query), scan),
            battles: None,
            marks: Marks::of(view.stats.findings.values(), |cited| Some(cited.id)),
            rows: Vec::new(),
            hides_repeats: false,
        })
    }

    /// Makes the background thread read the messages that were written or revised since it last ran.
    pub fn notify_session_changed(&self) {
        self.worker.notify_session_changed();
    }

    /// Returns whether the background thread is still reading.
    pub fn is_busy(&self) -> bool {
        self.worker.is_busy()
    }

    /// Takes the background thread's latest version of the battles. Returns whether the rows were rebuilt.
    pub fn update(&mut self) -> Result<bool> {
        let Some(battles) = self.worker.take_reports()?.pop() else { return Ok(false) };
        self.battles = Some(battles);
        self.build_rows();
        Ok(true)
    }

    /// Marks the messages anew, after the findings have changed.
    pub fn update_marks(&mut self, stats: &SessionStats) {
        self.marks = Marks::of(stats.findings.values(), |cited| Some(cited.id));
        self.build_rows();
    }

    /// Returns the marks of the step that `row` describes.
    pub fn marks(&self, row: &TimelineRow) -> &[Mark] {
        self.marks.on(self.step(row).record)
    }

    /// Returns whether the battles were read at least once.
    pub fn is_loaded(&self) -> bool {
        self.battles.is_some()
    }

    /// Returns whether this timeline turned out to have no battle, so that one for `other_id` should replace it.
    pub fn should_switch_to(&self, other_id: &str) -> bool {
        self.battles.as_ref().is_some_and(Vec::is_empty) && self.battle_id.as_deref() != Some(other_id)
    }

    /// Hides relays, echoes and gestures, or shows them again.
    pub fn toggle_repeats(&mut self) {
        self.hides_repeats = !self.hides_repeats;
        self.build_rows();
    }

    pub fn rows(&self) -> &[TimelineRow] {
        &self.rows
    }

    /// Returns the battle that `row` belongs to.
    pub fn battle(&self, row: &TimelineRow) -> &Battle {
        &self.battles.as_deref().unwrap_or_default()[row.battle]
    }

    /// Returns the step that `row` describes. For a heading, that is the first step of the turn.
    pub fn step(&self, row: &TimelineRow) -> &BattleStep {
        &self.battle(row).steps[row.step]
    }

    /// Returns the turn that `row` belongs to.
    pub fn turn(&self, row: &TimelineRow) -> &Turn {
        let turns = &self.battle(row).turns;
        &turns[turns.partition_point(|turn| turn.steps.end <= row.step)]
    }

    /// Returns the first finding that cites a message of the turn that `row` belongs to.
    pub fn first_finding_in_turn<'a>(&self, row: &TimelineRow, stats: &'a SessionStats) -> Option<&'a Finding> {
        let steps = &self.battle(row).steps[self.turn(row).steps.clone()];
        steps.iter().find_map(|step| stats.findings_about(step.record).next())
    }

    /// Returns the position of the row whose record is nearest to `id`. Among that record's rows, it prefers one of
    /// the kind `preferred`.
    pub fn nearest_row(&self, id: RecordId, preferred: TimelineRowKind) -> Option<usize> {
        (0..self.rows.len()).min_by_key(|&position| {
            let row = &self.rows[position];
            (self.step(row).record.abs_diff(id), row.kind != preferred)
        })
    }

    /// Returns how many of the listed messages are newer than the record `id`.
    pub fn count_steps_after(&self, id: RecordId) -> usize {
        let first_lines = self.rows.iter().filter(|row| row.kind == TimelineRowKind::FIRST_LINE);
        first_lines.filter(|row| self.step(row).record > id).count()
    }

    fn build_rows(&mut self) {
        self.rows.clear();
        for (position, battle) in self.battles.iter().flatten().enumerate() {
            for turn in &battle.turns {
                let heading =
                    TimelineRow { battle: position, step: turn.steps.start, kind: TimelineRowKind::TurnHeading };
                self.rows.push(heading);

                for step in turn.steps.clone() {
                    let marks = self.marks.on(battle.steps[step].record);
                    if self.hides_repeats && battle.steps[step].is_repeat && marks.is_empty() {
                        continue;
                    }
                    let lines = (0..battle.steps[step].description.len().max(1)).map(TimelineRowKind::StepLine);
                    for kind in lines.chain((0..marks.len()).map(TimelineRowKind::Mark)) {
                        self.rows.push(TimelineRow { battle: position, step, kind });
                    }
                }
            }
        }
    }
}

/// Returns the id of the battle that the record `id` is in, or else of the battle before it, or else of the next.
pub fn battle_id_near(reader: &Reader, id: RecordId) -> Option<String> {
    let before = reader.records_reversed(..=id).take(NEARBY_RECORDS);
    let after = reader.records_within(id..).take(NEARBY_RECORDS);
    before.chain(after).find_map(battle_id_of)
}

/// Returns the id of a battle that is under way at the end of the session.
pub fn newest_battle_id(reader: &Reader) -> Option<String> {
    reader.records_reversed(..).take(NEWEST_RECORDS).find_map(battle_id_of)
}

/// Returns a socket message's battle id. HTTP calls are skipped: the API may know the same battle by another id.
fn battle_id_of(record: Record) -> Option<String> {
    if record.http.is_some() { None } else { record.battle }
}

/// The background job that collects a battle's records. A battle is short, so each step describes all of it again.
struct BattleScan {
    games: Games,
    card_names: Arc<CardNames>,
    records: Vec<Record>,
    position: ReadPosition,
}

impl ReadJob for BattleScan {
    type Report = Vec<Battle>;

    fn step(&mut self, reader: &Reader, changed: &[RecordId]) -> Vec<Battle> {
        let is_battle_record = |record: &Record| present::is_battle_message(&self.games, record);

        // A record that was decoded late may join the battle, or leave it.
        let revised = self.position.revised_ids(changed);
        self.records.retain(|record| revised.binary_search(&record.id).is_err());
        self.records.extend(reader.records_with_ids(revised).filter(is_battle_record));
        self.records.sort_by_key(|record| record.id);

        self.records.extend(self.position.read_new(reader).filter(is_battle_record));
        present::battles(&self.games, &self.records, &self.card_names)
    }

    fn is_done(&self, _reader: &Reader) -> bool {
        true
    }
}
