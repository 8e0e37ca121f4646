//! Puts in order of time what a file lists by exchange. Steps wait in a temporary file, and only an index in memory.

use std::{
    io::{BufReader, BufWriter, Read, Seek, Write},
    rc::Rc,
};

use anyhow::{Context, Result};
use tempfile::SpooledTempFile;

use super::{
    ImportObserver,
    feed::{Feed, Item},
    input::Input,
};

const IN_MEMORY: usize = 256 << 10;

const FAILED: &str = "cannot write a temporary file to sort it in";

pub(super) struct Sorter {
    file: BufWriter<SpooledTempFile>,
    length: u64,
    order: Vec<Place>,
}

/// Where some steps are, and when they are due.
#[derive(Clone, Copy)]
pub(super) struct Place {
    due: i64,
    offset: u64,
    length: usize,
}

impl Sorter {
    pub(super) fn new() -> Self {
        Self { file: BufWriter::with_capacity(64 << 10, SpooledTempFile::new(IN_MEMORY)), length: 0, order: Vec::new() }
    }

    /// Stores steps that go together, at the time of the first. They are played only once they are scheduled.
    pub(super) fn put(&mut self, items: &[Item]) -> Result<Place> {
        let bytes = rmp_serde::to_vec(items)?;
        self.file.write_all(&bytes).context(FAILED)?;
        let due = items.first().map_or(i64::MIN, |item| item.time.nanos());
        let offset = self.length;
        self.length += bytes.len() as u64;
        Ok(Place { due, offset, length: bytes.len() })
    }

    /// The steps of one connection, which stay in this order whatever their times say.
    pub(super) fn schedule(&mut self, places: impl IntoIterator<Item = Place>) {
        let mut due = i64::MIN;
        for place in places {
            due = due.max(place.due);
            self.order.push(Place { due, ..place });
        }
    }

    /// `input` was read with [`Input::read_to_sort`].
    pub(super) fn finish(mut self, input: &Input) -> Result<Sorted> {
        self.order.sort_by_key(|place| place.due);
        let mut file = self.file.into_inner().map_err(|error| error.into_error()).context(FAILED)?;
        file.rewind()?;
        let (order, watcher) = (self.order.into_iter(), input.watcher.clone());
        Ok(Sorted { file: BufReader::new(file), offset: 0, order, watcher, progress_left: input.size / 2 })
    }
}

impl Place {
    /// Due no earlier than that.
    pub(super) fn after(self, nanos: i64) -> Self {
        Self { due: self.due.max(nanos), ..self }
    }

    pub(super) fn due(self) -> i64 {
        self.due
    }
}

pub(super) struct Sorted {
    file: BufReader<SpooledTempFile>,
    offset: u64,
    order: std::vec::IntoIter<Place>,
    watcher: Rc<dyn ImportObserver>,
    progress_left: u64,
}

impl Feed for Sorted {
    fn read(&mut self, out: &mut Vec<Item>) -> Result<bool> {
        let Some(Place { offset, length, .. }) = self.order.next() else { return Ok(false) };
        let mut bytes = vec![0; length];
        self.file.seek_relative(offset as i64 - self.offset as i64)?;
        self.file.read_exact(&mut bytes)?;
        self.offset = offset + length as u64;
        out.append(&mut rmp_serde::from_slice(&bytes)?);
        let share = self.progress_left / (self.order.len() as u64 + 1);
        self.progress_left -= share;
        self.watcher.advance(share);
        Ok(true)
    }
}
