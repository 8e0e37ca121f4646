//! Draws one frame of the inspector: the bars and banners, and the screen that is on top.

use ratatui::{
    Frame,
    buffer::Buffer,
    layout::Rect,
    style::{Color, Style},
};

use super::{
    connection_instructions,
    inspector::Inspector,
    intercept::InterceptState,
    layout::{take_bottom, take_top},
    prompt::PROMPT_ROWS,
    status_bars,
    styled_line::LineBuilder,
    theme::{ALARM, ERROR, NOTICE, REVERSED, StyledText},
    widgets::{draw_paragraphs, draw_placeholder, wrap},
};
use crate::store::WriteLoss;

/// The most rows that a message or a question takes at the bottom of the screen.
const MAX_MESSAGE_ROWS: usize = 4;

impl Inspector {
    /// Draws the whole screen into `frame`.
    pub fn draw(&mut self, frame: &mut Frame) {
        let mut area = frame.area();
        let buffer = frame.buffer_mut();

        let new_rows = match &self.battle_screen {
            Some(screen) => screen.rows_since_pause(),
            None => self.traffic.list.rows_since_pause(),
        };
        status_bars::draw_title(&self.view, &self.traffic, new_rows, take_top(&mut area, 1), buffer);

        let mut caret = None;
        if let Some(prompt) = &self.prompt {
            caret = Some(prompt.draw(take_bottom(&mut area, PROMPT_ROWS), buffer));
        } else {
            self.draw_message_or_hints(&mut area, buffer);
            let breakpoints = self.intercept.as_ref().map(InterceptState::breakpoint_query).unwrap_or_default();
            let status_area = take_bottom(&mut area, 1);
            status_bars::draw_status(&self.view, self.proxy_status.as_ref(), &breakpoints, status_area, buffer);
        }

        draw_paragraphs(&self.banners(), area.height / 3, &mut area, buffer);
        self.draw_top_screen(area, buffer);
        if let Some(menu) = &mut self.menu {
            menu.draw(area, buffer);
        }

        if self.is_monochrome {
            buffer.set_style(buffer.area, Style::new().fg(Color::Reset));
        }
        if let Some(caret) = caret {
            frame.set_cursor_position(caret);
        }
    }

    fn draw_top_screen(&mut self, area: Rect, buffer: &mut Buffer) {
        if let Some(screen) = &mut self.record_screen {
            screen.draw(&self.view.stats, area, buffer);
        } else if let Some(screen) = &mut self.battle_screen {
            screen.draw(&self.view.stats, area, buffer);
        } else if self.view.metrics.records == 0 {
            let listeners = self.proxy_status.as_ref().map_or(&[][..], |status| &status.listeners);
            draw_placeholder(
                &connection_instructions::paragraphs(&self.setup, listeners, self.view.metrics.is_live),
                area,
                buffer,
            );
        } else {
            let held = self.intercept.as_ref().map(InterceptState::held_ids).unwrap_or_default();
            self.traffic.draw(&self.view, &held, area, buffer);
        }
    }

    /// Draws the open question, or else the message, or else the key hints, and removes their rows from `area`.
    fn draw_message_or_hints(&self, area: &mut Rect, buffer: &mut Buffer) {
        let (text, style) = if let Some(confirmation) = &self.confirmation {
            (&confirmation.question, ALARM)
        } else if let Some(message) = &self.message {
            (&message.text, message.style)
        } else {
            status_bars::draw_hints(self.screen_scope(), take_bottom(area, 1), buffer);
            return;
        };
        for line in wrap(text, area.width.saturating_sub(2)).iter().take(MAX_MESSAGE_ROWS).rev() {
            LineBuilder::new(area.width).spaces(1).text(line, style).draw(take_bottom(area, 1), 0, buffer);
        }
    }

    /// Returns what shows above every screen: lost records, held messages and failed connections.
    fn banners(&self) -> Vec<StyledText> {
        let mut banners = Vec::new();
        if let Some(status) = &self.proxy_status {
            let loss = &status.loss;
            if let Some(cause) = &loss.cause {
                let text = format!("NOT RECORDING: {cause}. The game goes on; so far {loss}.");
                banners.push(StyledText::new(text, ALARM));
            } else if *loss != WriteLoss::default() {
                banners.push(StyledText::new(format!("Recording again; {loss}."), ERROR));
            }
        }
        if let Some(intercept) = &self.intercept
            && let Some(text) = intercept.banner(self.selected_id())
        {
            banners.push(StyledText::new(text, NOTICE.patch(REVERSED)));
        }
        if let Some(text) = self.warning_banner() {
            banners.push(StyledText::new(text, ERROR));
        }
        banners
    }
}
