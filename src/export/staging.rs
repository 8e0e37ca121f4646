//! Output is written under a hidden name beside its place, and moved there once it is whole.

use std::{
    fs::{self, File, OpenOptions},
    io::{self, BufWriter, Write},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};
use foldhash::{HashMap, HashSet};
use rayon::prelude::*;
use serde::Deserialize;
use tempfile::TempDir;

use super::{
    ExportFormat, ExportOptions,
    fixtures::{self, ManifestEntry},
};
use crate::files;

/// How much a folder's files may hold in memory, all together.
const MAX_BUFFERED_BYTES: usize = 1 << 20;

pub(super) struct StagedOutput<'a> {
    options: &'a ExportOptions,
    /// Goes with all that is in it, unless that has been moved out.
    scratch: TempDir,
}

impl<'a> StagedOutput<'a> {
    pub(super) fn new(options: &'a ExportOptions) -> Result<Self> {
        refuse_to_overwrite(options)?;
        let out = std::path::absolute(&options.out)?;
        // A move is atomic only within one file system.
        let near = out.ancestors().find(|folder| folder.is_dir()).context("its drive does not exist")?;
        let scratch = tempfile::Builder::new().prefix(".shadowtap-draft-").tempdir_in(near)?;
        if options.keep_secrets {
            files::create_private_folder(scratch.path())?;
        }
        Ok(Self { options, scratch })
    }

    fn path(&self) -> PathBuf {
        self.scratch.path().join("new")
    }

    fn open_options(&self) -> OpenOptions {
        let mut options = if self.options.keep_secrets { files::private_file_options() } else { OpenOptions::new() };
        options.create(true).append(true);
        options
    }

    pub(super) fn file(&self) -> io::Result<BufWriter<File>> {
        Ok(BufWriter::with_capacity(256 << 10, self.open_options().open(self.path())?))
    }

    pub(super) fn folder(&self) -> FolderWriter {
        FolderWriter { root: self.path(), options: self.open_options(), unwritten: HashMap::default(), held: 0 }
    }

    /// A file to work in, on the output's disk, since the system's temporary folder may be memory.
    pub(super) fn scratch_file(&self) -> io::Result<File> {
        tempfile::tempfile_in(self.scratch.path())
    }

    /// Gives the files of this format that were in the folder before and are still there.
    pub(super) fn publish(self) -> Result<Vec<String>> {
        refuse_to_overwrite(self.options)?;
        let out = &self.options.out;
        if let Some(owns) = self.options.format.owns().filter(|_| out.is_dir()) {
            return self.merge(owns);
        }
        if out.exists() {
            sync(&self.path())?;
        }
        move_to(&self.path(), out)?;
        Ok(Vec::new())
    }

    /// Moves the new files into a folder. They replace those of the same names and those that an earlier manifest
    /// lists, and nothing else.
    fn merge(mut self, owns: fn(&str) -> bool) -> Result<Vec<String>> {
        let out = &self.options.out;
        let new = self.path();
        let old = self.scratch.path().join("old");
        let mut new_files = contents(&new)?;
        // The manifest goes first and comes last, so that a folder that was left half changed cannot pass as whole.
        new_files.sort_by_key(|name| name == fixtures::MANIFEST);
        let listed = self.earlier_fixtures();
        let (obsolete, others): (Vec<String>, Vec<String>) =
            contents(out)?.into_iter().filter(|name| owns(name)).partition(|name| listed.contains(name));

        let mut moves = Vec::new();
        // Where letter case does not count, two names may be one file.
        let mut seen = HashSet::default();
        for name in new_files.iter().rev().chain(&obsolete) {
            let path = out.join(name);
            let Ok(found) = fs::symlink_metadata(&path) else { continue };
            ensure!(!found.is_dir(), "{} is a folder", path.display());
            if seen.insert(fs::canonicalize(&path).ok().filter(|_| found.is_file()).unwrap_or_else(|| path.clone())) {
                moves.push((path, old.join(name)));
            }
        }
        if !moves.is_empty() {
            new_files.par_iter().try_for_each(|name| sync(&new.join(name)))?;
        }
        moves.extend(new_files.iter().map(|name| (new.join(name), out.join(name))));

        for (done, (from, to)) in moves.iter().enumerate() {
            let Err(error) = move_to(from, to) else { continue };
            let error = anyhow::Error::new(error).context(format!("cannot move {}", from.display()));
            let stranded = moves[..done].iter().rev().filter(|(from, to)| move_to(to, from).is_err()).count();
            if stranded > 0 {
                self.scratch.disable_cleanup(true);
                return Err(error.context(format!("some of its earlier files are now in {}", old.display())));
            }
            return Err(error);
        }
        // Only a folder that this has emptied can be removed so.
        let emptied = moves.iter().filter_map(|(from, _)| from.parent()).filter(|folder| folder != out);
        emptied.for_each(|folder| drop(fs::remove_dir(folder)));

        let new_files: HashSet<String> = new_files.iter().map(|name| name.to_lowercase()).collect();
        let mut kept: Vec<String> =
            others.into_iter().filter(|name| !new_files.contains(&name.to_lowercase())).collect();
        kept.sort();
        Ok(kept)
    }

