//! Which recorded call or socket a live request stands for: by endpoint, then by body, then by order.

use foldhash::HashMap;
use indexmap::IndexMap;

use super::{Options, likeness, variants::Variants};
use crate::{
    decode::Recent,
    model::{Http, Record},
    replay::{
        Script, payload,
        script::{Act, Step},
    },
};

#[derive(Default)]
pub(super) struct Calls {
    /// By method and endpoint, then by the text of their essence: the first such call, which stands for them all.
    endpoints: IndexMap<String, IndexMap<String, usize>>,
    /// Equal calls, by the first of them.
    variants: HashMap<usize, Variants>,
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
    /// How many answers it has had from each variant, which is known by its first recorded step.
    turns: HashMap<usize, usize>,
    /// The first of the calls that are equal to its latest request.
    latest: Option<usize>,
}

pub(super) struct Found<'a> {
    /// The recorded call whose response answers the request.
    pub(super) call: Option<&'a Step>,
    /// Why there is none, or why it is only the nearest.
    pub(super) miss: Option<String>,
}

impl Calls {
    pub(super) fn new(script: &Script, ignore: &[String]) -> Self {
        let mut calls = Self { performances: vec![0; script.sockets.len()], ..Self::default() };
        let mut equal_calls: HashMap<usize, Vec<usize>> = HashMap::default();
        for (number, step) in script.steps.iter().enumerate() {
            let request = &step.record;
            if let Some(response) = step.response() {
                let essence = likeness::essence(script, request, ignore).to_string();
                let first =
                    *calls.endpoints.entry(endpoint(script, request)).or_default().entry(essence).or_insert(number);
                equal_calls.entry(first).or_default().push(number);
                if payload::why_incomplete(response).is_none() {
                    calls.openers.entry(step.seat).or_insert(number);
                }
            }
            if matches!(step.act, Act::Call(_) | Act::Open(_)) {
                calls.remember(script, request, step.seat);
            }
        }
        for (first, equal) in equal_calls {
            calls.variants.insert(first, Variants::new(script, &equal, ignore));
        }
        calls
    }

    /// One recorded request for each body that this endpoint was sent.
    pub(super) fn alike<'a>(&self, script: &'a Script, request: &Record) -> impl Iterator<Item = &'a Record> {
        let bodies = self.endpoints.get(&endpoint(script, request)).into_iter().flat_map(IndexMap::values);
        bodies.map(|&first| &script.steps[first].record)
    }

    pub(super) fn find<'a>(&mut self, script: &'a Script, request: &Record, options: &Options) -> Found<'a> {
        let found = self.find_at(script, &endpoint(script, request), request, options);
        if found.call.is_none()
            && let Some(head) = request.http.as_ref().filter(|head| head.method == "HEAD")
        {
            let as_get = self.find_at(script, &format!("GET {}", path(script, request, head)), request, options);
            if as_get.call.is_some() {
                return as_get;
            }
        }
        found
    }

    fn find_at<'a>(&mut self, script: &'a Script, wanted: &str, request: &Record, options: &Options) -> Found<'a> {
        let miss = |why| Found { call: None, miss: Some(why) };
        let Some(bodies) = self.endpoints.get(wanted) else {
            let nearest = self.endpoints.iter().min_by_key(|(known, _)| distance(known, wanted));
            let nearest = nearest.map(|(known, bodies)| {
                format!("the nearest is record {} ({known}), at another endpoint", script.steps[bodies[0]].record.id)
            });
            return miss(format!("{wanted} was not recorded; {}", nearest.unwrap_or("no call was".into())));
        };
        let essence = likeness::essence(script, request, &options.ignore);
        // Any body may be the one that was not saved.
        let unknown = || bodies.get(&likeness::with_unknown_body(&essence).to_string());
        let (&first, inexact) = match (bodies.get(&essence.to_string()).or_else(unknown), &request.undecoded) {
            (Some(first), _) => (first, None),
            (None, Some(why)) => return miss(format!("the request was {why}")),
            (None, None) => {
                let compared = bodies.iter().map(|(recorded, first)| {
                    (first, likeness::differences(&essence, &serde_json::from_str(recorded).unwrap_or_default()))
                });
                let (first, differences) =
                    compared.min_by_key(|(_, differences)| differences.len()).expect("an endpoint has a call");
                let why = likeness::explain(&script.steps[*first].record, &differences);
                if !options.takes_nearest {
                    return miss(why);
                }
                (first, Some(format!("{why}; it was answered as that one")))
            }
        };
        match self.next_of(script, request, first, &options.ignore) {
            Ok(call) => Found { call: Some(&script.steps[call]), miss: inexact },
            Err(why) => miss(why),
        }
    }

    /// Of equal calls, the one whose turn it is for this client. The last is repeated. The error says why none fits.
    fn next_of(&mut self, script: &Script, request: &Record, equal: usize, ignore: &[String]) -> Result<usize, String> {
        let known_seat = self.seat_of(script, request);
        let stranger_seat = self.openers.get_index(self.strangers % self.openers.len().max(1)).map(|(&seat, _)| seat);
        let variants = self.variants[&equal].best_for(script, request, known_seat.or(stranger_seat), ignore)?;
        self.strangers += usize::from(known_seat.is_none());
        let first = variants[0][0];
        let seat = script.steps[first].seat;

        let visitor = self.visitors.entry(script.dialect(request).visitor(request));
        let is_starting_over = self.openers.get(&seat) == Some(&first) && visitor.latest != Some(equal);
        if is_starting_over && visitor.next_unused(&variants).is_none() {
            visitor.turns.clear();
        }
        let unused = visitor.next_unused(&variants);
        let last = variants.iter().filter_map(|steps| steps.last().copied()).max().unwrap_or(first);
        // A `HEAD` that is answered from a recorded `GET` leaves that answer for the `GET` to come.
        if method(request) == method(&script.steps[first].record) {
            visitor.latest = Some(equal);
            if let Some((_, variant)) = unused {
                *visitor.turns.entry(variant).or_default() += 1;
            }
        }
        self.remember(script, request, seat);
        Ok(unused.map_or(last, |(call, _)| call))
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

impl Visitor {
    /// The earliest call of these variants that has not answered this client yet, and the first step of its variant.
    fn next_unused(&self, variants: &[&[usize]]) -> Option<(usize, usize)> {
        let next = |steps: &&[usize]| {
            let turn = self.turns.get(&steps[0]).copied().unwrap_or_default();
            Some((*steps.get(turn)?, steps[0]))
        };
        variants.iter().filter_map(next).min()
    }
}

/// What a request's sender is known by.
fn names(script: &Script, request: &Record) -> impl Iterator<Item = String> {
    let dialect = script.dialect(request);
    dialect.visitor(request).into_iter().chain(dialect.player(request).map(Into::into))
}

fn endpoint(script: &Script, request: &Record) -> String {
    let Some(head) = &request.http else { return String::new() };
    format!("{} {}", head.method, path(script, request, head))
}

/// The path below the recorded base, spelled the same whichever of its bytes were percent-encoded.
fn path(script: &Script, request: &Record, head: &Http) -> String {
    let mut path = String::new();
    for segment in script.dialect(request).endpoint(head).split('/') {
        let bytes: Vec<u8> = percent_encoding::percent_decode_str(segment).collect();
        path.push('/');
        path.push_str(&likeness::exact_text(&bytes).replace('/', "%2F"));
    }
    path
}

fn method(request: &Record) -> Option<&str> {
    request.http.as_ref().map(|head| head.method.as_str())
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
