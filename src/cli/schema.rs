use std::{collections::BTreeMap, fs, path::PathBuf};

use anyhow::{Context, Result, ensure};
use clap::{Args, ValueEnum, ValueHint};

use super::{DecoderArgs, ExitStatus, GlobalArgs, output, source_set::SourceSet};
use crate::{
    analyse::{self, SCHEMA_FILE_SUFFIX},
    files::{self, Access, PendingFile},
    model::text,
};

/// Write down the protocol as it was observed
#[derive(Args)]
#[command(after_help = "Examples:
  shadowtap schema evening official/traffic.ndjson --format json-schema --out schemas
  shadowtap schema evening --format markdown --out PROTOCOL.md")]
pub(super) struct SchemaCommand {
    /// A session, a fixtures folder or a file
    #[arg(value_name = "SOURCE", required = true)]
    sources: Vec<String>,
    #[arg(long, value_name = "F", ignore_case = true)]
    format: SchemaFormat,
    /// The folder or file to write
    #[arg(long, value_name = "PATH", value_hint = ValueHint::AnyPath)]
    out: PathBuf,
    /// Replace that file; in a folder, the files of the same names
    #[arg(long)]
    force: bool,
    /// Give examples as they are, not scrubbed
    #[arg(long)]
    keep_secrets: bool,
    #[command(flatten)]
    decoders: DecoderArgs,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum SchemaFormat {
    /// A folder, with a JSON Schema 2020-12 for the body of each message and direction
    JsonSchema,
    /// One page, with every field and a diagram of a typical session
    Markdown,
}

impl SchemaCommand {
    pub(super) fn run(self, places: &GlobalArgs) -> Result<ExitStatus> {
        let cannot_write = || format!("cannot write {}", self.out.display());
        self.refuse_to_overwrite().with_context(cannot_write)?;
        let games = self.decoders.load_games()?;
        let recordings = SourceSet::open(places, &games, &self.sources)?;
        let mut schema = analyse::Schema::new(recordings.per_source(), &games, self.keep_secrets);
        schema.scan_for_secret_keys(recordings.per_source().flatten());
        recordings.finish()?;
        schema.skipped_checks().iter().for_each(|left_out| output::warn(format_args!("left out {left_out}")));
        ensure!(schema.message_count() > 0, "there are no decoded messages to describe");
        match self.format {
            SchemaFormat::JsonSchema => self.write_folder(&schema),
            SchemaFormat::Markdown => self.write_page(&schema.markdown()),
        }
        .with_context(cannot_write)?;
        let kinds = text::pluralize(schema.message_count() as u64, "kind");
        output::info(format_args!("wrote {kinds} of message to {}", self.out.display()));
        Ok(ExitStatus::Success)
    }

    fn refuse_to_overwrite(&self) -> Result<()> {
        if !self.out.exists() {
            return Ok(());
        }
        let is_folder = self.out.is_dir();
        ensure!(is_folder || self.format == SchemaFormat::Markdown, "it is a file, and json-schema writes a folder");
        ensure!(!is_folder || self.format == SchemaFormat::JsonSchema, "it is a folder, and markdown writes a file");
        let is_free = is_folder && fs::read_dir(&self.out)?.next().is_none();
        ensure!(is_free || self.force, "it exists already; choose another path, or replace it with --force");
        Ok(())
    }

    /// No file is replaced until all are written. Other schemas in the folder may be the user's own, so they stay.
    fn write_folder(&self, schema: &analyse::Schema) -> Result<()> {
        fs::create_dir_all(&self.out)?;
        let names = fs::read_dir(&self.out)?.flatten().filter_map(|entry| entry.file_name().into_string().ok());
        let mut others: BTreeMap<String, String> =
            names.filter(|name| name.ends_with(SCHEMA_FILE_SUFFIX)).map(|name| (name.to_lowercase(), name)).collect();
        let mut pending = Vec::new();
        for (name, text) in schema.json_files() {
            let path = self.out.join(&name);
            ensure!(!path.is_dir(), "{} is a folder", path.display());
            pending.push(PendingFile::write(&path, text.as_bytes(), self.access())?);
            others.remove(&name.to_lowercase());
        }
        pending.into_iter().try_for_each(PendingFile::commit)?;
        if !others.is_empty() {
            let others: Vec<String> = others.into_values().collect();
            output::warn(format_args!("not from these sources, and left as they were: {}", others.join(", ")));
        }
        Ok(())
    }

    fn write_page(&self, text: &str) -> Result<()> {
        Ok(files::write_output_with_access(self.access(), &self.out, text.as_bytes())?)
    }

    fn access(&self) -> Access {
        if self.keep_secrets { Access::OwnerOnly } else { Access::Inherited }
    }
}
