//! Writes an export in a hidden folder near its path, and moves it into place once it is whole.

use std::{
    fs::{self, File, OpenOptions},
    io::{self, BufWriter},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use foldhash::HashSet;
use rayon::prelude::*;
use serde::Deserialize;
use tempfile::TempDir;

use super::{
    fixtures::{self, ManifestEntry},
    folder_writer::{FolderWriter, create_parent_folder},
    options::{ExportFormat, ExportOptions, STAGING_PREFIX},
};
use crate::files;

const FILE_BUFFER_BYTES: usize = 256 << 10;

/// How many levels of subfolders are searched for the files of an earlier export.
const MAX_FORMAT_DEPTH: usize = 1;

/// An export's output while it is being written. Dropping it without [`Self::publish`] removes what was written.
pub(super) struct StagedOutput<'a> {
    options: &'a ExportOptions,
    staging_folder: TempDir,
}

/// One rename of a file.
struct FileMove {
    from: PathBuf,
    to: PathBuf,
}

impl<'a> StagedOutput<'a> {
    pub(super) fn new(options: &'a ExportOptions) -> Result<Self> {
        ensure_may_write(options)?;
        let out = std::path::absolute(&options.out)?;
        // A move is atomic only within one file system.
        let nearest_folder = out.ancestors().find(|folder| folder.is_dir()).context("its drive does not exist")?;
        let staging_folder = tempfile::Builder::new().prefix(STAGING_PREFIX).tempdir_in(nearest_folder)?;
        if options.keep_secrets {
            files::create_private_folder(staging_folder.path())?;
        }
        Ok(Self { options, staging_folder })
    }

    /// Opens the output of a format that writes one file.
    pub(super) fn file(&self) -> io::Result<BufWriter<File>> {
        Ok(BufWriter::with_capacity(FILE_BUFFER_BYTES, self.open_options().open(self.new_path())?))
    }

    /// Opens the output of a format that writes a folder.
    pub(super) fn folder(&self) -> FolderWriter {
        FolderWriter::new(self.new_path(), self.open_options())
    }

    /// Creates a temporary file on the output's disk, since the system's temporary folder may be in memory.
    pub(super) fn scratch_file(&self) -> io::Result<File> {
        tempfile::tempfile_in(self.staging_folder.path())
    }

    /// Creates or empties a numbered file, which [`Self::place_draft`] can later make a part of the output folder.
    pub(super) fn draft_file(&self, number: usize) -> io::Result<(PathBuf, File)> {
        let path = self.staging_folder.path().join(number.to_string());
        let file = self.open_options().append(false).read(true).write(true).truncate(true).open(&path)?;
        Ok((path, file))
    }

    /// Moves a file from [`Self::draft_file`] to a relative path in the output folder, with `/` between its names.
    pub(super) fn place_draft(&self, draft: &Path, relative_path: &str) -> io::Result<()> {
        let mut path = self.new_path();
        path.extend(relative_path.split('/'));
        move_file(draft, &path)
    }

    /// Moves the output into place. Returns the files of this format that were in the folder before and are still there.
    pub(super) fn publish(self) -> Result<Vec<String>> {
        ensure_may_write(self.options)?;
        let out = &self.options.out;
        if let Some(is_format_path) = self.options.format.folder_path_test()
            && out.is_dir()
        {
            return self.merge_into_folder(is_format_path);
        }

        if out.exists() {
            sync_file(&self.new_path())?;
        }
        move_file(&self.new_path(), out)?;
        Ok(Vec::new())
    }

    /// Where the new file or folder is written.
    fn new_path(&self) -> PathBuf {
        self.staging_folder.path().join("new")
    }

    /// Where the files that the export replaces are kept until it has succeeded.
    fn old_path(&self) -> PathBuf {
        self.staging_folder.path().join("old")
    }

    fn open_options(&self) -> OpenOptions {
        let mut options = if self.options.keep_secrets { files::private_file_options() } else { OpenOptions::new() };
        options.create(true).append(true);
        options
    }

