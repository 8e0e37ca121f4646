//! Showing a session while it is recorded, and putting it away afterwards.

use std::{io::Write, sync::mpsc::Receiver, thread, time::Duration};

use anyhow::{Context, Result};
use clap::Args;

use super::{
    ExitStatus,
    card_names::CardNameArgs,
    inspect,
    output::{self, BufferedStdout},
    record_line::RecordLineWriter,
    signals::StopFlag,
};
use crate::{
    decode::Games,
    model::{Time, text},
    proxy::Proxy,
    query::Query,
    store::{Follower, Session, Store, WriteLoss, Writer},
    tui::{self, CaptureSetup, Inspector, InspectorOptions},
};

const POLL: Duration = Duration::from_millis(50);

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

    pub(super) fn create_session(&self, store: &Store, prefix: &str) -> Result<Writer> {
        match &self.name {
            Some(name) => store.create(name),
            None => store.create_numbered(&format!("{prefix}{}", Time::now().format_local("%Y-%m-%d-%H%M%S"))),
        }
    }

    /// Until `stop` is set, or the user leaves the inspector, which sets it.
    pub(super) fn run(
        &self,
        proxy: Proxy,
        store: &Store,
        games: &Games,
        stop: &StopFlag,
        setup: CaptureSetup,
        warnings: Option<Receiver<String>>,
    ) -> Result<ExitStatus> {
        proxy.status().listeners.iter().for_each(|address| output::info(format_args!("listening on {address}")));
        if self.opens_inspector() {
            let options =
                InspectorOptions { controls: Some(proxy.controls()), setup, warnings, ..inspect::options(&self.cards) };
            let shown = Inspector::new(store, proxy.session(), games, options)
                .and_then(|inspector| tui::run(inspector, Some(&proxy), &|| stop.is_set()));
            stop.set();
            self.put_away(proxy.stop()?)?;
            return shown.map(|()| ExitStatus::Success);
        }
        let (session, stored) = (proxy.session().clone(), StopFlag::default());
        thread::scope(|scope| {
            // On a thread of its own, so that a stalled terminal holds up nothing but itself.
            if !self.quiet {
                scope.spawn(|| print_lines(store, &session, games, &stored));
            }
            let mut told = WriteLoss::default();
            while !stop.wait(Duration::from_secs(1)) {
                let loss = proxy.status().loss;
                tell_loss(&told, &loss);
                told = loss;
            }
            let finished = proxy.stop().and_then(|writer| self.put_away(writer));
            stored.set();
            finished.map(|()| ExitStatus::Success)
        })
    }

    fn put_away(&self, writer: Writer) -> Result<()> {
        if writer.record_count() == 0 && self.name.is_none() {
            writer.discard();
            output::info("nothing was recorded");
            return Ok(());
        }
        let (name, records) = (writer.session().name().to_owned(), writer.record_count());
        writer.finish().with_context(|| format!("session {name} was not stored whole"))?;
        output::info(format_args!("stored {} as session {name}", text::pluralize(records, "record")));
        Ok(())
    }
}

fn tell_loss(before: &WriteLoss, now: &WriteLoss) {
    match &now.cause {
        _ if before == now => {}
        Some(cause) => output::warn(format_args!("NOT RECORDING: {cause}. The game goes on; so far {now}")),
        None => output::warn(format_args!("recording again; {now}")),
    }
}

/// A closed pipe ends the lines, not the capture: the game is still using it.
fn print_lines(store: &Store, session: &Session, games: &Games, stored: &StopFlag) -> Result<()> {
    let mut out = BufferedStdout::new();
    let (lines, mut follower) =
        (RecordLineWriter::new(&out, games.clone(), Query::default(), false), Follower::new(store.reader(session)?));
    loop {
        let is_last = stored.wait(POLL);
        follower.poll(|record| lines.write(&mut out, record))?;
        out.flush()?;
        if is_last {
            return Ok(());
        }
    }
}
