use std::{collections::BTreeMap, fs, path::PathBuf};

use anyhow::{Context, Result, ensure};
use clap::{Args, ValueEnum, ValueHint};

use super::{Answer, Decoders, Places, output, recordings::Recordings};
use crate::{
    analyse::{self, SUFFIX},
    files::{self, Access, PendingFile},
    model::text,
};

/// Write down the protocol as it was observed
#[derive(Args)]
#[command(after_help = "Examples:
  shadowtap schema evening official/traffic.ndjson --format json-schema --out schemas
  shadowtap schema evening --format markdown --out PROTOCOL.md")]
pub(super) struct Schema {
    /// A session, a fixtures folder or a file
    #[arg(value_name = "SOURCE", required = true)]
    sources: Vec<String>,
    #[arg(long, value_name = "F", ignore_case = true)]
    format: Format,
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
    decoders: Decoders,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Format {
    /// A folder, with a JSON Schema 2020-12 for the body of each message and direction
    JsonSchema,
    /// One page, with every field and a diagram of a typical session
    Markdown,
}

impl Schema {
    pub(super) fn run(self, places: &Places) -> Result<Answer> {
        let cannot_write = || format!("cannot write {}", self.out.display());
        self.refuse_to_overwrite().with_context(cannot_write)?;
        let games = self.decoders.games()?;
        let recordings = Recordings::open(places, &games, &self.sources)?;
        let mut schema = analyse::Schema::new(recordings.each(), &games, self.keep_secrets);
        schema.vet_keys(recordings.each().flatten());
        recordings.finish()?;
        schema.unchecked().iter().for_each(|left_out| output::warn(format_args!("left out {left_out}")));
        ensure!(schema.messages() > 0, "there are no decoded messages to describe");
        match self.format {
            Format::JsonSchema => self.write_folder(&schema),
            Format::Markdown => self.write_page(&schema.markdown()),
        }
        .with_context(cannot_write)?;
        let kinds = text::count(schema.messages() as u64, "kind");
        output::say(format_args!("wrote {kinds} of message to {}", self.out.display()));
        Ok(Answer::Yes)
    }

    fn refuse_to_overwrite(&self) -> Result<()> {
        if !self.out.exists() {
            return Ok(());
        }
        let is_folder = self.out.is_dir();
        ensure!(is_folder || self.format == Format::Markdown, "it is a file, and json-schema writes a folder");
        ensure!(!is_folder || self.format == Format::JsonSchema, "it is a folder, and markdown writes a file");
        let is_free = is_folder && fs::read_dir(&self.out)?.next().is_none();
        ensure!(is_free || self.force, "it exists already; choose another path, or replace it with --force");
        Ok(())
    }

    /// No file is replaced until all are written. Other schemas in the folder may be the user's own, so they stay.
    fn write_folder(&self, schema: &analyse::Schema) -> Result<()> {
        fs::create_dir_all(&self.out)?;
        let names = fs::read_dir(&self.out)?.flatten().filter_map(|entry| entry.file_name().into_string().ok());
        let mut others: BTreeMap<String, String> =
            names.filter(|name| name.ends_with(SUFFIX)).map(|name| (name.to_lowercase(), name)).collect();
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
        Ok(files::write_output_for(self.access(), &self.out, text.as_bytes())?)
    }

    fn access(&self) -> Access {
        if self.keep_secrets { Access::OwnerOnly } else { Access::Usual }
    }
}
