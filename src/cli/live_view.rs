//! Shows a session while `capture`, `serve` or `demo` records it, and finishes the session when they stop.

use std::{io::Write, sync::mpsc::Receiver, thread, time::Duration};

use anyhow::{Context, Result};
use clap::Args;

use super::{
    card_names::CardNameArgs,
    exit_status::ExitStatus,
    inspect,
    output::{self, BufferedStdout},
    record_line::{RecordLineWriter, TimeColumn},
    signals::StopFlag,
};
use crate::{
    decode::Games,
    log,
    model::{Time, text},
    proxy::Proxy,
    query::Query,
    store::{Follower, Session, Store, WriteLoss, Writer},
    tui::{self, CaptureSetup, Inspector, InspectorOptions},
};

/// How often a headless capture prints new records.
const PRINT_INTERVAL: Duration = Duration::from_millis(50);

/// How often a headless capture checks whether the store is losing records.
const LOSS_CHECK_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Args)]
pub(super) struct LiveViewArgs {
    /// The session's name [default: the date and time]
    #[arg(long, value_name = "S")]
    name: Option<String>,
    /// Print a line a record instead of opening the inspector, as it does without a terminal
    #[arg(long)]
    headless: bool,
    /// Headless, and without those lines
    #[arg(long)]
    quiet: bool,
    #[command(flatten)]
    cards: CardNameArgs,
}

impl LiveViewArgs {
    pub(super) fn opens_inspector(&self) -> bool {
        !self.headless && !self.quiet && inspect::has_terminal()
    }

    /// Creates the session that `--name` names, or else one named by `prefix` and the time.
    pub(super) fn create_session(&self, store: &Store, prefix: &str) -> Result<Writer> {
        match &self.name {
            Some(name) => store.create(name),
            None => store.create_numbered(&format!("{prefix}{}", Time::now().format_local("%Y-%m-%d-%H%M%S"))),
        }
    }

    /// Shows the proxy's session until `stop` is set, or the user leaves the inspector, which sets it.
    /// Then stops the proxy and finishes the session. `setup` and `warnings` are for the inspector to show.
    pub(super) fn run(
        &self,
        proxy: Proxy,
        store: &Store,
        games: &Games,
        stop: &StopFlag,
        setup: CaptureSetup,
        warnings: Option<Receiver<String>>,
    ) -> Result<ExitStatus> {
        for address in proxy.status().listeners {
            output::info(format_args!("listening on {address}"));
        }
        if !self.opens_inspector() {
            self.run_headless(proxy, store, games, stop)?;
            return Ok(ExitStatus::Success);
        }

        let options = InspectorOptions {
            controls: Some(proxy.controls()),
            setup,
            warnings,
            ..inspect::common_options(&self.cards)
        };
        let inspector_result = Inspector::new(store, proxy.session(), games, options)
            .and_then(|inspector| tui::run(inspector, Some(&proxy), &|| stop.is_set()));
        // The session is stored even if the inspector failed.
        stop.set();
        self.stop_recording(proxy)?;
        inspector_result?;
        Ok(ExitStatus::Success)
    }

    fn run_headless(&self, proxy: Proxy, store: &Store, games: &Games, stop: &StopFlag) -> Result<()> {
        let session = proxy.session().clone();
        let session_finished = StopFlag::default();
        thread::scope(|scope| {
            // Printing has a thread of its own, so that a stalled terminal holds up nothing else.
            if !self.quiet {
                scope.spawn(|| print_records(store, &session, games, &session_finished));
            }

            let mut reported_loss = WriteLoss::default();
            while !stop.wait(LOSS_CHECK_INTERVAL) {
                let loss = proxy.status().loss;
                if loss != reported_loss {
                    report_loss(&loss);
                    reported_loss = loss;
                }
            }

            let result = self.stop_recording(proxy);
            session_finished.set();
            result
        })
    }

    /// Stops the proxy and finishes its session. An empty session that the user did not name is deleted.
    fn stop_recording(&self, proxy: Proxy) -> Result<()> {
        let writer = proxy.stop()?;
        let records = writer.record_count();
        log::info!("recording stopped", records = records);
        if records == 0 && self.name.is_none() {
            writer.discard();
            output::info("nothing was recorded");
            return Ok(());
        }

        let name = writer.session().name().to_owned();
        writer.finish().with_context(|| format!("session {name} was not stored whole"))?;
        output::info(format_args!("stored {} as session {name}", text::pluralize(records, "record")));
        Ok(())
    }
}

fn report_loss(loss: &WriteLoss) {
    match &loss.cause {
        Some(cause) => output::warn(format_args!("NOT RECORDING: {cause}. The game goes on; so far {loss}")),
        None => output::warn(format_args!("recording again; {loss}")),
    }
}

/// Prints a line for each record as it is stored, until `session_finished` is set.
/// A closed pipe ends the lines but not the capture, which the game is still using.
fn print_records(store: &Store, session: &Session, games: &Games, session_finished: &StopFlag) -> Result<()> {
    let mut out = BufferedStdout::new();
    let lines = RecordLineWriter::new(&out, games.clone(), Query::default(), TimeColumn::TimeOfDay);
    let mut follower = Follower::new(store.reader(session)?);
    loop {
        let is_last_poll = session_finished.wait(PRINT_INTERVAL);
        follower.poll(|record| lines.write(&mut out, record))?;
        out.flush()?;
        if is_last_poll {
            return Ok(());
        }
    }
}
