//! Which recorded call or socket a live request stands for: by endpoint, then by body, then by order.

use foldhash::HashMap;
use indexmap::IndexMap;

use super::{ServerOptions, match_key, variants::Variants};
use crate::{
    decode::RecentMap,
    model::{HttpHead, Record},
    replay::{
        Script, completeness,
        script::{ClientAction, ScriptStep},
    },
};

#[derive(Default)]
pub(super) struct RequestMatcher {
    /// By method and endpoint, then by the text of their essence: the first such call, which stands for them all.
    endpoints: IndexMap<String, IndexMap<String, usize>>,
    /// Equal calls, by the first of them.
    variants: HashMap<usize, Variants>,
    clients: RecentMap<Option<String>, ClientState, 1024>,
    /// The seat of each install and account, recorded or live.
    seats: RecentMap<String, usize>,
    /// The first call of each seat that makes any.
    first_calls: IndexMap<usize, usize>,
    unknown_clients: usize,
    /// How often each recorded socket has been played.
    playback_counts: Vec<usize>,
}

/// How far one live client has come.
#[derive(Default)]
struct ClientState {
    /// How many answers it has had from each variant, which is known by its first recorded step.
    turns: HashMap<usize, usize>,
    /// The first of the calls that are equal to its latest request.
    latest: Option<usize>,
}

pub(super) struct CallMatch<'a> {
    /// The recorded call whose response answers the request.
    pub(super) call: Option<&'a ScriptStep>,
    /// Why there is none, or why it is only the nearest.
    pub(super) miss: Option<String>,
}

impl RequestMatcher {
    pub(super) fn new(script: &Script, ignore: &[String]) -> Self {
        let mut calls = Self { playback_counts: vec![0; script.sockets.len()], ..Self::default() };
        let mut equal_calls: HashMap<usize, Vec<usize>> = HashMap::default();
        for (number, step) in script.steps.iter().enumerate() {
            let request = &step.record;
            if let Some(response) = step.response() {
                let essence = match_key::match_key(script, request, ignore).to_string();
                let first =
                    *calls.endpoints.entry(endpoint(script, request)).or_default().entry(essence).or_insert(number);
                equal_calls.entry(first).or_default().push(number);
                if completeness::why_incomplete(response).is_none() {
                    calls.first_calls.entry(step.seat).or_insert(number);
                }
            }
            if matches!(step.action, ClientAction::Call(_) | ClientAction::Open(_)) {
                calls.remember(script, request, step.seat);
            }
        }
        for (first, equal) in equal_calls {
            calls.variants.insert(first, Variants::new(script, &equal, ignore));
        }
        calls
    }

    /// One recorded request for each body that this endpoint was sent.
    pub(super) fn requests_to_same_endpoint<'a>(
        &self,
        script: &'a Script,
        request: &Record,
    ) -> impl Iterator<Item = &'a Record> {
        let bodies = self.endpoints.get(&endpoint(script, request)).into_iter().flat_map(IndexMap::values);
        bodies.map(|&first| &script.steps[first].record)
    }

    pub(super) fn find_call<'a>(
        &mut self,
        script: &'a Script,
        request: &Record,
        options: &ServerOptions,
    ) -> CallMatch<'a> {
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

    fn find_at<'a>(
        &mut self,
        script: &'a Script,
        wanted: &str,
        request: &Record,
        options: &ServerOptions,
    ) -> CallMatch<'a> {
        let miss = |why| CallMatch { call: None, miss: Some(why) };
        let Some(bodies) = self.endpoints.get(wanted) else {
            let nearest = self.endpoints.iter().min_by_key(|(known, _)| distance(known, wanted));
            let nearest = nearest.map(|(known, bodies)| {
                format!("the nearest is record {} ({known}), at another endpoint", script.steps[bodies[0]].record.id)
            });
            return miss(format!("{wanted} was not recorded; {}", nearest.unwrap_or("no call was".into())));
        };
        let essence = match_key::match_key(script, request, &options.ignore);
        // Any body may be the one that was not saved.
        let unknown = || bodies.get(&match_key::with_unknown_body(&essence).to_string());
        let (&first, inexact) = match (bodies.get(&essence.to_string()).or_else(unknown), &request.undecoded) {
            (Some(first), _) => (first, None),
            (None, Some(why)) => return miss(format!("the request was {why}")),
            (None, None) => {
                let compared = bodies.iter().map(|(recorded, first)| {
                    (first, match_key::differences(&essence, &serde_json::from_str(recorded).unwrap_or_default()))
                });
                let (first, differences) =
                    compared.min_by_key(|(_, differences)| differences.len()).expect("an endpoint has a call");
                let why = match_key::explain_mismatch(&script.steps[*first].record, &differences);
                if !options.answers_with_nearest {
                    return miss(why);
                }
                (first, Some(format!("{why}; it was answered as that one")))
            }
        };
        match self.next_of(script, request, first, &options.ignore) {
            Ok(call) => CallMatch { call: Some(&script.steps[call]), miss: inexact },
            Err(why) => miss(why),
        }
    }

    /// Of equal calls, the one whose turn it is for this client. The last is repeated. The error says why none fits.
    fn next_of(&mut self, script: &Script, request: &Record, equal: usize, ignore: &[String]) -> Result<usize, String> {
        let known_seat = self.seat_of(script, request);
        let stranger_seat =
            self.first_calls.get_index(self.unknown_clients % self.first_calls.len().max(1)).map(|(&seat, _)| seat);
        let variants = self.variants[&equal].best_for(script, request, known_seat.or(stranger_seat), ignore)?;
        self.unknown_clients += usize::from(known_seat.is_none());
        let first = variants[0][0];
        let seat = script.steps[first].seat;

        let visitor = self.clients.entry(script.dialect(request).client_id(request));
        let is_starting_over = self.first_calls.get(&seat) == Some(&first) && visitor.latest != Some(equal);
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
    pub(super) fn find_socket(
        &mut self,
        script: &Script,
        request: &Record,
        ignore: &[String],
    ) -> Result<usize, String> {
        let (upgrade, path) = (|socket: usize| script.open_step(socket), |record: &Record| endpoint(script, record));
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
        let (seat, essence) = (self.seat_of(script, &request), match_key::match_key(script, &request, ignore));
        prefer(&mut sockets, |socket| !script.sockets[socket].steps.is_empty());
        prefer(&mut sockets, |socket| Some(upgrade(socket).seat) == seat);
        prefer(&mut sockets, |socket| match_key::match_key(script, &upgrade(socket).record, ignore) == essence);
        let socket = sockets.into_iter().min_by_key(|&socket| self.playback_counts[socket]).unwrap_or(first);
        self.playback_counts[socket] += 1;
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

impl ClientState {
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
    dialect.client_id(request).into_iter().chain(dialect.player(request).map(Into::into))
}

fn endpoint(script: &Script, request: &Record) -> String {
    let Some(head) = &request.http else { return String::new() };
    format!("{} {}", head.method, path(script, request, head))
}

/// The path below the recorded base, spelled the same whichever of its bytes were percent-encoded.
fn path(script: &Script, request: &Record, head: &HttpHead) -> String {
    let mut path = String::new();
    for segment in script.dialect(request).endpoint(head).split('/') {
        let bytes: Vec<u8> = percent_encoding::percent_decode_str(segment).collect();
        path.push('/');
        path.push_str(&match_key::exact_text(&bytes).replace('/', "%2F"));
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
