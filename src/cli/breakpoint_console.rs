//! Breakpoints without the inspector: held messages are announced on stderr, and commands come on stdin.

use std::{
    collections::HashSet,
    io,
    sync::mpsc::{self, RecvTimeoutError},
    thread,
    time::Duration,
};

use anyhow::{Context, Result, bail};

use super::output;
use crate::{
    model::{Json, RecordId, text},
    proxy::{Controls, PausedMessage},
    store::Store,
};

const POLL: Duration = Duration::from_millis(25);

const COMMANDS: &str = "resume [ID] [JSON], drop [ID], resend ID [JSON], break QUERY or clear";

/// For as long as the process lives.
pub(super) fn start(controls: Controls, store: Store) {
    let (tell, lines) = mpsc::channel();
    thread::spawn(move || io::stdin().lines().map_while(Result::ok).try_for_each(|line| tell.send(line)));
    thread::spawn(move || {
        let mut console = Console { controls, store, announced: HashSet::new() };
        loop {
            match lines.recv_timeout(POLL) {
                Ok(line) => console.obey(&line).unwrap_or_else(|error| output::error(format_args!("{error:#}"))),
                Err(RecvTimeoutError::Timeout) => console.announce(),
                Err(RecvTimeoutError::Disconnected) => console.give_up(),
            }
        }
    });
}

struct Console {
    controls: Controls,
    store: Store,
    /// A slow rule can make a message reach its breakpoint after a later one.
    announced: HashSet<RecordId>,
}

impl Console {
    fn announce(&mut self) {
        for held in self.controls.paused_messages() {
            let PausedMessage { record, .. } = &held;
            if !self.announced.insert(record.id) {
                continue;
            }
            if self.announced.len() == 1 {
                output::info(format_args!("a message is held. Type {COMMANDS}"));
            }
            let (name, body) = (text::clip(&record.name, 60), text::clip(held.body().as_str(), 200));
            output::info(format_args!("held {} {} {name} {body}", record.id, record.dir.arrow()));
        }
    }

    fn obey(&self, line: &str) -> Result<()> {
        let (verb, rest) = first_word(line.trim_start_matches('\u{feff}'));
        let (id, json) = match first_word(rest) {
            (word, json) if word.parse::<RecordId>().is_ok() => (word.parse().ok(), json),
            _ => (None, rest),
        };
        let oldest =
            || id.or_else(|| Some(self.controls.paused_messages().first()?.record.id)).context("nothing is held");
        let body = || (!json.is_empty()).then(|| Json::parse(json.to_owned())).transpose().context("that is not JSON");
        match verb.to_ascii_lowercase().as_str() {
            "" => Ok(()),
            "resume" => self.controls.resume(oldest()?, body()?.as_ref()),
            "drop" if json.is_empty() => self.controls.drop_paused(oldest()?),
            "resend" => {
                let id = id.context("resend needs a request's id")?;
                let (_, request) = self.store.find(id)?.with_context(|| format!("there is no record {id}"))?;
                self.controls.resend(&request, body()?.as_ref())
            }
            "break" => Ok(self.controls.add_breakpoint(rest)?),
            "clear" => {
                self.controls.clear_breakpoints();
                Ok(())
            }
            _ => bail!("type {COMMANDS}"),
        }
    }

    /// With nobody to resume it, a held message would hang the game.
    fn give_up(&self) -> ! {
        if !self.controls.breakpoints().is_empty() {
            output::warn("stdin has ended, so nothing could be resumed: the breakpoints are off");
        }
        self.controls.clear_breakpoints();
        loop {
            self.controls.paused_messages().iter().for_each(|held| drop(self.controls.resume(held.record.id, None)));
            thread::sleep(10 * POLL);
        }
    }
}

fn first_word(text: &str) -> (&str, &str) {
    let (word, rest) = text.trim().split_once(char::is_whitespace).unwrap_or((text.trim(), ""));
    (word, rest.trim_start())
}
