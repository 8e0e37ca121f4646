//! What each key of the table does.

use anyhow::{Context, Result, bail};

use super::{
    CaptureSetup, Inspector, Question, TerminalRequest,
    battle_screen::BattleView,
    cursor::Motion,
    key_bindings::{Action, Part, Scope},
    menu::{Choice, Menu},
    prompt::{Purpose, name_term},
    record_pane::for_copying,
    record_screen::Detail,
};
use crate::model::{Record, RecordId, text};

/// How far back from the cursor a battle is looked for.
const BATTLE_REACH: usize = 20_000;

impl Inspector {
    pub(super) fn act(&mut self, action: Action) -> Result<Option<TerminalRequest>> {
        if self.menu.is_some() {
            return self.act_in_menu(action).map(|()| None);
        }
        match action {
            Action::Quit if self.scope() == Scope::Traffic && !self.traffic.names_have_focus => return Ok(self.quit()),
            Action::Quit | Action::Back => self.back()?,
            Action::Help => self.menu = Some(Menu::of_keys(self.scope())),
            Action::Copy(part) => return self.part(part).map(|text| Some(TerminalRequest::Copy(text))),
            Action::Mark => {
                let record = self.record()?;
                self.feed.session().mark(record.id, !record.marked)?;
                self.feed.survey.set_mark(record.id, !record.marked);
                self.refresh();
                self.warn_if_marks_are_temporary();
            }
            Action::Comment => {
                let record = self.record()?;
                self.ask(Purpose::Comment(record.id), record.comment.unwrap_or_default());
            }
            Action::Findings if self.feed.survey.findings.is_empty() => {
                let is_file_damaged = self.file.as_ref().is_some_and(|file| file.damage.is_some());
                if is_file_damaged || self.feed.survey.is_damaged {
                    bail!("there are no findings in what could be read, but the source is damaged");
                }
                self.say(if self.feed.survey.is_busy() { "No findings so far." } else { "No findings." })
            }
            Action::Findings => self.menu = Some(Menu::of_findings(self.feed.survey.findings.values())),
            Action::Compare => self.compare()?,
            Action::Battle if self.scope() == Scope::Battle => self.back()?,
            Action::Battle => self.open_battle()?,
            Action::Export => self.choose_format()?,
            Action::Break | Action::Edit | Action::Resume | Action::ResumeAll | Action::Drop | Action::Resend => {
                return self.steer(action);
            }
            _ => match self.scope() {
                Scope::Record => self.act_on_record(action)?,
                Scope::Battle => self.act_on_battle(action)?,
                _ => self.act_on_traffic(action)?,
            },
        }
        Ok(None)
    }

    fn act_in_menu(&mut self, action: Action) -> Result<()> {
        match action {
            Action::Move(motion) => self.menu.iter_mut().for_each(|menu| menu.go(motion)),
            Action::Open => match self.menu.take().and_then(|menu| menu.choice()) {
                Some(Choice::Record(id)) => self.jump_to(id)?,
                Some(Choice::Format(format)) => self.ask_where(format),
                None => {}
            },
            Action::Back | Action::Quit | Action::Help | Action::Findings => self.menu = None,
            _ => {}
        }
        Ok(())
    }

    fn act_on_traffic(&mut self, action: Action) -> Result<()> {
        let traffic = &mut self.traffic;
        match action {
            Action::Move(motion) if traffic.names_have_focus => {
                traffic.names.go(motion, traffic.listed_names(&self.feed.survey).count())
            }
            Action::Open if traffic.names_have_focus => {
                traffic.names_have_focus = false;
                let (name, _) =
                    traffic.listed_names(&self.feed.survey).nth(traffic.names.at).context("nothing was seen yet")?;
                self.apply_filter(&name_term(name))?;
            }
            Action::Move(motion) => traffic.list.go(motion),
            Action::Open => {
                traffic.list.go(Motion::Rows(0));
                self.open_selected()?;
            }
            Action::Filter => self.ask(Purpose::Filter, self.traffic.filter().into()),
            Action::Follow => traffic.list.toggle_following(),
            Action::Heartbeats => traffic.toggle_chatter(),
            Action::Names => traffic.names_have_focus = !traffic.names_have_focus,
            Action::Preview => traffic.flips_preview = !traffic.flips_preview,
            _ => {}
        }
        Ok(())
    }

    fn act_on_battle(&mut self, action: Action) -> Result<()> {
        let Some(battle) = &mut self.battle else { return Ok(()) };
        match action {
            Action::Move(motion) => battle.go(motion),
            Action::Step(by) => battle.step(by),
            Action::Follow => battle.toggle_following(),
            Action::Repeats => battle.toggle_repeats(),
            Action::Cards => battle.has_large_cards = !battle.has_large_cards,
            Action::Open => self.open_selected()?,
            _ => {}
        }
        Ok(())
    }