    /// Moves the new files into an existing folder. They replace those of the same names and those that an earlier
    /// manifest lists, and nothing else. Returns the other files there for which `is_format_path` is true.
    fn merge_into_folder(mut self, is_format_path: fn(&str) -> bool) -> Result<Vec<String>> {
        let out = &self.options.out;
        let new_folder = self.new_path();
        let mut new_files = list_files(&new_folder, usize::MAX)?;
        // The old manifest is removed first and the new one comes last, so that a half-changed folder cannot pass as whole.
        new_files.sort_by_key(|name| name == fixtures::MANIFEST);

        let earlier_fixtures = self.earlier_fixtures();
        let existing = list_files(out, MAX_FORMAT_DEPTH)?.into_iter().filter(|name| is_format_path(name));
        let (obsolete, mut kept): (Vec<String>, Vec<String>) =
            existing.partition(|name| earlier_fixtures.contains(name));

        let mut moves = self.plan_removals(new_files.iter().rev().chain(&obsolete))?;
        if !moves.is_empty() {
            new_files.par_iter().try_for_each(|name| sync_file(&new_folder.join(name)))?;
        }
        moves.extend(new_files.iter().map(|name| FileMove { from: new_folder.join(name), to: out.join(name) }));
        self.apply_or_undo(&moves)?;

        for folder in moves.iter().filter_map(|file_move| file_move.from.parent()) {
            if folder != out {
                // This fails, as it should, unless the moves have emptied the folder.
                let _ = fs::remove_dir(folder);
            }
        }

        let new_files: HashSet<String> = new_files.iter().map(|name| name.to_lowercase()).collect();
        kept.retain(|name| !new_files.contains(&name.to_lowercase()));
        kept.sort();
        Ok(kept)
    }

    /// Returns the moves that take those of `names` that exist out of the output folder.
    fn plan_removals<'n>(&self, names: impl Iterator<Item = &'n String>) -> Result<Vec<FileMove>> {
        let mut moves = Vec::new();
        let mut seen = HashSet::default();
        for name in names {
            let path = self.options.out.join(name);
            let Ok(metadata) = fs::symlink_metadata(&path) else { continue };
            ensure!(!metadata.is_dir(), "{} is a folder", path.display());

            // Where letter case does not count, two names may be one file.
            let identity = match fs::canonicalize(&path) {
                Ok(canonical) if metadata.is_file() => canonical,
                _ => path.clone(),
            };
            if seen.insert(identity) {
                moves.push(FileMove { from: path, to: self.old_path().join(name) });
            }
        }
        Ok(moves)
    }

    /// Makes the moves in order. If one fails, it moves the earlier files back.
    fn apply_or_undo(&mut self, moves: &[FileMove]) -> Result<()> {
        for (done, failed) in moves.iter().enumerate() {
            let Err(error) = move_file(&failed.from, &failed.to) else { continue };
            let error = anyhow::Error::new(error).context(format!("cannot move {}", failed.from.display()));

            let mut is_undone = true;
            for earlier in moves[..done].iter().rev() {
                is_undone &= move_file(&earlier.to, &earlier.from).is_ok();
            }
            if is_undone {
                return Err(error);
            }
            self.staging_folder.disable_cleanup(true);
            return Err(error.context(format!("some of its earlier files are now in {}", self.old_path().display())));
        }
        Ok(())
    }

    /// The files that the manifest of an earlier fixtures export lists. Other formats have no manifest, so nothing tells
    /// their files from the user's.
    fn earlier_fixtures(&self) -> HashSet<String> {
        #[derive(Deserialize)]
        struct Manifest {
            files: Vec<ManifestEntry>,
        }

        if !matches!(self.options.format, ExportFormat::Fixtures) {
            return HashSet::default();
        }
        let text = files::read_text(&self.options.out.join(fixtures::MANIFEST)).unwrap_or_default();
        match serde_json::from_str::<Manifest>(&text) {
            Ok(manifest) => manifest.files.into_iter().map(|entry| entry.path).collect(),
            Err(_) => HashSet::default(),
        }
    }
}

fn ensure_may_write(options: &ExportOptions) -> Result<()> {
    ensure!(
        !options.would_replace()? || options.force,
        "it exists already; choose another path, or replace it with --force"
    );
    Ok(())
}

/// Flushes a file to disk. A write can fail as late as this, so it comes before the file that it replaces is removed.
fn sync_file(path: &Path) -> io::Result<()> {
    OpenOptions::new().write(true).open(path)?.sync_all()
}

fn move_file(from: &Path, to: &Path) -> io::Result<()> {
    create_parent_folder(to)?;
    fs::rename(from, to)
}

/// Lists the relative paths of the files in a folder and in `depth` levels of its subfolders.
fn list_files(folder: &Path, depth: usize) -> io::Result<Vec<String>> {
    let mut names = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().into_owned();
        if !entry.file_type()?.is_dir() {
            names.push(name);
        } else if depth > 0 {
            // One of the user's own subfolders may be unreadable.
            let inner_names = list_files(&entry.path(), depth - 1).unwrap_or_default();
            names.extend(inner_names.iter().map(|inner| format!("{name}/{inner}")));
        }
    }
    Ok(names)
}
