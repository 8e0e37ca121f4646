//! The steps of a script as its clients take them, and where each request goes.

use std::str::FromStr;

use foldhash::{HashMap, HashSet};
use url::Url;

use crate::{
    model::{Body, Dir, HttpHead, Kind, Record},
    replay::{
        Script, completeness,
        script::{ClientAction, ScriptStep, is_socket_transport},
    },
};

/// The URL that stands for the recorded base.
#[derive(Clone, Debug)]
pub struct Target(Url);

impl FromStr for Target {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let is_web = |url: &Url| matches!(url.scheme(), "http" | "https" | "ws" | "wss");
        let url = Url::parse(text.trim()).ok().filter(is_web);
        url.map(Self).ok_or_else(|| "it must be a URL such as http://127.0.0.1:5148/".into())
    }
}

impl Target {
    pub(super) fn is_secure(&self) -> bool {
        matches!(self.0.scheme(), "https" | "wss")
    }

    /// Where a recorded request goes. `endpoint` is its path below the recorded base.
    pub(super) fn url_for(&self, request: &HttpHead, endpoint: &str) -> String {
        let scheme = if self.is_secure() { "https" } else { "http" };
        let authority = &self.0[url::Position::BeforeHost..url::Position::AfterPort];
        let query = request.url.find('?').map_or("", |start| &request.url[start..]);
        let base = self.0.path().trim_end_matches('/');
        // A socket's target may be given whole.
        let base = base.strip_suffix(&format!("/{}", endpoint.trim_end_matches('/'))).unwrap_or(base);
        format!("{scheme}://{authority}{base}/{endpoint}{query}")
    }
}

pub(super) struct PlannedStep<'a> {
    pub(super) step: &'a ScriptStep,
    /// That of the call's last attempt.
    pub(super) response: Option<&'a Record>,
    /// A recorded "not yet" that came before it.
    pub(super) interim: Option<&'a Record>,
    /// Why it is not played.
    pub(super) skipped: Option<String>,
}

impl<'a> From<&'a ScriptStep> for PlannedStep<'a> {
    fn from(step: &'a ScriptStep) -> Self {
        Self { step, response: step.response(), interim: None, skipped: None }
    }
}

/// A call that was repeated until it succeeded becomes one task, for a live server takes its own time.
pub(super) fn tasks(script: &Script) -> Vec<PlannedStep<'_>> {
    let (mut tasks, host) = (Vec::<PlannedStep>::new(), main_host(script));
    let mut unsettled: HashMap<(usize, &str), usize> = HashMap::default();
    let (mut beating, mut foreign) = (HashSet::default(), HashSet::default());
    // Sockets on which a message could not be sent. The server cannot be expected to go on as recorded.
    let mut interrupted = HashSet::default();
    for step in &script.steps {
        let record = &step.record;
        let is_foreign = script.games.of(record).is_none() && Some(&record.host) != host && !record.host.is_empty();
        match &step.action {
            ClientAction::Call(response) => {
                let is_unsettled =
                    response.as_ref().is_some_and(|response| script.dialect(record).retry_after(response).is_some());
                let earlier = unsettled.remove(&(step.seat, &record.name));
                if is_unsettled {
                    unsettled.insert((step.seat, &record.name), earlier.unwrap_or(tasks.len()));
                }
                if let Some(task) = earlier.map(|earlier| &mut tasks[earlier]) {
                    (task.interim, task.response) = (task.response, step.response());
                    continue;
                }
            }
            ClientAction::Open(socket) if is_foreign => drop(foreign.insert(*socket)),
            act if act.socket().is_some_and(|socket| foreign.contains(&socket)) => continue,
            ClientAction::Send(socket) if record.heartbeat => drop(beating.insert(*socket)),
            // A heartbeat that answers none of the client's comes when the server pleases.
            ClientAction::Receive(socket)
                if record.heartbeat && record.kind != Kind::Ack && !beating.remove(socket) =>
            {
                continue;
            }
            ClientAction::Receive(_) if record.kind == Kind::Control && record.name == "close" => continue,
            _ => {}
        }
        let is_unreadable = |response: &Record| {
            script.games.of(response).is_some()
                && (record.undecoded.is_some()
                    || record.body == Body::None && record.http.as_ref().is_some_and(|http| http.method == "POST"))
        };
        let skipped = match &step.action {
            _ if is_foreign && record.kind == Kind::Request => {
                Some(format!("it went to another server, {}", record.host))
            }
            ClientAction::Call(None) => Some("the recording has no response to it".into()),
            ClientAction::Call(Some(response)) if is_unreadable(response) => {
                Some("its body is not in the recording, or did not decode".into())
            }
            ClientAction::Call(_) if completeness::why_incomplete(record).is_some() => {
                Some("its body is not all in the recording".into())
            }
            ClientAction::Call(Some(response)) if completeness::is_open_event_stream(response) => {
                Some("its answer is an event stream that had not ended".into())
            }
            ClientAction::Send(socket) | ClientAction::Receive(socket) if interrupted.contains(socket) => {
                Some("an earlier message of its socket could not be sent".into())
            }
            ClientAction::Send(socket) if completeness::why_incomplete(record).is_some() => {
                interrupted.insert(*socket);
                Some("its payload is not all in the recording".into())
            }
            _ => None,
        };
        tasks.push(PlannedStep { skipped, ..step.into() });
    }
    tasks
}

/// The server that the target stands for: the game's, or else the one that got most of the client's messages.
fn main_host(script: &Script) -> Option<&String> {
    let mut counts: indexmap::IndexMap<&String, (bool, usize)> = Default::default();
    for record in script.steps.iter().map(|step| &step.record).filter(|record| record.dir == Dir::Up) {
        let (has_api, count) = counts.entry(&record.host).or_default();
        *has_api |= script.games.of(record).is_some() && record.kind == Kind::Request && !is_socket_transport(record);
        *count += 1;
    }
    counts.into_iter().rev().max_by_key(|&(_, rank)| rank).map(|(host, _)| host)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_target_stands_for_the_recorded_base() {
        let request = HttpHead::request::<&str, &str>("GET", "https://recorded.test/base/deck/info?a=1", []);
        for (target, endpoint, expected) in [
            ("http://127.0.0.1:5148", "deck/info", "http://127.0.0.1:5148/deck/info?a=1"),
            ("https://[::1]/api/", "deck/info", "https://[::1]/api/deck/info?a=1"),
            ("ws://node.test:1/socket.io/", "socket.io/", "http://node.test:1/socket.io/?a=1"),
        ] {
            assert_eq!(target.parse::<Target>().unwrap().url_for(&request, endpoint), expected);
        }
        assert!("localhost:5148".parse::<Target>().is_err());
    }
}