    fn act_on_record(&mut self, action: Action) -> Result<()> {
        match action {
            Action::Search => self.ask(Purpose::Search, String::new()),
            Action::Filter => {
                let filter = self.part(Part::Filter)?;
                (self.detail, self.battle) = (None, None);
                self.apply_filter(&filter)?;
            }
            Action::Step(by) => {
                let before = self.detail.take();
                match &mut self.battle {
                    Some(battle) => battle.step_message(by),
                    None => self.traffic.list.go(Motion::Rows(by)),
                }
                self.open_selected()?;
                self.detail = self.detail.take().zip(before).map(|(detail, before)| detail.in_place_of(&before));
            }
            _ => self.detail.iter_mut().try_for_each(|detail| detail.act(action))?,
        }
        Ok(())
    }

    fn quit(&mut self) -> Option<TerminalRequest> {
        // The demo's connections are its own players'.
        let status = self.status.as_ref().filter(|_| !matches!(self.setup, CaptureSetup::Demo));
        let connections = status.map_or(0, |status| status.connections);
        let open = text::pluralize(connections as u64, "connection");
        let words = format!("The game is connected, and quitting cuts {open}. Quit? (y/n)");
        self.question = (connections > 0).then_some((Question::Quit, words));
        (connections == 0).then_some(TerminalRequest::Quit)
    }

    /// Undoes the innermost thing that there is to undo.
    fn back(&mut self) -> Result<()> {
        if let Some(detail) = &mut self.detail {
            if !detail.close_value() {
                self.detail = None;
            }
        } else if self.trouble().is_some() && !self.traffic.names_have_focus {
            (self.feed.survey.trouble, self.warning) = (None, None);
        } else if self.battle.take().is_none()
            && !std::mem::take(&mut self.traffic.names_have_focus)
            && !self.traffic.list.halt()
            && !self.traffic.filter().is_empty()
        {
            self.traffic.set_filter("")?;
        }
        Ok(())
    }

    pub(super) fn record(&self) -> Result<Record> {
        self.selected().and_then(|id| self.feed.reader.get(id)).context("no record is selected")
    }

    fn open_selected(&mut self) -> Result<()> {
        let id = self.selected().context("no record is selected")?;
        self.detail = Some(Detail::open(id, &self.feed.reader, &self.feed.games)?);
        Ok(())
    }

    /// Shows that record on the current screen, or opens it where that screen does not list it.
    pub(super) fn jump_to(&mut self, id: RecordId) -> Result<()> {
        let was_open = self.detail.take().is_some();
        self.traffic.names_have_focus = false;
        self.traffic.list.select(id);
        self.battle.iter_mut().for_each(|battle| battle.select(id));
        if was_open || self.selected() != Some(id) {
            self.detail = Some(Detail::open(id, &self.feed.reader, &self.feed.games)?);
        }
        Ok(())
    }

    fn apply_filter(&mut self, filter: &str) -> Result<()> {
        self.remember(filter);
        self.traffic.set_filter(filter)
    }

    fn part(&mut self, part: Part) -> Result<String> {
        match (&mut self.detail, part) {
            (Some(detail), _) => detail.part(part).context("select a field of the body first"),
            (None, Part::Value) => Ok(for_copying(self.record()?.body_json().node())),
            (None, _) => Ok(name_term(&self.record()?.name)),
        }
    }

    pub(super) fn warn_if_marks_are_temporary(&mut self) {
        if self.file.is_some() {
            self.say("Marks and comments on a file last until you quit. Import it to keep them.");
        }
    }

    /// The two marked records, or of more, the two nearest to the cursor.
    fn compare(&mut self) -> Result<()> {
        let mut marked: Vec<RecordId> = self.feed.survey.marked.iter().copied().collect();
        let selected = self.selected().unwrap_or_default();
        marked.sort_by_key(|id| id.abs_diff(selected));
        let [one, other, ..] = marked[..] else { bail!("mark two records with m to compare them") };
        let read = |id| self.feed.reader.get(id).with_context(|| format!("record {id} cannot be read"));
        self.detail = Some(Detail::compare([read(one.min(other))?, read(one.max(other))?], &self.feed.games));
        Ok(())
    }

    /// The battle that the cursor is in, or else the one before it, or else the next.
    fn open_battle(&mut self) -> Result<()> {
        let (reader, selected) = (&self.feed.reader, self.selected().unwrap_or_default());
        let id = (reader.records_reversed(..=selected).take(BATTLE_REACH))
            .chain(reader.records_within(selected..).take(BATTLE_REACH))
            .find_map(battle_of);
        let is_following = self.detail.is_none() && self.traffic.list.unseen().is_none();
        self.battle =
            Some(BattleView::open(&self.feed, id.as_deref(), (!is_following).then_some(selected), &self.cards)?);
        self.detail = None;
        Ok(())
    }

    /// A battle screen that was opened too early shows the battle once it starts.
    pub(super) fn await_battle(&mut self) -> Result<()> {
        if let Some(battle) = self.battle.as_ref().filter(|battle| battle.len() == 0)
            && let Some(id) = self.feed.reader.records_reversed(..).take(64).find_map(battle_of)
            && battle.yields_to(&id)
        {
            self.battle = Some(BattleView::open(&self.feed, Some(&id), None, &self.cards)?);
        }
        Ok(())
    }
}

/// A call to the API may know the same battle by another id.
fn battle_of(record: Record) -> Option<String> {
    record.battle.filter(|_| record.http.is_none())
}
