//! `shadowtap schema`: describes the messages of recordings, as JSON Schema files, a Markdown page or C# records.

use std::{collections::BTreeMap, fs, io, path::PathBuf};

use anyhow::{Context, Result, ensure};
use clap::{Args, ValueEnum, ValueHint};

use super::{
    decoder_args::DecoderArgs,
    exit_status::ExitStatus,
    global_args::GlobalArgs,
    multiple_sources::{SourceSet, ensure_not_a_source},
    output,
};
use crate::{
    analyse::{CSharpNamespace, SCHEMA_FILE_SUFFIX, Schema},
    files::{self, Access, PendingFile},
    model::text,
};

/// Write down the protocol as it was observed
#[derive(Args)]
#[command(after_help = "Examples:
  shadowtap schema evening official/traffic.ndjson --format json-schema --out schemas
  shadowtap schema evening --format markdown --out PROTOCOL.md
  shadowtap schema evening --format csharp --namespace MyServer.Protocol --out Protocol.cs")]
pub(super) struct SchemaCommand {
    /// A session, a fixtures folder or a file
    #[arg(value_name = "SOURCE", required = true)]
    sources: Vec<String>,
    #[arg(long, value_name = "F", ignore_case = true)]
    format: SchemaFormat,
    /// The folder or file to write
    #[arg(long, value_name = "PATH", value_hint = ValueHint::AnyPath)]
    out: PathBuf,
    /// The namespace of the types, for csharp
    #[arg(long, value_name = "NAME", default_value = "Protocol")]
    namespace: CSharpNamespace,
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
    /// One file of records, with MessagePack and System.Text.Json attributes
    Csharp,
}

impl SchemaCommand {
    pub(super) fn run(self, global: &GlobalArgs) -> Result<ExitStatus> {
        let cannot_write = || format!("cannot write {}", self.out.display());
        ensure_not_a_source(&self.out, &self.sources)?;
        self.check_output_path().with_context(cannot_write)?;

        let games = self.decoders.load_games()?;
        let sources = SourceSet::open(global, &games, &self.sources)?;
        let mut schema = Schema::new(sources.per_source(), &games, self.keep_secrets);
        schema.scan_for_secret_keys(sources.per_source().flatten());
        sources.finish()?;
        for skipped in schema.skipped_checks() {
            output::warn(format_args!("left out {skipped}"));
        }
        ensure!(schema.message_count() > 0, "there are no decoded messages to describe");

        match self.format {
            SchemaFormat::JsonSchema => self.write_folder(&schema).with_context(cannot_write)?,
            SchemaFormat::Markdown => self.write_file(&schema.markdown()).with_context(cannot_write)?,
            SchemaFormat::Csharp => self.write_file(&schema.csharp(&self.namespace)).with_context(cannot_write)?,
        }
        let kinds = text::pluralize(schema.message_count() as u64, "kind");
        output::info(format_args!("wrote {kinds} of message to {}", self.out.display()));
        Ok(ExitStatus::Success)
    }

    /// Fails if `--out` is the wrong kind of path for the format, or would be overwritten without `--force`.
    fn check_output_path(&self) -> Result<()> {
        if !self.out.exists() {
            return Ok(());
        }
        let is_folder = self.out.is_dir();
        match self.format {
            SchemaFormat::JsonSchema => ensure!(is_folder, "it is a file, and json-schema writes a folder"),
            SchemaFormat::Markdown => ensure!(!is_folder, "it is a folder, and markdown writes a file"),
            SchemaFormat::Csharp => ensure!(!is_folder, "it is a folder, and csharp writes a file"),
        }
        let is_empty_folder = is_folder && fs::read_dir(&self.out)?.next().is_none();
        ensure!(is_empty_folder || self.force, "it exists already; choose another path, or replace it with --force");
        Ok(())
    }

    fn write_file(&self, text: &str) -> io::Result<()> {
        files::write_output_with_access(self.access(), &self.out, text.as_bytes())
    }

    /// Writes a file for each message, and replaces none until all are written.
    /// Other schemas in the folder may be the user's own, so they stay.
    fn write_folder(&self, schema: &Schema) -> Result<()> {
        fs::create_dir_all(&self.out)?;
        let mut untouched = self.existing_schemas()?;
        let mut pending = Vec::new();
        for (name, text) in schema.json_files() {
            let path = self.out.join(&name);
            ensure!(!path.is_dir(), "{} is a folder", path.display());
            pending.push(PendingFile::write(&path, text.as_bytes(), self.access())?);
            untouched.remove(&name.to_lowercase());
        }
        for file in pending {
            file.commit()?;
        }

        if !untouched.is_empty() {
            let names: Vec<String> = untouched.into_values().collect();
            output::warn(format_args!("not from these sources, and left as they were: {}", names.join(", ")));
        }
        Ok(())
    }

    /// The names of the schema files in the output folder, keyed in lower case, since a file system may ignore case.
    fn existing_schemas(&self) -> Result<BTreeMap<String, String>> {
        let mut names = BTreeMap::new();
        for entry in fs::read_dir(&self.out)?.flatten() {
            if let Ok(name) = entry.file_name().into_string()
                && name.ends_with(SCHEMA_FILE_SUFFIX)
            {
                names.insert(name.to_lowercase(), name);
            }
        }
        Ok(names)
    }

    fn access(&self) -> Access {
        if self.keep_secrets { Access::OwnerOnly } else { Access::Inherited }
    }
}
