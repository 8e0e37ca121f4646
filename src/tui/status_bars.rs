//! The lines around every screen: the title bar, the status bar and the key hints.

use std::net::SocketAddr;

use ratatui::{buffer::Buffer, layout::Rect};

use super::{
    key_bindings::{BINDINGS, KeyAction, KeyScope},
    styled_line::LineBuilder,
    theme::{ACCENT, BOLD, DIM, ERROR, NOTICE, PLAIN, REVERSED, SUCCESS, StyledText},
    traffic_screen::TrafficScreen,
};
use crate::{
    model::text::{self, Width},
    proxy::ProxyStatus,
    view::{FilteredIds, SessionView},
};

/// The status bar names one listener for each this many columns of the screen.
const COLUMNS_PER_LISTENER: u16 = 50;

const SPARKLINE_BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];

/// Draws the session's name, the filter, the number of matches and whether the screen follows new rows.
/// `new_rows` is how many rows have come since the user stopped following, or `None` while following.
pub(super) fn draw_title(
    view: &SessionView,
    traffic: &TrafficScreen,
    new_rows: Option<usize>,
    area: Rect,
    buffer: &mut Buffer,
) {
    let matches = &traffic.list.matches;
    let state = list_state(matches, new_rows, view.metrics.is_live);
    let counts = format!(" {} of {} · ", matches.ids().len(), view.metrics.records);
    let right_width = (counts.width() + state.text.width() + 1) as u16;
    let left_width = area.width.saturating_sub(right_width);

    let mut right = LineBuilder::new(area.width);
    right.spaces(left_width.into()).text(&counts, DIM).text(&state.text, state.style);
    right.draw(area, 0, buffer);

    let filter = traffic.filter_text();
    let mut left = LineBuilder::new(left_width);
    left.text(" shadowtap ", REVERSED.patch(BOLD)).spaces(1);
    let name_width = if filter.is_empty() { left.remaining() } else { left.remaining() / 3 };
    left.text(&text::clip(view.session().name(), name_width), BOLD).spaces(2).text(filter, ACCENT);
    left.draw(area, 0, buffer);
}

fn list_state(matches: &FilteredIds, new_rows: Option<usize>, is_live: bool) -> StyledText {
    if let Some(percent) = matches.percent_searched() {
        if matches.is_stopped() {
            return StyledText::new(format!("stopped at {percent}%"), NOTICE);
        }
        return StyledText::new(format!("searching {percent}%, Esc stops"), NOTICE);
    }
    match new_rows {
        Some(count @ 1..) => StyledText::new(format!("↓ {count} new, G follows"), NOTICE),
        _ if !is_live => StyledText::new("stored", DIM),
        Some(_) => StyledText::new("paused", PLAIN),
        None => StyledText::new("● following", SUCCESS),
    }
}

/// Draws the listeners, the session's size, the counts of marks and findings, the breakpoints and the record rate.
/// `proxy_status` is that of the proxy in this process, if there is one.
pub(super) fn draw_status(
    view: &SessionView,
    proxy_status: Option<&ProxyStatus>,
    breakpoints: &str,
    area: Rect,
    buffer: &mut Buffer,
) {
    let metrics = &view.metrics;
    let mut items = Vec::new();
    if let Some(status) = proxy_status {
        items.push(StyledText::new(format_listeners(&status.listeners, area.width), ACCENT));
        let style = if status.connections > 0 { SUCCESS } else { DIM };
        items.push(StyledText::new(text::pluralize(status.connections as u64, "connection"), style));
    } else if metrics.is_live {
        items.push(StyledText::new("captured by another process", ACCENT));
    }
    items.push(StyledText::new(format!("{} stored", text::format_size(metrics.disk_size)), DIM));
    if !view.stats.marked.is_empty() {
        items.push(StyledText::new(text::pluralize(view.stats.marked.len() as u64, "mark"), NOTICE));
    }
    if !view.stats.findings.is_empty() {
        items.push(StyledText::new(
            format!("! {}", text::pluralize(view.stats.findings.len() as u64, "finding")),
            ERROR,
        ));
    }
    if !breakpoints.is_empty() {
        items.push(StyledText::new(format!("break on {breakpoints}"), NOTICE));
    }

    let mut line = LineBuilder::new(area.width);
    for (position, item) in items.iter().enumerate() {
        let separator = if position == 0 { " " } else { " · " };
        line.text(separator, DIM).text(&item.text, item.style);
    }
    if metrics.is_live {
        let rates: Vec<u64> = metrics.records_per_second.iter().copied().collect();
        let current_rate = format!(" {}/s ", rates.last().copied().unwrap_or_default());
        let bar_count = line.remaining().saturating_sub(current_rate.len() + 1);
        let recent_rates = &rates[rates.len().saturating_sub(bar_count)..];
        line.right_aligned(&(sparkline(recent_rates) + &current_rate), ACCENT);
    }
    line.draw(area, 0, buffer);
}

/// Returns the first few addresses, and then how many were left out.
fn format_listeners(listeners: &[SocketAddr], screen_width: u16) -> String {
    let max_shown = (screen_width / COLUMNS_PER_LISTENER).max(1).into();
    let shown: Vec<String> = listeners.iter().take(max_shown).map(ToString::to_string).collect();
    let mut text = shown.join(" ");
    if listeners.len() > shown.len() {
        text += &format!(" +{}", listeners.len() - shown.len());
    }
    text
}

fn sparkline(values: &[u64]) -> String {
    let highest = values.iter().copied().max().unwrap_or_default().max(1);
    let tallest_bar = SPARKLINE_BARS.len() as u64 - 1;
    values.iter().map(|value| SPARKLINE_BARS[(value * tallest_bar).div_ceil(highest) as usize]).collect()
}

/// Draws as many of the current screen's key hints as fit.
pub(super) fn draw_hints(scope: KeyScope, area: Rect, buffer: &mut Buffer) {
    let fixed_hints = format!("? keys  q {} ", if scope == KeyScope::Traffic { "quit" } else { "back" });
    let mut line = LineBuilder::new(area.width);
    for binding in BINDINGS {
        let applies = binding.scope == scope || binding.scope == KeyScope::Everywhere;
        let opens_this_screen = scope == KeyScope::Battle && binding.action == KeyAction::ToggleBattle;
        if !applies || opens_this_screen || binding.hint.is_empty() {
            continue;
        }

        let key = binding.keys.split(' ').next().unwrap_or_default();
        let width_with_spaces = key.len() + binding.hint.len() + 3;
        if width_with_spaces + fixed_hints.len() <= line.remaining() {
            line.spaces(1).text(key, BOLD).spaces(1).text(binding.hint, DIM).spaces(1);
        }
    }
    line.right_aligned(&fixed_hints, PLAIN).draw(area, 0, buffer);
}
