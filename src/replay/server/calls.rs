//! Which recorded call or socket a live request stands for: by endpoint, then by body, then by order.

use foldhash::HashMap;
use indexmap::IndexMap;
use serde_json::json;

use super::{Options, likeness};
use crate::{
    decode::Recent,
    model::Record,
    replay::{Script, script::Act},
};

#[derive(Default)]
pub(super) struct Calls {
    /// By method and endpoint, then by the text of their essence: the first such call, which stands for them all.
    endpoints: IndexMap<String, IndexMap<String, usize>>,
    /// Equal calls by their first and their seat: all of them, and those to each host.
    repeats: HashMap<(usize, usize, Option<String>), Vec<usize>>,
    visitors: Recent<Option<String>, Visitor, 1024>,
    /// The seat of each install and account, recorded or live.
    seats: Recent<String, usize>,
    /// The first call of each seat that makes any.
    openers: IndexMap<usize, usize>,
    strangers: usize,
    /// How often each recorded socket has been played.
    performances: Vec<usize>,
}

/// How far one live client has come.
#[derive(Default)]
struct Visitor {
    /// How often it has made each request, which is known by its first recorded step.
    turns: HashMap<usize, usize>,
    latest: Option<usize>,
}

pub(super) struct Found<'a> {
    pub(super) response: Option<&'a Record>,
    /// Why there is none, or why it is only the nearest or lacks its body.
    pub(super) miss: Option<String>,
}

impl Calls {
    pub(super) fn new(script: &Script, ignore: &[String]) -> Self {
        let mut calls = Self { performances: vec![0; script.sockets.len()], ..Self::default() };
        for (number, step) in script.steps.iter().enumerate() {
            let request = &step.record;
            if let Act::Call(Some(_)) = step.act {
                let essence = likeness::essence(script, request, ignore).to_string();
                let first =
                    *calls.endpoints.entry(endpoint(script, request)).or_default().entry(essence).or_insert(number);
                for host in [None, Some(request.host.clone())] {
                    calls.repeats.entry((first, step.seat, host)).or_default().push(number);
                }
                calls.openers.entry(step.seat).or_insert(number);
            }
            if matches!(step.act, Act::Call(_) | Act::Open(_)) {
                calls.remember(script, request, step.seat);
            }
        }
        calls
    }