    /// The files of the fixtures that these replace. Other formats have no manifest, so nothing tells their files
    /// from the user's.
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
            Ok(manifest) => manifest.files.into_iter().map(|listed| listed.path).collect(),
            Err(_) => HashSet::default(),
        }
    }
}

/// A write can fail as late as this, and the file that it replaces must outlast that.
fn sync(path: &Path) -> io::Result<()> {
    OpenOptions::new().write(true).open(path)?.sync_all()
}

fn move_to(from: &Path, to: &Path) -> io::Result<()> {
    to.parent().map_or(Ok(()), fs::create_dir_all)?;
    fs::rename(from, to)
}

/// The files of a folder and of the folders in it, which is as deep as an export goes.
fn contents(folder: &Path) -> io::Result<Vec<String>> {
    let mut names = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().into_owned();
        if entry.file_type()?.is_dir() {
            let inner =
                fs::read_dir(entry.path()).into_iter().flatten().flatten().filter(|inner| !inner.path().is_dir());
            names.extend(inner.map(|inner| format!("{name}/{}", inner.file_name().to_string_lossy())));
        } else {
            names.push(name);
        }
    }
    Ok(names)
}

fn refuse_to_overwrite(options: &ExportOptions) -> Result<()> {
    ensure!(
        !options.would_replace()? || options.force,
        "it exists already; choose another path, or replace it with --force"
    );
    Ok(())
}

impl ExportOptions {
    /// Whether it needs `force`. It fails where not even that would do.
    pub fn would_replace(&self) -> Result<bool> {
        let Self { out, format, .. } = self;
        if fs::symlink_metadata(out).is_err() {
            return Ok(false);
        }
        let is_ours = |entry: fs::DirEntry| entry.file_name().as_encoded_bytes().starts_with(b".shadowtap-draft-");
        match (format.owns(), out.is_dir()) {
            (Some(_), true) => Ok(!fs::read_dir(out)?.flatten().all(is_ours)),
            (Some(_), false) => bail!("it is a file, and {} writes a folder", format.name()),
            (None, _) if !out.is_file() => bail!("it is not a file, and {} writes one", format.name()),
            (None, _) => Ok(true),
        }
    }
}

/// Files that grow side by side, however many, with none of them kept open.
pub(super) struct FolderWriter {
    root: PathBuf,
    options: OpenOptions,
    unwritten: HashMap<String, Vec<u8>>,
    held: usize,
}

impl FolderWriter {
    pub(super) fn append(&mut self, file: &str, text: impl AsRef<[u8]>) -> io::Result<()> {
        let text = text.as_ref();
        self.unwritten.entry(file.into()).or_default().extend_from_slice(text);
        self.held += text.len();
        if self.held > MAX_BUFFERED_BYTES { self.flush() } else { Ok(()) }
    }

    pub(super) fn flush(&mut self) -> io::Result<()> {
        self.held = 0;
        for (file, bytes) in self.unwritten.drain() {
            let path = self.root.join(file);
            let open = || self.options.open(&path);
            open()
                .or_else(|_| path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| open()))?
                .write_all(&bytes)?;
        }
        Ok(())
    }
}
