//! Sorts the versions of rows by key, newest first, in bounded memory: sorted runs go to scratch files and are merged.

use std::{
    cmp::Ordering,
    collections::BinaryHeap,
    fs::File,
    io::{self, BufRead, BufReader, BufWriter, Seek},
    iter,
    path::Path,
};

use foldhash::HashMap;
use rayon::prelude::*;

use super::rows_from_record::{Origin, RowKey, RowVersion};
use crate::model::Json;

/// How much memory the versions may take before they go to a scratch file.
pub(super) const MAX_BUFFERED_BYTES: usize = 32 << 20;

/// About how much memory a version takes besides its text.
const VERSION_OVERHEAD_BYTES: usize = 320;

/// How many runs of one size are merged into a larger one, which bounds the number of open files.
const RUNS_PER_MERGE: usize = 32;

/// Versions in sorted order.
type Run = Box<dyn Iterator<Item = io::Result<RowVersion>>>;

pub(super) struct RowSorter<'a> {
    scratch_folder: &'a Path,
    max_buffered_bytes: usize,
    /// Each distinct version, with the newest place where it was seen. Most captures repeat the same rows.
    buffer: HashMap<(RowKey, Json), Origin>,
    buffered_bytes: usize,
    /// The runs on disk, by how many merges made them.
    runs_by_level: Vec<Vec<Run>>,
}

impl<'a> RowSorter<'a> {
    pub(super) fn new(scratch_folder: &'a Path, max_buffered_bytes: usize) -> Self {
        Self {
            scratch_folder,
            max_buffered_bytes,
            buffer: HashMap::default(),
            buffered_bytes: 0,
            runs_by_level: vec![],
        }
    }

    pub(super) fn add(&mut self, RowVersion { key, row, origin }: RowVersion) -> io::Result<()> {
        let size = row.as_str().len() + VERSION_OVERHEAD_BYTES;
        let newest = self.buffer.entry((key, row)).or_insert_with(|| {
            self.buffered_bytes += size;
            origin.clone()
        });
        if origin > *newest {
            *newest = origin;
        }
        if self.buffered_bytes > self.max_buffered_bytes {
            let run = self.take_buffer();
            self.spill(run, 0)?;
        }
        Ok(())
    }

    /// Returns the versions in order. A version that was seen several times may come more than once.
    pub(super) fn finish(mut self) -> io::Result<Run> {
        let last_run = self.take_buffer();
        merge(self.runs_by_level.into_iter().flatten().chain([last_run]).collect())
    }

    fn take_buffer(&mut self) -> Run {
        self.buffered_bytes = 0;
        let mut versions: Vec<RowVersion> =
            self.buffer.drain().map(|((key, row), origin)| RowVersion { key, row, origin }).collect();
        versions.par_sort_unstable_by(by_key_then_newest);
        Box::new(versions.into_iter().map(Ok))
    }

    fn spill(&mut self, run: Run, level: usize) -> io::Result<()> {
        let mut writer = BufWriter::new(tempfile::tempfile_in(self.scratch_folder)?);
        for version in run {
            rmp_serde::encode::write(&mut writer, &version?).map_err(io::Error::other)?;
        }
        let mut file = writer.into_inner()?;
        file.rewind()?;

        if level == self.runs_by_level.len() {
            self.runs_by_level.push(Vec::new());
        }
        let runs = &mut self.runs_by_level[level];
        runs.push(read_run(file));
        if runs.len() == RUNS_PER_MERGE {
            let merged = merge(std::mem::take(runs))?;
            self.spill(merged, level + 1)?;
        }
        Ok(())
    }
}

fn by_key_then_newest(one: &RowVersion, other: &RowVersion) -> Ordering {
    one.key.cmp(&other.key).then_with(|| other.origin.cmp(&one.origin))
}

fn read_run(file: File) -> Run {
    let mut reader = BufReader::new(file);
    Box::new(iter::from_fn(move || match reader.fill_buf() {
        Ok([]) => None,
        Ok(_) => Some(rmp_serde::from_read(&mut reader).map_err(io::Error::other)),
        Err(error) => Some(Err(error)),
    }))
}

/// A run with its next version. The greatest is the one whose version comes first.
struct RunHead {
    next: RowVersion,
    rest: Run,
}

impl Ord for RunHead {
    fn cmp(&self, other: &Self) -> Ordering {
        by_key_then_newest(&other.next, &self.next)
    }
}

impl PartialOrd for RunHead {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for RunHead {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for RunHead {}

fn merge(runs: Vec<Run>) -> io::Result<Run> {
    let mut heads = BinaryHeap::new();
    for run in runs {
        push_run(&mut heads, run)?;
    }
    Ok(Box::new(iter::from_fn(move || {
        let RunHead { next, rest } = heads.pop()?;
        Some(push_run(&mut heads, rest).map(|()| next))
    })))
}

/// Adds a run to `heads`, unless it has ended.
fn push_run(heads: &mut BinaryHeap<RunHead>, mut run: Run) -> io::Result<()> {
    if let Some(next) = run.next().transpose()? {
        heads.push(RunHead { next, rest: run });
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;
    use crate::{
        export::table::rows_from_record::read_rows,
        model::{Body, Record},
        query::parse_path_argument,
    };

    #[test]
    fn a_table_larger_than_the_buffer_comes_out_sorted_with_its_newest_rows_first() {
        let folder = tempfile::tempdir().unwrap();
        let mut sorter = RowSorter::new(folder.path(), 3 * VERSION_OVERHEAD_BYTES);
        let (path, key_paths) = (parse_path_argument(".").unwrap(), [parse_path_argument("id").unwrap()]);
        let mut expected = BTreeMap::new();
        for id in 0..5000_u64 {
            let key = u64::MAX - id * 7919 % 1009;
            let row = Json::from_serialize(&serde_json::json!({"id": key, "seen": id}));
            expected.insert(key, row.clone());
            let record = Record { id, body: Body::Json(row), ..Record::default() };
            for version in read_rows(&record, &path, &key_paths).versions {
                sorter.add(version).unwrap();
            }
        }
        assert_eq!(sorter.runs_by_level.len(), 3);

        let mut versions: Vec<RowVersion> = sorter.finish().unwrap().map(Result::unwrap).collect();
        assert_eq!(versions.len(), 5000);
        versions.dedup_by(|later, first| later.key == first.key);
        assert!(versions.into_iter().map(|version| version.row).eq(expected.into_values()));
    }
}
