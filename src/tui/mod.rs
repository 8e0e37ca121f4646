//! The inspector. `docs/inspector.md` is its manual.
//!
//! An [`Inspector`] takes events and draws into a frame, and knows no terminal: [`run`] gives it one.
//! It keeps ids and not records, reads what is slow on `worker` threads, and draws only what shows.

mod actions;
mod battle_screen;
mod cursor;
mod export;
mod feed;
mod grapheme_repair;
mod input;
mod intercept;
mod key_bindings;
mod matches;
mod menu;
mod prompt;
mod record_list;
mod record_pane;
mod record_screen;
mod record_table;
mod session_stats;
mod status_bars;
mod terminal;
mod text_view;
mod theme;
mod traffic_screen;
mod tree;
mod tree_view;
mod welcome;
mod worker;

use std::{
    path::PathBuf,
    sync::{Arc, mpsc::Receiver},
    time::Duration,
};

use anyhow::Result;
use ratatui::{
    Frame,
    buffer::Buffer,
    layout::Rect,
    style::{Color, Style},
};
pub use terminal::run;
pub use welcome::CaptureSetup;

use self::{
    battle_screen::BattleView,
    export::Export,
    feed::Feed,
    intercept::Steering,
    key_bindings::Scope,
    menu::Menu,
    prompt::Prompt,
    record_screen::Detail,
    theme::{ALARM, BAD, CHOSEN, ODD, Pen},
    traffic_screen::Traffic,
};
use crate::{
    decode::Games,
    export::ExportOptions,
    model::RecordId,
    present::battle::CardNames,
    proxy::{Controls, ProxyStatus},
    store::{Session, Store},
};

#[derive(Default)]
pub struct InspectorOptions {
    pub cards: CardNames,
    pub is_monochrome: bool,
    /// Of the proxy that records the session, where that is in this process.
    pub controls: Option<Controls>,
    pub setup: CaptureSetup,
    /// What the server that the session is recorded from complains of.
    pub warnings: Option<Receiver<String>>,
    /// Set where the session is only a temporary copy of a file.
    pub file: Option<OpenedFile>,
}

/// A file that is inspected without having been imported.
pub struct OpenedFile {
    /// The first place in it that could not be read.
    pub damage: Option<String>,
}

/// What only the terminal's owner can do.
#[derive(Debug, PartialEq)]
pub enum TerminalRequest {
    Quit,
    Copy(String),
    /// Open that file in the user's editor.
    Edit(PathBuf),
}

/// What `y` agrees to.
enum Question {
    Quit,
    Replace(ExportOptions),
}

pub struct Inspector {
    feed: Feed,
    cards: Arc<CardNames>,
    is_monochrome: bool,
    /// This process's proxy's, if it has one.
    status: Option<ProxyStatus>,
    steering: Option<Steering>,
    setup: CaptureSetup,
    warnings: Option<Receiver<String>>,
    /// The latest, until Esc.
    warning: Option<String>,
    export: Option<Export>,
    file: Option<OpenedFile>,

    // The screens. Each covers those before it.
    traffic: Traffic,
    battle: Option<BattleView>,
    detail: Option<Detail>,
    menu: Option<Menu>,

    prompt: Option<Prompt>,
    /// Queries that were accepted, oldest first.
    history: Vec<String>,
    /// With its words.
    question: Option<(Question, String)>,
    /// It shows until the next key.
    message: Option<(String, Style)>,
}

impl Inspector {
    pub fn new(store: &Store, session: &Session, games: &Games, options: InspectorOptions) -> Result<Self> {
        Ok(Self {
            feed: Feed::open(store, session, games)?,
            cards: options.cards.into(),
            is_monochrome: options.is_monochrome,
            status: None,
            setup: options.setup,
            warnings: options.warnings,
            warning: None,
            export: None,
            steering: options.controls.map(Steering::new),
            traffic: Traffic::new(),
            battle: None,
            detail: None,
            menu: None,
            prompt: None,
            history: Vec::new(),
            question: None,
            message: options.file.as_ref().and_then(|file| Some((file.damage.clone()?, BAD))),
            file: options.file,
        })
    }

    /// Says whether it differs from the last.
    pub fn set_status(&mut self, status: ProxyStatus) -> bool {
        self.status.replace(status) != self.status
    }

    /// Takes in what was recorded or found since. Says whether the screen needs drawing.
    pub fn update(&mut self) -> bool {
        self.traffic.search_if_needed(&mut self.feed);
        // The workers' news comes first, so that the reader has every record that they name.
        let battle = self.battle.as_mut().map_or(Ok(false), BattleView::update);
        let news = [self.traffic.list.update(), self.feed.survey.update(), battle];
        let has_news = news.into_iter().fold(false, |any, news| self.or_complain(news).unwrap_or(true) | any);
        let damage = self.feed.reader.take_damage_warnings().pop().map(|damage| self.message = Some((damage, BAD)));
        let has_held = self.steering.as_mut().is_some_and(Steering::update);
        let warning = self.warnings.iter().flat_map(Receiver::try_iter).last().map(|last| self.warning = Some(last));
        let has_news = self.refresh() | has_news;
        if has_news {
            let awaited = self.await_battle();
            self.or_complain(awaited);
        }
        self.report_export() | self.feed.measure() | has_held | has_news | damage.or(warning).is_some()
    }

    fn report_export(&mut self) -> bool {
        let has_ended = self.export.as_ref().is_some_and(Export::is_finished);
        if has_ended && let Some(words) = self.finish_export().and_then(|ended| self.or_complain(ended)) {
            self.say(words);
        }
        has_ended
    }

