//! `shadowtap redecode`: decodes the stored raw bytes of sessions again, and rewrites their records.

use anyhow::{Result, ensure};
use clap::Args;

use super::{decoder_args::DecoderArgs, exit_status::ExitStatus, global_args::GlobalArgs, output, session_lookup};
use crate::{
    decode::{Games, Interpreter},
    log,
    model::text,
    store::{Session, Store},
};

/// Decode stored raw bytes again, with today's decoders and keys
///
/// Ids, marks and comments stay. A record that an earlier profile or key read, and these cannot, stays as it is.
/// It is safe to interrupt: a session changes all at once, or not at all. A session with unreadable records is left
/// as it is.
#[derive(Args)]
#[command(after_help = "Examples:
  shadowtap redecode
  shadowtap redecode --session evening --key shadowverse.udid=01234567-89ab-4cde-8f01-23456789abcd")]
pub(super) struct RedecodeCommand {
    /// This session only [default: all]
    #[arg(long, value_name = "S")]
    session: Vec<String>,
    #[command(flatten)]
    decoders: DecoderArgs,
}

impl RedecodeCommand {
    pub(super) fn run(self, global: &GlobalArgs) -> Result<ExitStatus> {
        let store = global.open_store()?;
        let games = self.decoders.load_games_and_save_profiles()?;
        let sessions = session_lookup::named_or_all(&store, &self.session)?;

        let mut failures = 0;
        for session in &sessions {
            if session.is_live() && self.session.is_empty() {
                output::warn(format_args!("session {} is still being written, and was left alone", session.name()));
            } else if let Err(error) = redecode(&store, session, &games) {
                log::warning!("a session could not be decoded again", io_error = log::io_error_kind(&error));
                output::warn(format_args!("{error:#}"));
                failures += 1;
            }
        }

        if !sessions.is_empty() {
            store.compact_index()?;
        }
        ensure!(failures == 0, "{} could not be decoded again", text::pluralize(failures, "session"));
        Ok(ExitStatus::Success)
    }
}

/// Rewrites one session, and prints how many of its records are still undecoded.
fn redecode(store: &Store, session: &Session, games: &Games) -> Result<()> {
    let records = store.reader(session)?.totals().records;
    let progress = output::record_progress(session.name(), records);
    let mut interpreter = Interpreter::new(games.clone());
    let mut undecoded: u64 = 0;
    let mut kept: u64 = 0;
    let result = store.rewrite(session, |record| {
        progress.inc(1);
        let revised = interpreter.reinterpret(record);
        if revised.is_none() {
            kept += 1;
        }
        if record.undecoded.is_some() {
            undecoded += 1;
        }

        // This record may have revealed the key to earlier ones, which were counted as undecoded.
        let earlier_records = revised.unwrap_or_default();
        let now_decoded = earlier_records.iter().filter(|earlier| earlier.undecoded.is_none()).count();
        undecoded = undecoded.saturating_sub(now_decoded as u64);
        earlier_records
    });
    drop(progress);

    for damage in result? {
        output::warn(damage);
    }
    log::info!("decoded a session again", records = records, undecoded = undecoded, kept = kept);
    let mut summary = format!("{}: {}, {undecoded} undecoded", session.name(), text::pluralize(records, "record"));
    if kept > 0 {
        summary += &format!("; {kept} left as decoded before, with a profile or key that reads them better");
    }
    output::info(summary);
    Ok(())
}
