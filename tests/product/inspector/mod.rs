//! The inspector, driven by keys on a test backend and in a real terminal, and `battle`.

mod battle;
mod screens;
mod steering;
#[cfg(unix)]
mod terminal;

use ratatui::{
    Terminal,
    backend::TestBackend,
    buffer::{Buffer, CellWidth},
    crossterm::event::{Event, KeyCode, KeyModifiers, MouseEvent, MouseEventKind},
};
use regex::Regex;
use shadowtap::{
    games,
    store::{Session, Store},
    tui::{CaptureSetup, Inspector, InspectorOptions, TerminalRequest},
};

use crate::support::eventually;

struct Driver {
    inspector: Inspector,
    terminal: Terminal<TestBackend>,
    /// As it was drawn. The backend keeps old text under the second half of a wide character.
    frame: Buffer,
    /// That of the last key.
    effect: Option<TerminalRequest>,
}

impl Driver {
    fn new(store: &Store, session: &Session, (width, height): (u16, u16), options: InspectorOptions) -> Self {
        let inspector = Inspector::new(store, session, &games::builtin(), options).unwrap();
        let mut driver = Self {
            inspector,
            terminal: Terminal::new(TestBackend::new(width, height)).unwrap(),
            frame: Buffer::default(),
            effect: None,
        };
        driver.screen();
        driver
    }

    /// Types the text. A line feed is Enter, `⎋` is Esc and `⇡` is Up.
    fn press(&mut self, keys: &str) -> &mut Self {
        for key in keys.chars() {
            let named = [('\n', KeyCode::Enter), ('\t', KeyCode::Tab), ('⎋', KeyCode::Esc), ('⇡', KeyCode::Up)];
            let code = named.into_iter().find(|(name, _)| *name == key).map_or(KeyCode::Char(key), |(_, code)| code);
            self.send(Event::Key(code.into()));
        }
        self
    }

    fn point(&mut self, kind: MouseEventKind, column: u16, row: u16) -> &mut Self {
        self.send(Event::Mouse(MouseEvent { kind, column, row, modifiers: KeyModifiers::NONE }));
        self
    }

    fn send(&mut self, event: Event) {
        self.effect = self.inspector.handle_event(&event);
        self.draw();
    }

    fn draw(&mut self) {
        self.inspector.update_until_idle();
        self.frame = self.terminal.draw(|frame| self.inspector.draw(frame)).unwrap().buffer.clone();
    }

    fn screen(&mut self) -> String {
        self.draw();
        let buffer = &self.frame;
        let line = |cells: &[ratatui::buffer::Cell]| {
            let (mut line, mut hidden) = (String::new(), 0);
            for cell in cells {
                line += if hidden == 0 { cell.symbol() } else { "" };
                hidden = if hidden == 0 { cell.cell_width() } else { hidden } - 1;
            }
            line.trim_end().to_owned() + "\n"
        };
        buffer.content.chunks(buffer.area.width.max(1).into()).map(line).collect()
    }

    /// Without what depends on the time zone and the compressor.
    fn snapshot(&mut self) -> String {
        let screen = Regex::new(r"\d\d:\d\d:(\d\d)\b(\.\d+)?( |$)")
            .unwrap()
            .replace_all(&self.screen(), "hh:mm:$1$2$3")
            .into_owned();
        Regex::new(r"[\d.]+ (B|KiB) stored( · .*)?(  .*)?").unwrap().replace(&screen, "[size] stored$2").into()
    }

    #[track_caller]
    fn shows(&mut self, text: &str) -> &mut Self {
        let screen = self.screen();
        assert!(screen.contains(text), "no {text:?} in\n{screen}");
        self
    }

    #[track_caller]
    fn hides(&mut self, text: &str) -> &mut Self {
        let screen = self.screen();
        assert!(!screen.contains(text), "{text:?} in\n{screen}");
        self
    }

    /// For what another thread or process brings about.
    #[track_caller]
    fn awaits(&mut self, text: &str) -> &mut Self {
        eventually(text, || self.screen().contains(text).then_some(()));
        self
    }

    #[track_caller]
    fn copies(&mut self, keys: &str, text: &str) -> &mut Self {
        assert_eq!(self.press(keys).effect, Some(TerminalRequest::Copy(text.into())));
        self
    }
}