    fn refresh(&mut self) -> bool {
        let Some(changed) = self.feed.refresh() else { return false };
        self.traffic.forget(&changed);
        self.traffic.list.nudge(self.feed.newest());
        self.battle.iter().for_each(BattleView::nudge);
        self.detail.iter_mut().for_each(|detail| detail.refresh(&changed, &self.feed.reader, &self.feed.games));
        true
    }

    fn is_busy(&self) -> bool {
        self.export.is_some()
            || self.traffic.list.is_busy()
            || self.feed.survey.is_busy()
            || self.battle.as_ref().is_some_and(BattleView::is_busy)
    }

    /// How long until [`Self::update`] is worth calling again.
    fn patience(&self) -> Duration {
        Duration::from_millis(match self.feed.gauges.is_live {
            _ if self.traffic.list.is_busy() => 15,
            is_live if is_live || self.is_busy() => 80,
            _ => 1000,
        })
    }

    /// Updates until nothing is left to read.
    pub fn update_until_idle(&mut self) {
        while self.is_busy() | self.update() | self.is_busy() {
            std::thread::sleep(Duration::from_millis(1));
        }
    }

    pub fn draw(&mut self, frame: &mut Frame) {
        let (mut area, buffer) = (frame.area(), frame.buffer_mut());
        let unseen = self.battle.as_ref().map_or_else(|| self.traffic.list.unseen(), BattleView::unseen);
        status_bars::draw_title(&self.feed, &self.traffic, unseen, theme::take_top(&mut area, 1), buffer);
        let mut caret = None;
        if let Some(prompt) = &self.prompt {
            caret = Some(prompt.draw(theme::take_bottom(&mut area, 2), buffer));
        } else {
            self.draw_last_lines(&mut area, buffer);
            let breakpoints = self.steering.as_ref().map(Steering::breakpoints).unwrap_or_default();
            status_bars::draw_status(
                &self.feed,
                self.status.as_ref(),
                &breakpoints,
                theme::take_bottom(&mut area, 1),
                buffer,
            );
        }
        theme::paragraphs(&self.banners(), area.height / 3, &mut area, buffer);
        match (&mut self.detail, &mut self.battle) {
            (Some(detail), _) => detail.draw(&self.feed.survey, area, buffer),
            (_, Some(battle)) => battle.draw(&self.feed.survey, area, buffer),
            _ if self.feed.gauges.records == 0 => {
                let listeners = self.status.as_ref().map_or(&[][..], |status| &status.listeners);
                traffic_screen::notice(
                    &welcome::paragraphs(&self.setup, listeners, self.feed.gauges.is_live),
                    area,
                    buffer,
                );
            }
            _ => self.traffic.draw(
                &self.feed,
                &self.steering.as_ref().map(Steering::ids).unwrap_or_default(),
                area,
                buffer,
            ),
        }
        self.menu.iter_mut().for_each(|menu| menu.draw(area, buffer));
        if self.is_monochrome {
            buffer.set_style(buffer.area, Style::new().fg(Color::Reset));
        }
        caret.into_iter().for_each(|caret| frame.set_cursor_position(caret));
    }

    fn draw_last_lines(&self, area: &mut Rect, buffer: &mut Buffer) {
        let message = self.message.as_ref().map(|(words, style)| (words, style));
        let Some((message, style)) = self.question.as_ref().map(|(_, words)| (words, &ALARM)).or(message) else {
            return status_bars::draw_hints(self.scope(), theme::take_bottom(area, 1), buffer);
        };
        for line in theme::wrap(message, area.width.saturating_sub(2)).iter().take(4).rev() {
            Pen::new(area.width).gap(1).put(line, *style).draw(theme::take_bottom(area, 1), 0, buffer);
        }
    }

    fn banners(&self) -> Vec<(String, Style)> {
        let loss = self.status.as_ref().map(|status| &status.loss).and_then(|loss| match &loss.cause {
            Some(cause) => Some((format!("NOT RECORDING: {cause}. The game goes on; so far {loss}."), ALARM)),
            None => (*loss != Default::default()).then(|| (format!("Recording again; {loss}."), BAD)),
        });
        let held = self.steering.as_ref().and_then(|steering| steering.banner(self.selected()));
        loss.into_iter()
            .chain(held.map(|held| (held, ODD.patch(CHOSEN))))
            .chain(self.trouble().map(|trouble| (trouble, BAD)))
            .collect()
    }

    /// Why the last connection failed, with its cure; or else the last warning.
    fn trouble(&self) -> Option<String> {
        let failed = self
            .feed
            .survey
            .trouble
            .as_ref()
            .map(|record| format!("{}: {}", record.name, record.all_notes().collect::<Vec<_>>().join("; ")));
        let words =
            failed.or(self.warning.clone()).filter(|_| self.feed.gauges.is_live && self.scope() == Scope::Traffic)?;
        Some(format!("{words} (Esc hides this)"))
    }

    fn scope(&self) -> Scope {
        match (&self.detail, &self.battle) {
            (Some(_), _) => Scope::Record,
            (_, Some(_)) => Scope::Battle,
            _ => Scope::Traffic,
        }
    }

    /// The record that the cursor is on, on whichever screen shows.
    fn selected(&self) -> Option<RecordId> {
        match (&self.detail, &self.battle) {
            (Some(detail), _) => Some(detail.record().id),
            (_, Some(battle)) => battle.selected(),
            _ => self.traffic.list.selected(),
        }
    }

    fn say(&mut self, message: impl Into<String>) {
        self.message = Some((message.into(), theme::GOOD));
    }

    /// Nothing that goes wrong ends the inspector: the game may be running through it.
    fn or_complain<T>(&mut self, result: Result<T>) -> Option<T> {
        result.inspect_err(|error| self.message = Some((format!("{error:#}"), BAD))).ok()
    }
}
