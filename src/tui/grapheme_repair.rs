//! Terminals disagree on the width of a cluster of characters, such as `ｶﾞ` or an emoji with a selector. One that
//! draws it narrower leaves old text in the rest of its cells, and one that draws it wider spoils its neighbours.
//! So rows that have a cluster, or had one, are written again whole.

use std::io::{self, Write};

use ratatui::{
    backend::{Backend, CrosstermBackend},
    buffer::{Buffer, Cell, CellWidth},
    crossterm::{cursor, execute, queue},
};

#[derive(Default)]
pub(super) struct Clusters {
    /// Those that had one in the last frame.
    rows: Vec<u16>,
}

/// Cells to write, each at its column and row.
pub(super) struct Repairs(Vec<(u16, u16, Cell)>);

impl Clusters {
    /// For each frame that was drawn.
    pub(super) fn repairs(&mut self, frame: &Buffer) -> Repairs {
        let (before, mut repairs) = (std::mem::take(&mut self.rows), Vec::new());
        for (cells, y) in frame.content.chunks(frame.area.width.max(1).into()).zip(0..) {
            if cells.iter().any(is_cluster) {
                self.rows.push(y);
            } else if !before.contains(&y) {
                continue;
            }
            let mut x = 0;
            while let Some(cell) = cells.get(usize::from(x)) {
                let end = x + cell.cell_width().max(1);
                if is_cluster(cell) {
                    repairs.extend((x..end).map(|x| (x, y, cell.clone().set_char(' ').clone())));
                }
                repairs.push((x, y, cell.clone()));
                x = end;
            }
        }
        Repairs(repairs)
    }
}

impl Repairs {
    pub(super) fn write(&self, backend: &mut CrosstermBackend<impl Write>) -> io::Result<()> {
        if self.0.is_empty() {
            return Ok(());
        }
        queue!(backend, cursor::SavePosition)?;
        backend.draw(self.0.iter().map(|(x, y, cell)| (*x, *y, cell)))?;
        execute!(backend, cursor::RestorePosition)
    }
}

fn is_cluster(cell: &Cell) -> bool {
    cell.symbol().chars().nth(1).is_some()
}
