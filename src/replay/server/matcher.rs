//! Finds the recorded call or socket that a live request stands for: by endpoint, then by body, then by order.
//!
//! A call is known by its position in the script's steps.

use foldhash::HashMap;
use indexmap::IndexMap;
use serde_json::Value;

use super::{match_key, options::ServerOptions, rank_candidates::Variants};
use crate::{
    decode::RecentMap,
    model::{HttpHead, Record},
    replay::{
        Script, incomplete_payloads,
        recorded_steps::{ClientAction, ScriptStep},
    },
};

const MAX_CLIENTS: usize = 1024;

/// How much of two endpoints is compared to tell which is nearest.
const MAX_COMPARED_CHARS: usize = 200;

/// By the text of a match key, the first call that has it. That call stands for all calls with that key.
type CallsByKey = IndexMap<String, usize>;

/// An index of the recorded requests, and which of them each live client has had.
#[derive(Default)]
pub(super) struct RequestMatcher {
    /// The recorded calls, by method and path.
    endpoints: IndexMap<String, CallsByKey>,
    /// Each group of calls with one match key, by the first of them.
    variants: HashMap<usize, Variants>,
    /// The live clients, by the id that the game gives them.
    clients: RecentMap<Option<String>, ClientState, MAX_CLIENTS>,
    /// The seat of each client id and account, recorded or live.
    seats: RecentMap<String, usize>,
    /// The first call of each seat that makes any.
    first_calls: IndexMap<usize, usize>,
    /// How many requests came from a client with no known seat. Such clients get the seats in turn.
    unknown_clients: usize,
    /// How often each recorded socket has been played.
    playback_counts: Vec<usize>,
}

/// How far one live client has come.
#[derive(Default)]
struct ClientState {
    /// How many answers the client has had from each variant, which is known by its first call.
    answers_used: HashMap<usize, usize>,
    /// The first call of the group that matched the client's latest request.
    latest_group: Option<usize>,
}

/// The result of looking for the recorded call that answers a live request.
pub(super) struct CallMatch<'a> {
    /// The recorded call whose response answers the request.
    pub(super) call: Option<&'a ScriptStep>,
    /// Why there is no such call, or why it is only the nearest.
    pub(super) miss: Option<String>,
}

impl RequestMatcher {
    /// Indexes a script. The fields in `ignore` do not count when requests are compared.
    pub(super) fn new(script: &Script, ignore: &[String]) -> Self {
        let mut matcher = Self { playback_counts: vec![0; script.sockets.len()], ..Self::default() };
        let mut groups: HashMap<usize, Vec<usize>> = HashMap::default();
        for (number, step) in script.steps.iter().enumerate() {
            let request = &step.record;
            if let Some(response) = step.response() {
                let key = match_key::match_key(script, request, ignore).to_string();
                let calls = matcher.endpoints.entry(endpoint(script, request)).or_default();
                let first = *calls.entry(key).or_insert(number);
                groups.entry(first).or_default().push(number);
                if incomplete_payloads::why_incomplete(response).is_none() {
                    matcher.first_calls.entry(step.seat).or_insert(number);
                }
            }
            if matches!(step.action, ClientAction::Call(_) | ClientAction::Open(_)) {
                matcher.remember_seat(script, request, step.seat);
            }
        }
        for (first, calls) in groups {
            matcher.variants.insert(first, Variants::new(script, &calls, ignore));
        }
        matcher
    }

