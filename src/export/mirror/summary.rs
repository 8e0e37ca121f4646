//! What a `files` export wrote, renamed and left out, and its wording for the user.

use std::{fmt, path::Path};

use super::ranges_by_file_version::Defect;
use crate::model::text::{format_size, pluralize};

#[derive(Default)]
pub(in crate::export) struct MirrorSummary {
    pub(in crate::export) files: u64,
    pub(super) bytes: u64,
    /// How many files have a query in their name, because another query of their path gave other content.
    pub(super) query_files: u64,
    /// How many files scrubbing changed.
    pub(super) scrubbed_files: u64,
    /// How many files were left out because they cannot be checked for secrets.
    pub(super) withheld_files: u64,
    /// Each URL whose file is not where a static server looks for it, with the file's path.
    pub(super) renamed: Vec<(String, String)>,
    pub(super) incomplete: Vec<IncompleteFile>,
}

/// A URL whose newest version is not whole.
pub(super) struct IncompleteFile {
    pub(super) url: String,
    pub(super) defect: Defect,
    pub(super) has_older_version: bool,
}

impl MirrorSummary {
    /// Writes the summary's lines. `folder` is where the files went.
    pub(in crate::export) fn write_lines(&self, out: &mut fmt::Formatter, folder: &Path) -> fmt::Result {
        for (url, file) in &self.renamed {
            writeln!(out, "renamed: {url} is {file}")?;
        }
        for IncompleteFile { url, defect, has_older_version } in &self.incomplete {
            let outcome = if *has_older_version { "an older version was written" } else { "not written" };
            writeln!(out, "incomplete: {url} ({defect}); {outcome}")?;
        }
        if self.query_files > 0 {
            let files = pluralize(self.query_files, "file");
            writeln!(out, "named NAME@QUERY: {files}, where the query changed the content; NAME has the newest")?;
        }
        if self.scrubbed_files > 0 {
            let files = pluralize(self.scrubbed_files, "file");
            writeln!(out, "changed by scrubbing: {files}, which a client that checks hashes will refuse")?;
        }
        if self.withheld_files > 0 {
            writeln!(
                out,
                "left out: {}, because binary files and ranges cannot be checked for secrets. To get them, add \
                 --keep-secrets, with a query such as host:cdn.example.com that leaves out your account's own data",
                pluralize(self.withheld_files, "file")
            )?;
        }
        if self.files == 0 {
            return write!(out, "nothing was written: there is no whole download that may be exported");
        }
        write!(out, "exported {} ({}) to {}", pluralize(self.files, "file"), format_size(self.bytes), folder.display())
    }
}
