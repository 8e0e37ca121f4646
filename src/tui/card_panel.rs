//! The panel of the battle screen that shows each player's counters, and their known cards by zone.

use ratatui::{buffer::Buffer, layout::Rect, style::Style};

use super::{
    layout::{take_bottom, take_right},
    styled_line::LineBuilder,
    theme::{ACCENT, BOLD, PLAIN, SUCCESS},
    widgets::{Focus, draw_border},
};
use crate::{
    model::text::{self, Width},
    present::{battle::Battle, board::Counter},
};

/// The style of each of a battle's two players.
pub(super) const SIDE_STYLES: [Style; 2] = [ACCENT, SUCCESS];

const ZONE_WIDTH: usize = 12;

/// Draws both players' cards as they are just after `battle.steps[step]`. The two are side by side in a wide area.
pub(super) fn draw_card_panel(battle: &Battle, step: usize, mut area: Rect, buffer: &mut Buffer) {
    let Rect { width, height, .. } = area;
    let is_wide = width > height * 3;
    let second_area = if is_wide { take_right(&mut area, width / 2) } else { take_bottom(&mut area, height / 2) };
    draw_player_cards(battle, step, 0, area, buffer);
    draw_player_cards(battle, step, 1, second_area, buffer);
}

fn draw_player_cards(battle: &Battle, step: usize, side: usize, area: Rect, buffer: &mut Buffer) {
    let inside = draw_border(&battle.side_title(side), Focus::Unfocused, area, buffer);
    let board = &battle.steps[step].boards[side];
    let counters: Vec<String> = board.counters.iter().map(Counter::to_string).collect();
    LineBuilder::new(inside.width).text(&counters.join("  "), BOLD).draw(inside, 0, buffer);

    let cards_width = usize::from(inside.width).saturating_sub(ZONE_WIDTH + 1);
    let mut screen_row = 1;
    for (position, zone) in board.zones.iter().enumerate() {
        // Each later zone keeps one row.
        let later_zones = board.zones.len() - position - 1;
        let max_lines = usize::from(inside.height).saturating_sub(screen_row + later_zones).max(1);

        let mut heading = zone.size.to_string();
        let cards: Vec<String> = zone.cards.iter().map(ToString::to_string).collect();
        let mut lines = pack_labels(&cards, cards_width, max_lines);
        lines.resize(lines.len().max(1), String::new());
        for labels in lines {
            let mut line = LineBuilder::new(inside.width);
            line.column(&heading, ZONE_WIDTH, SIDE_STYLES[side]).text(&labels, PLAIN);
            line.draw(inside, screen_row, buffer);
            heading.clear();
            screen_row += 1;
        }
    }
}

/// Fills at most `max_lines` lines of `width` columns with card labels. The last line says how many were left out.
fn pack_labels(labels: &[String], width: usize, max_lines: usize) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for (position, label) in labels.iter().enumerate() {
        let is_last_line = lines.len() == max_lines;
        let has_more = position + 1 < labels.len();
        let reserved = if is_last_line && has_more { " +00".len() } else { 0 };
        match lines.last_mut() {
            Some(line) if line.width() + 1 + label.width() + reserved <= width => *line += &format!(" {label}"),
            Some(line) if is_last_line => {
                let left_out = format!(" +{}", labels.len() - position);
                *line = text::clip(line, width.saturating_sub(left_out.len())) + &left_out;
                break;
            }
            _ => lines.push(label.clone()),
        }
    }
    lines
}