    /// Returns one recorded request for each match key at the endpoint of a live request.
    pub(super) fn requests_to_same_endpoint<'a>(
        &self,
        script: &'a Script,
        request: &Record,
    ) -> impl Iterator<Item = &'a Record> {
        let calls = self.endpoints.get(&endpoint(script, request));
        calls.into_iter().flat_map(IndexMap::values).map(|&first| &script.steps[first].record)
    }

    /// Finds the call that answers a live request, and counts it as used. A `HEAD` may be answered from a `GET`.
    pub(super) fn find_call<'a>(
        &mut self,
        script: &'a Script,
        request: &Record,
        options: &ServerOptions,
    ) -> CallMatch<'a> {
        let found = self.find_at_endpoint(script, &endpoint(script, request), request, options);
        if found.call.is_none()
            && let Some(head) = request.http.as_ref().filter(|head| head.method == "HEAD")
        {
            let get_endpoint = format!("GET {}", normalized_path(script, request, head));
            let as_get = self.find_at_endpoint(script, &get_endpoint, request, options);
            if as_get.call.is_some() {
                return as_get;
            }
        }
        found
    }

    fn find_at_endpoint<'a>(
        &mut self,
        script: &'a Script,
        endpoint: &str,
        request: &Record,
        options: &ServerOptions,
    ) -> CallMatch<'a> {
        let miss = |why| CallMatch { call: None, miss: Some(why) };
        let Some(calls) = self.endpoints.get(endpoint) else {
            return miss(self.explain_unknown_endpoint(script, endpoint));
        };

        let key = match_key::match_key(script, request, &options.ignore);
        // Any body may be the one that the recording did not save.
        let exact = calls.get(&key.to_string()).or_else(|| calls.get(&match_key::with_unknown_body(&key).to_string()));
        let mut why_inexact = None;
        let group = match (exact, &request.undecoded) {
            (Some(&group), _) => group,
            (None, Some(why)) => return miss(format!("the request was {why}")),
            (None, None) => {
                let (group, differences) = nearest_group(calls, &key);
                let why = match_key::explain_mismatch(&script.steps[group].record, &differences);
                if !options.answers_with_nearest {
                    return miss(why);
                }
                why_inexact = Some(format!("{why}; it was answered as that one"));
                group
            }
        };

        match self.take_next_call(script, request, group, &options.ignore) {
            Ok(call) => CallMatch { call: Some(&script.steps[call]), miss: why_inexact },
            Err(why) => miss(why),
        }
    }

    fn explain_unknown_endpoint(&self, script: &Script, endpoint: &str) -> String {
        let Some((nearest, calls)) = self.endpoints.iter().min_by_key(|(known, _)| edit_distance(known, endpoint))
        else {
            return format!("{endpoint} was not recorded; no call was");
        };
        let id = script.steps[calls[0]].record.id;
        format!("{endpoint} was not recorded; the nearest is record {id} ({nearest}), at another endpoint")
    }

    /// Returns the call of a group whose turn it is for this client, or why none fits. The last one is repeated.
    fn take_next_call(
        &mut self,
        script: &Script,
        request: &Record,
        group: usize,
        ignore: &[String],
    ) -> Result<usize, String> {
        let known_seat = self.seat_of(script, request);
        let preferred_seat = known_seat.or(self.seat_for_unknown_client());
        let variants = self.variants[&group].best_for(script, request, preferred_seat, ignore)?;
        if known_seat.is_none() {
            self.unknown_clients += 1;
        }
        let first = variants[0][0];
        let last = variants.iter().filter_map(|calls| calls.last().copied()).max().unwrap_or(first);
        let seat = script.steps[first].seat;

        let client = self.clients.entry(script.adapter(request).client_id(request));
        let is_starting_over = self.first_calls.get(&seat) == Some(&first) && client.latest_group != Some(group);
        if is_starting_over && client.next_unused(&variants).is_none() {
            client.answers_used.clear();
        }
        let unused = client.next_unused(&variants);
        // A `HEAD` that is answered from a recorded `GET` leaves that answer for the `GET` to come.
        if method(request) == method(&script.steps[first].record) {
            client.latest_group = Some(group);
            if let Some((_, variant)) = unused {
                *client.answers_used.entry(variant).or_default() += 1;
            }
        }

        self.remember_seat(script, request, seat);
        Ok(unused.map_or(last, |(call, _)| call))
    }

    /// Returns the recorded socket to play for a live upgrade or Engine.IO handshake, or why there is none.
    pub(super) fn find_socket(
        &mut self,
        script: &Script,
        request: &Record,
        ignore: &[String],
    ) -> Result<usize, String> {
        let upgrade = |socket: usize| &script.open_step(socket).record;
        let live_endpoint = endpoint(script, request);
        let mut sockets: Vec<usize> = (0..script.sockets.len()).collect();
        sockets.retain(|&socket| !script.is_tcp_step(script.open_step(socket)));
        // A game's server names its sockets' path, so any will do.
        sockets.retain(|&socket| {
            endpoint(script, upgrade(socket)) == live_endpoint || script.adapter(upgrade(socket)).is_sequenced()
        });
        let Some(&first) = sockets.first() else {
            let recorded = (0..script.sockets.len()).map(|socket| endpoint(script, upgrade(socket)));
            return Err(match recorded.min_by_key(|known| edit_distance(known, &live_endpoint)) {
                Some(nearest) => format!("no socket was recorded there; the nearest is {nearest}"),
                None => "no socket was recorded".into(),
            });
        };

        let request = Record { protocol: upgrade(first).protocol.clone(), ..request.clone() };
        let seat = self.seat_of(script, &request);
        let key = match_key::match_key(script, &request, ignore);
        prefer(&mut sockets, |socket| script.sockets[socket].has_messages);
        prefer(&mut sockets, |socket| Some(script.open_step(socket).seat) == seat);
        prefer(&mut sockets, |socket| match_key::match_key(script, upgrade(socket), ignore) == key);

        let socket = sockets.into_iter().min_by_key(|&socket| self.playback_counts[socket]).unwrap_or(first);
        self.playback_counts[socket] += 1;
        self.remember_seat(script, &request, script.open_step(socket).seat);
        Ok(socket)
    }

    fn seat_of(&self, script: &Script, request: &Record) -> Option<usize> {
        sender_names(script, request).find_map(|name| self.seats.get(&name).copied())
    }

    fn seat_for_unknown_client(&self) -> Option<usize> {
        let turn = self.unknown_clients.checked_rem(self.first_calls.len())?;
        self.first_calls.get_index(turn).map(|(&seat, _)| seat)
    }

    fn remember_seat(&mut self, script: &Script, request: &Record, seat: usize) {
        for name in sender_names(script, request) {
            self.seats.insert(name, seat);
        }
    }
}

