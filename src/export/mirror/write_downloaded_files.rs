//! Chooses the version of each download that is exported, writes it, and puts it at its path.

use std::{
    fs::{self, File},
    io::{self, Write},
    path::PathBuf,
    sync::Arc,
};

use foldhash::{HashMap, HashSet};
use indexmap::IndexMap;
use sha2::{Digest, Sha256};

use super::{
    file_names::{UrlPath, assign_paths},
    join_byte_ranges::{Assembler, AssemblyError, ensure_not_cancelled},
    ranges_by_file_version::{Defect, Version, versions_of},
    response_file_range::{Content, Piece, Validators, query_of, read_pieces},
    summary::{IncompleteFile, MirrorSummary},
};
use crate::{
    decode::layers::streaming_decompression,
    export::{large_payload::chunked_writer, staging_folder::StagedOutput},
    model::{Record, Transport},
    scrub::{ScrubReport, Scrubber},
    store::Reader,
};

/// How many whole responses of one URL are remembered. The older ones stand in if the newest is unreadable.
const MAX_WHOLE_PER_URL: usize = 4;

/// The downloads of an export.
pub(in crate::export) struct Mirror<'a> {
    readers: &'a [Arc<Reader>],
    /// The pieces of each file, by their [`Piece::variant`].
    files: IndexMap<UrlPath, IndexMap<String, Vec<Piece>>>,
}

impl<'a> Mirror<'a> {
    pub(in crate::export) fn new(readers: &'a [Arc<Reader>]) -> Self {
        Self { readers, files: IndexMap::new() }
    }

    /// Takes note of a record, if it is a download. `session` is the position of its reader.
    pub(in crate::export) fn add(&mut self, session: usize, record: &Record) {
        let Some((path, pieces)) = read_pieces(record, session, &self.readers[session]) else { return };
        let variants = self.files.entry(path).or_default();
        for piece in pieces {
            let known = variants.entry(piece.variant.clone()).or_insert_with(|| Vec::with_capacity(1));
            let content = piece.content;
            known.push(piece);
            if !matches!(content, Content::Range(_)) {
                forget_oldest(known, content);
            }
        }
    }

    /// Writes the files into `output`.
    pub(in crate::export) fn write(
        self,
        output: &StagedOutput,
        scrubber: Option<&Scrubber>,
        report: &mut ScrubReport,
        should_go_on: &dyn Fn() -> bool,
    ) -> io::Result<MirrorSummary> {
        let assembler = Assembler { readers: self.readers, should_go_on };
        let mut writer =
            MirrorWriter { assembler, output, scrubber, report, drafts: vec![], summary: Default::default() };

        let mut files: Vec<Vec<Piece>> =
            self.files.into_values().map(|variants| variants.into_values().flatten().collect()).collect();
        // In the store's order, a block is decoded once for all the files in it.
        files.sort_by_cached_key(|pieces| pieces.iter().map(|piece| (piece.time, piece.record)).max());
        for pieces in files {
            ensure_not_cancelled(should_go_on)?;
            writer.write_versions(&versions_of(&pieces))?;
        }
        writer.move_into_place()
    }
}

/// Removes the oldest piece with this content, if there are too many. A client may ask for one URL all day.
fn forget_oldest(pieces: &mut Vec<Piece>, content: Content) {
    let alike = || pieces.iter().enumerate().filter(|(_, piece)| piece.content == content);
    if alike().count() > MAX_WHOLE_PER_URL
        && let Some((oldest, _)) = alike().min_by_key(|(_, piece)| (piece.time, piece.record))
    {
        pieces.remove(oldest);
    }
}

/// A file that is written, and not yet at its path.
struct Draft {
    temporary_path: PathBuf,
    size: u64,
    /// The URL, scrubbed unless secrets are kept, as is `path`.
    url: String,
    path: UrlPath,
    query: String,
    is_changed_by_scrubbing: bool,
    /// Whether the file goes beside the newest one of its path, with its query in its name.
    is_named_by_query: bool,
}

struct MirrorWriter<'a> {
    assembler: Assembler<'a>,
    output: &'a StagedOutput<'a>,
    scrubber: Option<&'a Scrubber>,
    report: &'a mut ScrubReport,
    drafts: Vec<Draft>,
    summary: MirrorSummary,
}

