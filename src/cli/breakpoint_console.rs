//! Breakpoints without the inspector: paused messages are announced on stderr, and commands are read from stdin.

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
    proxy::Controls,
    store::Store,
};

/// How often to look for newly paused messages.
const POLL_INTERVAL: Duration = Duration::from_millis(25);

/// How often paused messages are resumed once stdin has ended.
const RESUME_INTERVAL: Duration = Duration::from_millis(250);

const MAX_NAME_WIDTH: usize = 60;
const MAX_BODY_WIDTH: usize = 200;

const USAGE: &str = "resume [ID] [JSON], drop [ID], resend ID [JSON], break QUERY or clear";

/// Starts the console on threads that run for as long as the process does.
pub(super) fn start(controls: Controls, store: Store) {
    let (sender, lines) = mpsc::channel();
    thread::spawn(move || {
        for line in io::stdin().lines().map_while(Result::ok) {
            if sender.send(line).is_err() {
                break;
            }
        }
    });

    thread::spawn(move || {
        let mut console = BreakpointConsole { controls, store, announced: HashSet::new() };
        loop {
            match lines.recv_timeout(POLL_INTERVAL) {
                Ok(line) => {
                    if let Err(error) = console.execute(&line) {
                        output::error(format_args!("{error:#}"));
                    }
                }
                Err(RecvTimeoutError::Timeout) => console.announce_paused(),
                Err(RecvTimeoutError::Disconnected) => console.resume_all_forever(),
            }
        }
    });
}

struct BreakpointConsole {
    controls: Controls,
    store: Store,
    /// The messages announced so far. The highest id would not do: a slow rule can make a message reach its
    /// breakpoint after a later one.
    announced: HashSet<RecordId>,
}

impl BreakpointConsole {
    fn announce_paused(&mut self) {
        for paused in self.controls.paused_messages() {
            let record = &paused.record;
            if !self.announced.insert(record.id) {
                continue;
            }
            if self.announced.len() == 1 {
                output::info(format_args!("a message is held. Type {USAGE}"));
            }
            let name = text::clip(&record.name, MAX_NAME_WIDTH);
            let body = text::clip(paused.body().as_str(), MAX_BODY_WIDTH);
            output::info(format_args!("held {} {} {name} {body}", record.id, record.dir.arrow()));
        }
    }

    /// Runs one line that the user typed, in a form of [`USAGE`].
    fn execute(&self, line: &str) -> Result<()> {
        let (verb, arguments) = split_first_word(line.trim_start_matches('\u{feff}'));
        let (first_argument, after_first) = split_first_word(arguments);
        let id = first_argument.parse::<RecordId>().ok();
        let json = if id.is_some() { after_first } else { arguments };

        match verb.to_ascii_lowercase().as_str() {
            "" => Ok(()),
            "resume" => self.controls.resume(self.given_or_oldest(id)?, parse_body(json)?.as_ref()),
            "drop" if json.is_empty() => self.controls.drop_paused(self.given_or_oldest(id)?),
            "resend" => {
                let id = id.context("resend needs a request's id")?;
                let (_, request) = self.store.find(id)?.with_context(|| format!("there is no record {id}"))?;
                self.controls.resend(&request, parse_body(json)?.as_ref())
            }
            "break" => Ok(self.controls.add_breakpoint(arguments)?),
            "clear" => {
                self.controls.clear_breakpoints();
                Ok(())
            }
            _ => bail!("type {USAGE}"),
        }
    }

    /// The id that the user gave, or else that of the oldest paused message.
    fn given_or_oldest(&self, given: Option<RecordId>) -> Result<RecordId> {
        if let Some(id) = given {
            return Ok(id);
        }
        Ok(self.controls.paused_messages().first().context("nothing is held")?.record.id)
    }

    /// Turns breakpoints off after stdin has ended. With nobody to resume it, a paused message would hang the game.
    fn resume_all_forever(&self) -> ! {
        if !self.controls.breakpoints().is_empty() {
            output::warn("stdin has ended, so nothing could be resumed: the breakpoints are off");
        }
        self.controls.clear_breakpoints();
        loop {
            for paused in self.controls.paused_messages() {
                let _ = self.controls.resume(paused.record.id, None);
            }
            thread::sleep(RESUME_INTERVAL);
        }
    }
}

/// Parses a replacement body. Returns `None` if the user gave none.
fn parse_body(json: &str) -> Result<Option<Json>> {
    if json.is_empty() {
        return Ok(None);
    }
    Ok(Some(Json::parse(json.to_owned()).context("that is not JSON")?))
}

fn split_first_word(text: &str) -> (&str, &str) {
    let text = text.trim();
    let (word, rest) = text.split_once(char::is_whitespace).unwrap_or((text, ""));
    (word, rest.trim_start())
}
