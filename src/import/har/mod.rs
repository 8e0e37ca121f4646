//! HTTP Archive files, as browsers, Charles, Fiddler and mitmproxy write them.

mod body;
mod entry;
mod fields;
mod scanner;

use anyhow::Result;

use self::{entry::Entry, scanner::Scanner};
use super::{
    exchange,
    input::Input,
    peek_reader::Window,
    sorter::{Place, Sorted, Sorter},
};
use crate::{
    files,
    model::{ConnectionId, Time},
};

pub(super) fn is_har(start: &str) -> bool {
    let opens_log = start.strip_prefix('{').is_some_and(|rest| rest.trim_start().starts_with("\"log\""));
    let has = |keys: &[&str]| keys.iter().all(|key| start.contains(key));
    (opens_log && (has(&["\"entries\""]) || has(&["\"creator\""]) || has(&["\"pages\""])))
        || (start.starts_with('{') && has(&["\"log\"", "\"entries\"", "\"startedDateTime\""]))
}

pub(super) fn read(input: &Input, start: &str) -> Result<Sorted> {
    let mut archive = Archive {
        input,
        scanner: Scanner::new(Window::new(files::text_reader(input.read_to_sort()?))),
        sorter: Sorter::new(),
        starts_connected: start.split("\"entries\"").next().is_some_and(|head| head.contains("\"mitmproxy")),
        entries: 0,
        latest: Time::default(),
    };
    while archive.scanner.find_array("entries") {
        archive.entries()?;
    }
    archive.sorter.finish(input)
}

struct Archive<'a> {
    input: &'a Input,
    scanner: Scanner,
    sorter: Sorter,
    /// mitmproxy's `startedDateTime` is that of the request, whatever its timings say about connecting.
    starts_connected: bool,
    /// Each is a connection of its own, since those that share one may be multiplexed.
    entries: ConnectionId,
    /// For what has no time.
    latest: Time,
}

/// Why the scanner stopped, inside the result of storing what it found.
type Scanned = Result<Result<(), String>>;

impl Archive<'_> {
    fn entries(&mut self) -> Result<()> {
        loop {
            self.scanner.eat(b',');
            if self.scanner.eat(b']') {
                return Ok(());
            }
            self.entries += 1;
            let place = format!("entry {} at {}", self.entries, self.scanner.place());
            let (mut entry, mut messages) = (Entry::default(), Vec::new());
            let scanned = self.scan(&mut entry, &mut messages)?;
            let stored = self.store(&entry, messages)?;
            match (&scanned, stored) {
                (Ok(()), Ok(())) => {}
                (Err(why), Ok(())) => self.input.damaged(format_args!("{place}: kept in part: {why}")),
                (Err(why), Err(_)) => self.input.left_out(place, why),
                (Ok(()), Err(why)) => self.input.left_out(place, why),
            }
            if scanned.is_err() && !self.scanner.resume() {
                return Ok(());
            }
        }
    }

    /// A socket's messages go straight to the sorter, so that a long one takes no more memory than a short one.
    fn scan(&mut self, entry: &mut Entry, messages: &mut Vec<Place>) -> Scanned {
        let mut key = self.scanner.first_key();
        loop {
            let scanned = match key {
                Ok(None) => return Ok(Ok(())),
                Ok(Some(key)) if key == "_webSocketMessages" && self.scanner.eat(b'[') => self.messages(messages)?,
                Ok(Some(key)) => self.scanner.value().map(|value| entry.set(&key, value)),
                Err(why) => return Ok(Err(why)),
            };
            key = scanned.and_then(|()| self.scanner.next_key());
        }
    }

    fn messages(&mut self, messages: &mut Vec<Place>) -> Scanned {
        while !self.scanner.eat(b']') {
            let place = self.scanner.place();
            match self.scanner.value().map(|value| entry::message(value.node())) {
                Ok(Ok((time, from_client, message))) => {
                    self.latest = time.unwrap_or(self.latest);
                    messages.push(self.sorter.put(&[exchange::message(
                        self.entries,
                        self.latest,
                        from_client,
                        message,
                    )])?);
                }
                Ok(Err(why)) => self.input.left_out(format_args!("the message at {place}"), why),
                Err(why) => return Ok(Err(why)),
            }
            self.scanner.eat(b',');
        }
        Ok(Ok(()))
    }

    fn store(&mut self, entry: &Entry, messages: Vec<Place>) -> Scanned {
        let conn = self.entries;
        self.latest = entry.started().unwrap_or(self.latest);
        let request = match entry.request(conn, self.latest) {
            Ok(request) => self.sorter.put(&request)?,
            Err(why) => return Ok(Err(why)),
        };
        // Browsers give a socket's whole life as the time that its handshake took.
        let answered = entry.answered(self.latest, self.starts_connected);
        let first_message = messages.first().map_or(i64::MAX, |message| message.due().max(self.latest.nanos()));
        let answered = if answered.nanos() > first_message { self.latest.with_nanos(first_message) } else { answered };
        let response = self.sorter.put(&entry.response(conn, answered))?;
        let close = self.sorter.put(&[exchange::close(conn)])?;
        self.sorter.schedule([request, response].into_iter().chain(messages).chain([close]));
        Ok(Ok(()))
    }
}
