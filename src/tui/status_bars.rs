//! The lines around every screen: the title, the status and the hints.

use ratatui::{buffer::Buffer, layout::Rect};

use super::{
    feed::Feed,
    key_bindings::{Action, BINDINGS, Scope},
    theme::{ACCENT, BAD, BOLD, CHOSEN, DIM, GOOD, ODD, PLAIN, Pen},
    traffic_screen::Traffic,
};
use crate::{
    model::text::{self, Width},
    proxy::ProxyStatus,
};

/// `unseen` is how many rows have come since the user moved, and `None` while the screen follows.
pub(super) fn draw_title(feed: &Feed, traffic: &Traffic, unseen: Option<usize>, area: Rect, buffer: &mut Buffer) {
    let list = &traffic.list;
    let (state, style) = match (list.percent(), unseen) {
        (Some(percent), _) if list.is_halted() => (format!("stopped at {percent}%"), ODD),
        (Some(percent), _) => (format!("searching {percent}%, Esc stops"), ODD),
        (_, Some(unseen @ 1..)) => (format!("↓ {unseen} new, G follows"), ODD),
        _ if !feed.gauges.is_live => ("stored".into(), DIM),
        (_, Some(_)) => ("paused".into(), PLAIN),
        (_, None) => ("● following".into(), GOOD),
    };
    let counts = format!(" {} of {} · ", list.len(), feed.gauges.records);
    let right = (counts.width() + state.width() + 1) as u16;
    let mut pen = Pen::new(area.width.saturating_sub(right));
    pen.put(" shadowtap ", CHOSEN.patch(BOLD)).gap(1);
    let room = if traffic.filter().is_empty() { pen.room() } else { pen.room() / 3 };
    pen.put(&text::clip(feed.session().name(), room), BOLD).gap(2).put(traffic.filter(), ACCENT);
    Pen::new(area.width)
        .gap(area.width.saturating_sub(right).into())
        .put(&counts, DIM)
        .put(&state, style)
        .draw(area, 0, buffer);
    pen.draw(area, 0, buffer);
}

/// `status` is this process's proxy's, if it has one.
pub(super) fn draw_status(
    feed: &Feed,
    status: Option<&ProxyStatus>,
    breakpoints: &str,
    area: Rect,
    buffer: &mut Buffer,
) {
    let gauges = &feed.gauges;
    let mut facts = Vec::new();
    if let Some(ProxyStatus { listeners, connections, .. }) = status {
        let shown: Vec<String> =
            listeners.iter().take((area.width / 50).max(1).into()).map(ToString::to_string).collect();
        let more = Some(listeners.len() - shown.len()).filter(|&more| more > 0).map(|more| format!(" +{more}"));
        facts.push((shown.join(" ") + &more.unwrap_or_default(), ACCENT));
        facts.push((text::pluralize(*connections as u64, "connection"), if *connections > 0 { GOOD } else { DIM }));
    } else if gauges.is_live {
        facts.push(("captured by another process".into(), ACCENT));
    }
    facts.push((format!("{} stored", text::format_size(gauges.disk_size)), DIM));
    let (marks, findings) = (feed.survey.marked.len() as u64, feed.survey.findings.len() as u64);
    facts.extend((marks > 0).then(|| (text::pluralize(marks, "mark"), ODD)));
    facts.extend((findings > 0).then(|| (format!("! {}", text::pluralize(findings, "finding")), BAD)));
    facts.extend((!breakpoints.is_empty()).then(|| (format!("break on {breakpoints}"), ODD)));

    let mut pen = Pen::new(area.width);
    for (number, (fact, style)) in facts.iter().enumerate() {
        pen.put(if number == 0 { " " } else { " · " }, DIM).put(fact, *style);
    }
    if gauges.is_live {
        let now = format!(" {}/s ", gauges.rate.back().copied().unwrap_or_default());
        let rates: Vec<u64> = gauges.rate.iter().copied().collect();
        let recent = &rates[rates.len().saturating_sub(pen.room().saturating_sub(now.len() + 1))..];
        pen.right(&(sparkline(recent) + &now), ACCENT);
    }
    pen.draw(area, 0, buffer);
}

fn sparkline(values: &[u64]) -> String {
    let highest = values.iter().copied().max().unwrap_or_default().max(1);
    values
        .iter()
        .map(|value| ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'][(value * 7).div_ceil(highest) as usize])
        .collect()
}

pub(super) fn draw_hints(scope: Scope, area: Rect, buffer: &mut Buffer) {
    let last = format!("? keys  q {} ", if scope == Scope::Traffic { "quit" } else { "back" });
    let mut pen = Pen::new(area.width);
    for binding in BINDINGS.iter().filter(|binding| [scope, Scope::Everywhere].contains(&binding.scope)) {
        let key = binding.keys.split(' ').next().unwrap_or_default();
        let is_here = scope == Scope::Battle && binding.action == Action::Battle;
        if !binding.hint.is_empty() && !is_here && key.len() + binding.hint.len() + 3 + last.len() <= pen.room() {
            pen.gap(1).put(key, BOLD).gap(1).put(binding.hint, DIM).gap(1);
        }
    }
    pen.right(&last, PLAIN).draw(area, 0, buffer);
}
