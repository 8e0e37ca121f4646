//! `shadowtap import`: stores other tools' captures as a new session.

use std::path::PathBuf;

use anyhow::Result;
use clap::{Args, ValueHint};

use super::{
    decoder_args::DecoderArgs, exit_status::ExitStatus, global_args::GlobalArgs, import_progress, output,
    signals::StopFlag,
};
use crate::model::text;

/// Read other tools' captures into one new session
///
/// The format is told by content: HAR, mitmproxy flows, Fiddler SAZ, pcap, pcapng, the SVSim loader's NDJSON,
/// OpenVerse's TSV, and shadowtap's own fixtures and ndjson. Several files are merged by time. What is damaged is
/// reported, and the rest is kept.
#[derive(Args)]
#[command(after_help = "Examples:
  shadowtap import svsim-captures.zip
  shadowtap import mine.ndjson theirs.ndjson --name rematch
  shadowtap import evening.pcapng --keylog sslkeys.log")]
pub(super) struct ImportCommand {
    /// A capture, or a folder or zip archive of them
    #[arg(required = true, value_name = "FILE", value_hint = ValueHint::AnyPath)]
    files: Vec<PathBuf>,
    /// The session's name [default: the first file's]
    #[arg(long, value_name = "S")]
    name: Option<String>,
    /// TLS secrets for a pcap, as SSLKEYLOGFILE gives them
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    keylog: Vec<PathBuf>,
    #[command(flatten)]
    decoders: DecoderArgs,
}

impl ImportCommand {
    pub(super) fn run(self, global: &GlobalArgs) -> Result<ExitStatus> {
        let store = global.open_store()?;
        let games = self.decoders.load_games_and_save_profiles()?;
        let stop = StopFlag::on_signals()?;

        let writer = store.create_import(self.name.as_deref(), &import_progress::session_name_for(&self.files[0]))?;
        let session = import_progress::import_into(writer, &self.files, &self.keylog, &games, stop)?.session;

        let records = text::pluralize(store.reader(&session)?.totals().records, "record");
        output::info(format_args!("imported {records} as session {}", session.name()));
        Ok(ExitStatus::Success)
    }
}