impl ClientState {
    /// Returns the earliest call of these variants that has not answered this client yet, and the first call of its
    /// variant. Returns `None` if all have.
    fn next_unused(&self, variants: &[&[usize]]) -> Option<(usize, usize)> {
        let next_of = |calls: &&[usize]| {
            let used = self.answers_used.get(&calls[0]).copied().unwrap_or_default();
            Some((*calls.get(used)?, calls[0]))
        };
        variants.iter().filter_map(next_of).min()
    }
}

/// Returns the first call of the group whose match key differs least from `key`, and the differences.
fn nearest_group(calls: &CallsByKey, key: &Value) -> (usize, Vec<String>) {
    let compared = calls.iter().map(|(recorded_key, &first)| {
        (first, match_key::differences(key, &serde_json::from_str(recorded_key).unwrap_or_default()))
    });
    compared.min_by_key(|(_, differences)| differences.len()).expect("an endpoint has a call")
}

/// Returns the client id and the account of a request's sender, as far as the game knows them.
fn sender_names(script: &Script, request: &Record) -> impl Iterator<Item = String> {
    let adapter = script.adapter(request);
    [adapter.client_id(request), adapter.player(request).map(String::from)].into_iter().flatten()
}

/// Returns a request's method and path, such as `POST /deck/info`.
fn endpoint(script: &Script, request: &Record) -> String {
    let Some(head) = &request.http else { return String::new() };
    format!("{} {}", head.method, normalized_path(script, request, head))
}

/// Returns the path below the recorded base, spelled the same whichever of its bytes were percent-encoded.
fn normalized_path(script: &Script, request: &Record, head: &HttpHead) -> String {
    let mut path = String::new();
    for segment in script.adapter(request).endpoint(head).split('/') {
        let bytes: Vec<u8> = percent_encoding::percent_decode_str(segment).collect();
        path.push('/');
        path.push_str(&match_key::exact_text(&bytes).replace('/', "%2F"));
    }
    path
}

fn method(request: &Record) -> Option<&str> {
    request.http.as_ref().map(|head| head.method.as_str())
}

fn edit_distance(one: &str, other: &str) -> usize {
    let start = |text: &str| text.chars().take(MAX_COMPARED_CHARS).collect::<String>();
    strsim::levenshtein(&start(one), &start(other))
}

/// Keeps only the candidates that qualify, unless none does.
fn prefer(candidates: &mut Vec<usize>, qualifies: impl Fn(usize) -> bool) {
    if candidates.iter().any(|&candidate| qualifies(candidate)) {
        candidates.retain(|&candidate| qualifies(candidate));
    }
}