impl MirrorWriter<'_> {
    /// Writes the newest whole version of one path, and that of each other query whose content is different.
    fn write_versions(&mut self, versions: &[Version]) -> io::Result<()> {
        let first_draft = self.drafts.len();
        // The validators of the version that settled each variant.
        let mut settled: HashMap<&str, &Validators> = HashMap::default();
        let mut settled_etags = HashSet::default();
        let mut defects: IndexMap<&str, (&Piece, Defect)> = IndexMap::new();
        let mut digests = HashSet::default();
        for version in versions {
            let piece = version.newest();
            let etag = piece.validators.etag.as_deref();
            if settled.contains_key(&*piece.variant) {
                continue;
            }
            match self.write_draft(version) {
                Ok(Some(draft)) => self.keep_if_distinct(draft, first_draft, &mut digests)?,
                Ok(None) => self.summary.withheld_files += 1,
                Err(AssemblyError::Output(error)) => return Err(error),
                Err(AssemblyError::Defect(defect)) => {
                    defects.entry(&piece.variant).or_insert((piece, defect));
                    continue;
                }
            }
            settled.extend(version.pieces.iter().map(|piece| (&*piece.variant, &piece.validators)));
            settled_etags.extend(etag);
        }

        for (variant, (piece, defect)) in defects {
            let older = settled.get(variant);
            let is_same_version = older.is_some_and(|older| older.agree(&piece.validators))
                || piece.validators.etag.as_deref().is_some_and(|etag| settled_etags.contains(etag))
                || (older.is_some() && piece.content == Content::NotModified && piece.validators.are_absent());
            if !is_same_version {
                let url = self.shown_url(piece);
                let has_older_version = older.is_some() && self.drafts.len() > first_draft;
                self.summary.incomplete.push(IncompleteFile { url, defect, has_older_version });
            }
        }
        Ok(())
    }

    /// Keeps a draft, unless its path has one with the same content. The path's drafts start at `first_draft`, and
    /// `digests` has their hashes once there is more than one.
    fn keep_if_distinct(
        &mut self,
        mut draft: Draft,
        first_draft: usize,
        digests: &mut HashSet<[u8; 32]>,
    ) -> io::Result<()> {
        if let Some(newest) = self.drafts.get(first_draft) {
            if digests.is_empty() {
                digests.insert(digest_of(newest)?);
            }
            if !digests.insert(digest_of(&draft)?) {
                return fs::remove_file(draft.temporary_path);
            }
            draft.path = draft.path.with_query(&draft.query);
            draft.is_named_by_query = true;
        }
        self.drafts.push(draft);
        Ok(())
    }

    /// Writes one version. Returns `None` if it is left out because it cannot be checked for secrets.
    fn write_draft(&mut self, version: &Version) -> Result<Option<Draft>, AssemblyError> {
        let ranges = version.ranges()?;
        let piece = version.newest();
        let mut record = self.assembler.load(piece)?;
        let original_body = record.body.clone();
        if let Some(scrubber) = self.scrubber {
            if !ranges.is_empty() {
                return Ok(None);
            }
            let mut report = ScrubReport::default();
            scrubber.scrub_record(&mut record, &mut report);
            if record.transport != Transport::Http {
                return Ok(None);
            }
            self.report.merge(report);
        }
        let http = record.http.as_ref().ok_or(Defect::NoBytes)?;

        let (temporary_path, mut file) = self.output.draft_file(self.drafts.len())?;
        let write_encoded = |file: &mut File| {
            if ranges.is_empty() {
                self.assembler.copy_whole(piece, &record, file)
            } else {
                self.assembler.join(&ranges, file)
            }
        };
        if streaming_decompression::is_encoded(http) {
            let mut encoded = self.output.scratch_file()?;
            write_encoded(&mut encoded)?;
            self.assembler.decode(http, encoded, &mut file)?;
        } else {
            write_encoded(&mut file)?;
        }
        Ok(Some(Draft {
            temporary_path,
            size: file.metadata()?.len(),
            url: http.url.clone(),
            path: UrlPath::of(&record, http),
            query: query_of(http).into(),
            is_changed_by_scrubbing: record.body != original_body,
            is_named_by_query: false,
        }))
    }

    /// A piece's URL, as the summary may show it.
    fn shown_url(&self, piece: &Piece) -> String {
        let Ok(mut record) = self.assembler.load(piece) else { return format!("record {}", piece.record) };
        if let Some(scrubber) = self.scrubber {
            scrubber.scrub_record(&mut record, &mut ScrubReport::default());
        }
        record.url().into()
    }

    fn move_into_place(mut self) -> io::Result<MirrorSummary> {
        // Where two URLs want one path, the newer gets it.
        self.drafts.reverse();
        let paths = assign_paths(self.drafts.iter().map(|draft| &draft.path));
        for (draft, path) in self.drafts.into_iter().zip(paths) {
            self.output.place_draft(&draft.temporary_path, &path)?;
            self.summary.files += 1;
            self.summary.bytes += draft.size;
            self.summary.scrubbed_files += u64::from(draft.is_changed_by_scrubbing);
            if draft.is_named_by_query {
                self.summary.query_files += 1;
            } else if !draft.path.is_served_by(&path) {
                self.summary.renamed.push((draft.url, path));
            }
        }
        self.summary.renamed.sort();
        Ok(self.summary)
    }
}

fn digest_of(draft: &Draft) -> io::Result<[u8; 32]> {
    let mut hasher = Sha256::new();
    let mut writer = chunked_writer(|bytes| {
        hasher.update(bytes);
        Ok(())
    });
    io::copy(&mut File::open(&draft.temporary_path)?, &mut writer)?;
    writer.flush()?;
    drop(writer);
    Ok(hasher.finalize().into())
}
