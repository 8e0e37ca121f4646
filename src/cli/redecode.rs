use anyhow::Result;
use clap::Args;

use super::{DecoderArgs, ExitStatus, GlobalArgs, output, sessions_named};
use crate::{decode::Interpreter, model::text};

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
    pub(super) fn run(self, places: &GlobalArgs) -> Result<ExitStatus> {
        let (store, games) = (places.open_store()?, self.decoders.load_games_and_save_profiles()?);
        let (sessions, mut failures) = (sessions_named(&store, &self.session)?, 0);
        for session in &sessions {
            if session.is_live() && self.session.is_empty() {
                output::warn(format_args!("session {} is still being written, and was left alone", session.name()));
                continue;
            }
            let records = match store.reader(session) {
                Ok(reader) => reader.totals().records,
                Err(error) => {
                    output::warn(format_args!("{error:#}"));
                    failures += 1;
                    continue;
                }
            };
            let (progress, mut interpreter) =
                (output::progress(session.name(), records), Interpreter::new(games.clone()));
            let (mut undecoded, mut kept) = (0_u64, 0);
            let rewritten = store.rewrite(session, |record| {
                progress.inc(1);
                let revised = interpreter.reinterpret(record);
                kept += u64::from(revised.is_none());
                let revised = revised.unwrap_or_default();
                let solved = revised.iter().filter(|earlier| earlier.undecoded.is_none()).count() as u64;
                undecoded = (undecoded + u64::from(record.undecoded.is_some())).saturating_sub(solved);
                revised
            });
            drop(progress);
            let kept = match kept {
                0 => String::new(),
                _ => format!("; {kept} left as decoded before, with a profile or key that reads them better"),
            };
            match rewritten {
                Ok(damage) => {
                    damage.iter().for_each(output::warn);
                    let records = text::pluralize(records, "record");
                    output::info(format_args!("{}: {records}, {undecoded} undecoded{kept}", session.name()));
                }
                Err(error) => {
                    output::warn(format_args!("{error:#}"));
                    failures += 1;
                }
            }
        }
        if !sessions.is_empty() {
            store.compact_index()?;
        }
        anyhow::ensure!(failures == 0, "{} could not be decoded again", text::pluralize(failures, "session"));
        Ok(ExitStatus::Success)
    }
}
