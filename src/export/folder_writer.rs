//! Appends to any number of files in a folder, in any order, without keeping them open.

use std::{
    fs::{self, OpenOptions},
    io::{self, Write},
    path::{Path, PathBuf},
};

use foldhash::HashMap;

/// How much is buffered for all files together before it is written.
const MAX_BUFFERED_BYTES: usize = 1 << 20;

pub(super) struct FolderWriter {
    root: PathBuf,
    open_options: OpenOptions,
    /// What is still to be appended to each file, by its relative path.
    buffers: HashMap<String, Vec<u8>>,
    buffered_bytes: usize,
}

impl FolderWriter {
    /// `open_options` must create a file and append to it.
    pub(super) fn new(root: PathBuf, open_options: OpenOptions) -> Self {
        Self { root, open_options, buffers: HashMap::default(), buffered_bytes: 0 }
    }

    /// Appends to the file at a relative path, which is created if need be.
    pub(super) fn append(&mut self, file: &str, text: impl AsRef<[u8]>) -> io::Result<()> {
        let text = text.as_ref();
        self.buffers.entry(file.into()).or_default().extend_from_slice(text);
        self.buffered_bytes += text.len();
        if self.buffered_bytes > MAX_BUFFERED_BYTES {
            self.flush()?;
        }
        Ok(())
    }

    pub(super) fn flush(&mut self) -> io::Result<()> {
        self.buffered_bytes = 0;
        for (file, bytes) in self.buffers.drain() {
            let path = self.root.join(file);
            let mut file = self.open_options.open(&path).or_else(|_| {
                create_parent_folder(&path)?;
                self.open_options.open(&path)
            })?;
            file.write_all(&bytes)?;
        }
        Ok(())
    }
}

pub(super) fn create_parent_folder(path: &Path) -> io::Result<()> {
    match path.parent() {
        Some(parent) => fs::create_dir_all(parent),
        None => Ok(()),
    }
}
