//! Draws the traffic screen's records as a table, with column widths that suit the screen and the visible rows.

use ratatui::{buffer::Buffer, layout::Rect, style::Style};

use super::{
    layout::take_top,
    styled_line::LineBuilder,
    theme::{ANNOTATION, BOLD, DIM, ERROR, NOTICE, PLAIN, SUCCESS, direction_style},
};
use crate::{
    model::{RecordId, text::Width},
    view::{RecordRow, RowCache, Severity, clip_start},
};

/// From this table width on, the size and the time to the answer have columns.
const MIN_WIDTH_FOR_FIGURES: u16 = 72;

const MIN_SIZE_WIDTH: usize = 8;
const MIN_TOOK_WIDTH: usize = 6;

/// The columns that a long name must leave to the summary.
const MIN_SUMMARY_WIDTH: usize = 21;

/// The columns that the name has however narrow the table is.
const MIN_NAME_WIDTH: usize = 14;

/// The columns that the two signs, the arrow and the spaces between cells take.
const FIXED_WIDTH: usize = 7;

/// The widths of the table's columns.
struct ColumnWidths {
    time: usize,
    player: usize,
    name: usize,
    figures: Option<FigureWidths>,
}

/// The widths of the two columns at the right edge, which a narrow table leaves out.
#[derive(Clone, Copy)]
struct FigureWidths {
    size: usize,
    took: usize,
}

/// Draws the headings and the rows of `ids`, which must be loaded in `cache`. `sign_of` returns the character to
/// show before a record, such as the one for a finding.
pub(super) fn draw_record_table(
    cache: &RowCache,
    ids: &[RecordId],
    sign_of: impl Fn(RecordId) -> &'static str,
    mut area: Rect,
    buffer: &mut Buffer,
) {
    let rows: Vec<&RecordRow> = ids.iter().filter_map(|&id| cache.get(id)).collect();
    let widths = ColumnWidths::fit(&rows, area.width);

    let mut headings = LineBuilder::new(area.width);
    headings.spaces(2).column("TIME", widths.time + 2, DIM).column("PLAYER", widths.player, DIM);
    headings.column("NAME", widths.name, DIM).text("SUMMARY", DIM);
    headings.right_aligned(&widths.format_figures("SIZE", "TOOK"), DIM);
    headings.draw(take_top(&mut area, 1), 0, buffer);

    for &id in ids {
        let row_area = take_top(&mut area, 1);
        if let Some(row) = cache.get(id) {
            draw_row(row, sign_of(id), &widths, row_area, buffer);
        }
    }
}

impl ColumnWidths {
    fn fit(rows: &[&RecordRow], table_width: u16) -> Self {
        let (time, player, max_name) = match table_width {
            0..100 => (8, 6, 30),
            100..150 => (12, 9, 36),
            _ => (12, 12, 48),
        };

        let mut figures = FigureWidths { size: MIN_SIZE_WIDTH, took: MIN_TOOK_WIDTH };
        let mut widest_name = MIN_NAME_WIDTH;
        let mut summary = MIN_SUMMARY_WIDTH;
        for row in rows {
            figures.size = figures.size.max(row.size.width());
            figures.took = figures.took.max(took_text(row).width());
            widest_name = widest_name.max(row.name.width());
            // A long name takes room from the summary, but never from the reason for a failure.
            if row.outcome.severity() == Severity::Failure {
                summary = summary.max(row.outcome.label().width());
            }
        }

        let figures = (table_width >= MIN_WIDTH_FOR_FIGURES).then_some(figures);
        let figures_width = figures.map_or(0, |figures| 1 + figures.size + 1 + figures.took);
        let free = usize::from(table_width).saturating_sub(time + player + figures_width + FIXED_WIDTH);
        let name = widest_name.min(free.saturating_sub(summary).clamp(MIN_NAME_WIDTH, max_name));
        Self { time, player, name, figures }
    }

    fn format_figures(&self, size: &str, took: &str) -> String {
        match self.figures {
            Some(widths) => format!(" {size:>0$} {took:>1$}", widths.size, widths.took),
            None => String::new(),
        }
    }
}

fn draw_row(row: &RecordRow, sign: &str, widths: &ColumnWidths, area: Rect, buffer: &mut Buffer) {
    let figures = widths.format_figures(&row.size, took_text(row));
    LineBuilder::new(area.width).right_aligned(&figures, DIM).draw(area, 0, buffer);

    let mut line = LineBuilder::new(area.width - figures.width() as u16);
    line.text(if row.is_marked { "*" } else { " " }, NOTICE).text(sign, ERROR);
    line.column(row.time.get(..widths.time).unwrap_or(&row.time), widths.time, DIM);
    line.column(row.dir.arrow(), 1, direction_style(row.dir));
    line.column(&player_text(row, widths.player), widths.player, direction_style(row.dir));
    line.column(&clip_start(&row.name, widths.name), widths.name, name_style(row));

    let outcome = row.outcome.label();
    if !outcome.is_empty() {
        line.text(&outcome, severity_style(row.outcome.severity())).spaces(1);
    }
    if !row.comment.is_empty() {
        line.text(&row.comment, ANNOTATION.patch(NOTICE)).spaces(1);
    }
    line.text(&row.summary, PLAIN).draw(area, 0, buffer);
}

fn took_text(row: &RecordRow) -> &str {
    match &row.took {
        Some(took) => took,
        None if row.is_awaiting_answer => "…",
        None => "",
    }
}

/// Returns the row's player in at most `width` columns, or its connection if the player is not known.
fn player_text(row: &RecordRow, width: usize) -> String {
    if let Some(player) = &row.player {
        return clip_start(player, width);
    }
    let long_form = format!("conn {}", row.conn);
    if long_form.len() <= width { long_form } else { clip_start(&format!("c {}", row.conn), width) }
}

fn name_style(row: &RecordRow) -> Style {
    match row.outcome.severity() {
        Severity::Normal if row.is_routine => DIM,
        Severity::Normal => BOLD,
        severity => severity_style(severity),
    }
}

fn severity_style(severity: Severity) -> Style {
    match severity {
        Severity::Normal => SUCCESS,
        Severity::Notice => NOTICE,
        Severity::Failure => ERROR,
    }
}