    /// One recorded request for each body that this endpoint was sent.
    pub(super) fn alike<'a>(&self, script: &'a Script, request: &Record) -> impl Iterator<Item = &'a Record> {
        let bodies = self.endpoints.get(&endpoint(script, request)).into_iter().flat_map(IndexMap::values);
        bodies.map(|&first| &script.steps[first].record)
    }

    pub(super) fn find<'a>(&mut self, script: &'a Script, request: &Record, options: &Options) -> Found<'a> {
        let wanted = endpoint(script, request);
        let Some(bodies) = self.endpoints.get(&wanted) else {
            let nearest = self.endpoints.iter().min_by_key(|(known, _)| distance(known, &wanted));
            let nearest = nearest.map(|(known, bodies)| {
                format!("the nearest is record {} ({known}), at another endpoint", script.steps[bodies[0]].record.id)
            });
            let why = format!("{wanted} was not recorded; {}", nearest.unwrap_or("no call was".into()));
            return Found { response: None, miss: Some(why) };
        };
        let essence = likeness::essence(script, request, &options.ignore);
        // Any body may be the one that an export left out.
        let unknown = || {
            let first = bodies.get(&json!({"body": null, "query": essence["query"]}).to_string())?;
            script.steps[*first].record.is_body_unknown().then_some(first)
        };
        let (&first, miss) = match (bodies.get(&essence.to_string()).or_else(unknown), &request.undecoded) {
            (Some(first), _) => (first, None),
            (None, Some(why)) => return Found { response: None, miss: Some(format!("the request was {why}")) },
            (None, None) => {
                let compared = bodies.iter().map(|(recorded, first)| {
                    (first, likeness::differences(&essence, &serde_json::from_str(recorded).unwrap_or_default()))
                });
                let (first, differences) =
                    compared.min_by_key(|(_, differences)| differences.len()).expect("an endpoint has a call");
                let why = likeness::explain(&script.steps[*first].record, &differences);
                if !options.takes_nearest {
                    return Found { response: None, miss: Some(why) };
                }
                (first, Some(format!("{why}; it was answered as that one")))
            }
        };
        let response = script.steps[self.next_of(script, request, first)].response();
        Found { response, miss: miss.or_else(|| response.and_then(lost_body)) }
    }

    /// Of equal requests, the one whose turn it is for this client. The last is repeated.
    fn next_of(&mut self, script: &Script, request: &Record, equal: usize) -> usize {
        let seat = self.seat_of(script, request).unwrap_or_else(|| {
            self.strangers += 1;
            self.openers.get_index((self.strangers - 1) % self.openers.len()).map_or(0, |(&seat, _)| seat)
        });
        // A request that only another player made moves the client to that player's seat.
        let seat = if self.repeats.contains_key(&(equal, seat, None)) { seat } else { script.steps[equal].seat };
        self.remember(script, request, seat);
        let to_its_host = self.repeats.get(&(equal, seat, Some(request.host.clone())));
        let steps = to_its_host.unwrap_or_else(|| &self.repeats[&(equal, seat, None)]);

        let (visitor, first) = (self.visitors.entry(script.dialect(request).visitor(request)), steps[0]);
        let is_spent = visitor.turns.get(&first).is_some_and(|&turn| turn >= steps.len());
        if is_spent && self.openers.get(&seat) == Some(&first) && visitor.latest != Some(first) {
            // It has started over.
            visitor.turns.clear();
        }
        visitor.latest = Some(first);
        let turn = visitor.turns.entry(first).or_default();
        *turn += 1;
        steps[(*turn).min(steps.len()) - 1]
    }

    /// The recorded socket to play to this upgrade or handshake.
    pub(super) fn socket(&mut self, script: &Script, request: &Record, ignore: &[String]) -> Result<usize, String> {
        let (upgrade, path) = (|socket: usize| script.upgrade(socket), |record: &Record| endpoint(script, record));
        let all = 0..script.sockets.len();
        // A game's server names its sockets' path, so any will do.
        let fits = |&socket: &usize| {
            path(&upgrade(socket).record) == path(request) || script.dialect(&upgrade(socket).record).is_sequenced()
        };
        let mut sockets: Vec<usize> = all.clone().filter(fits).collect();
        let Some(&first) = sockets.first() else {
            let paths = all.map(|socket| path(&upgrade(socket).record));
            return Err(match paths.min_by_key(|known| distance(known, &path(request))) {
                Some(nearest) => format!("no socket was recorded there; the nearest is {nearest}"),
                None => "no socket was recorded".into(),
            });
        };
        let request = Record { protocol: upgrade(first).record.protocol.clone(), ..request.clone() };
        let (seat, essence) = (self.seat_of(script, &request), likeness::essence(script, &request, ignore));
        prefer(&mut sockets, |socket| !script.sockets[socket].steps.is_empty());
        prefer(&mut sockets, |socket| Some(upgrade(socket).seat) == seat);
        prefer(&mut sockets, |socket| likeness::essence(script, &upgrade(socket).record, ignore) == essence);
        let socket = sockets.into_iter().min_by_key(|&socket| self.performances[socket]).unwrap_or(first);
        self.performances[socket] += 1;
        self.remember(script, &request, upgrade(socket).seat);
        Ok(socket)
    }

    fn seat_of(&self, script: &Script, request: &Record) -> Option<usize> {
        names(script, request).find_map(|name| self.seats.get(&name).copied())
    }

    fn remember(&mut self, script: &Script, request: &Record, seat: usize) {
        names(script, request).for_each(|name| self.seats.insert(name, seat));
    }
}

/// Why a response is served without the body that it had.
fn lost_body(response: &Record) -> Option<String> {
    let why = response.undecoded.as_ref().filter(|_| response.raw.is_empty() && !response.spilled)?;
    response.is_body_unknown().then(|| format!("record {} is served without its body, which was {why}", response.id))
}

/// What a request's sender is known by.
fn names(script: &Script, request: &Record) -> impl Iterator<Item = String> {
    let dialect = script.dialect(request);
    dialect.visitor(request).into_iter().chain(dialect.player(request).map(Into::into))
}

fn endpoint(script: &Script, request: &Record) -> String {
    let named = |http: &crate::model::Http| format!("{} /{}", http.method, script.dialect(request).endpoint(http));
    request.http.as_ref().map(named).unwrap_or_default()
}

fn distance(one: &str, other: &str) -> usize {
    let start = |text: &str| text.chars().take(200).collect::<String>();
    strsim::levenshtein(&start(one), &start(other))
}

/// Keeps those that qualify, unless none does.
fn prefer(candidates: &mut Vec<usize>, qualifies: impl Fn(usize) -> bool) {
    if candidates.iter().any(|&candidate| qualifies(candidate)) {
        candidates.retain(|&candidate| qualifies(candidate));
    }
}
