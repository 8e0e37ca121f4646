//! Redraws the screen rows that hold a grapheme of several characters, such as `ｶﾞ` or an emoji with a selector.
//!
//! Terminals disagree on the width of such a grapheme. One that draws it narrower leaves old text in the rest of its
//! cells, and one that draws it wider spoils its neighbours. So rows that have one, or had one, are rewritten.

use std::io::{self, Write};

use ratatui::{
    backend::{Backend, CrosstermBackend},
    buffer::{Buffer, Cell, CellWidth},
    crossterm::{cursor, execute, queue},
};

/// Remembers, from one frame to the next, which screen rows need to be written again.
#[derive(Default)]
pub(super) struct GraphemeRepair {
    /// The rows that had a grapheme of several characters in the last frame.
    affected_rows: Vec<u16>,
}

/// Cells to write again, each with its column and row.
pub(super) struct RepairedCells(Vec<(u16, u16, Cell)>);

impl GraphemeRepair {
    /// Returns the cells to write again after `frame` was drawn. It must be called for every frame.
    pub(super) fn cells_to_repair(&mut self, frame: &Buffer) -> RepairedCells {
        let affected_before = std::mem::take(&mut self.affected_rows);
        let mut repairs = Vec::new();
        for (cells, y) in frame.content.chunks(frame.area.width.max(1).into()).zip(0..) {
            if cells.iter().any(has_several_characters) {
                self.affected_rows.push(y);
            } else if !affected_before.contains(&y) {
                continue;
            }

            let mut x = 0;
            while let Some(cell) = cells.get(usize::from(x)) {
                let end = x + cell.cell_width().max(1);
                if has_several_characters(cell) {
                    let mut blank = cell.clone();
                    blank.set_char(' ');
                    repairs.extend((x..end).map(|x| (x, y, blank.clone())));
                }
                repairs.push((x, y, cell.clone()));
                x = end;
            }
        }
        RepairedCells(repairs)
    }
}

impl RepairedCells {
    /// Writes the cells to the terminal, and leaves its cursor where it was.
    pub(super) fn write(&self, backend: &mut CrosstermBackend<impl Write>) -> io::Result<()> {
        if self.0.is_empty() {
            return Ok(());
        }
        queue!(backend, cursor::SavePosition)?;
        backend.draw(self.0.iter().map(|(x, y, cell)| (*x, *y, cell)))?;
        execute!(backend, cursor::RestorePosition)
    }
}

fn has_several_characters(cell: &Cell) -> bool {
    cell.symbol().chars().nth(1).is_some()
}
