//! Decodes one session's Shadowverse records. It learns which UDID each `SID` header stands for and who is on each
//! battle socket, and decodes earlier messages again once their UDID is known.

use std::collections::VecDeque;

use bytes::Bytes;

use super::{
    api::{self, DecodedBody, DecryptError, UdidCandidates},
    battle_node,
    envelope::{self, Envelope},
    identity::{self, Udid},
    protocol_names_and_hosts::{API, API_HOST, NODE, PORTAL_HOST},
};
use crate::{
    decode::{
        DecodeContext, DecodeError, Payload, RecentMap, SessionDecoder,
        layers::{LayerTrace, msgpack, plain},
    },
    model::{Body, ConnectionId, Dir, HttpHead, JsonRef, Kind, Record, RecordId, limits},
};

/// How many UDIDs are remembered, and so tried on a message that names none.
const MAX_KNOWN_UDIDS: usize = 32;

/// How many messages are kept in the hope that their UDID turns up later.
const MAX_UNDECRYPTED_MESSAGES: usize = 2048;

/// How many `SID` headers are remembered, at least.
const REMEMBERED_SIDS: usize = 4096;

/// The state that decoding Shadowverse needs across the records of one session.
#[derive(Default)]
pub(super) struct ShadowverseReader {
    udid_by_sid: RecentMap<String, Udid, REMEMBERED_SIDS>,
    /// The UDIDs seen so far, newest first.
    known_udids: Vec<Udid>,
    /// The `SID` of each request that has no response yet, and whose UDID is unknown.
    unknown_sids: RecentMap<RecordId, String, REMEMBERED_SIDS>,
    undecrypted: VecDeque<UndecryptedMessage>,
    sockets: RecentMap<ConnectionId, BattleSocket>,
}

/// A request or a response that waits for its UDID to turn up.
struct UndecryptedMessage {
    /// The record as it was before this reader tried to decode it.
    record: Record,
    payload: Bytes,
    sid: Option<String>,
}

/// The battle and the player that a connection to a battle node is for.
#[derive(Default)]
struct BattleSocket {
    battle: Option<String>,
    player: Option<String>,
}

impl SessionDecoder for ShadowverseReader {
    fn decode(&mut self, record: &mut Record, payload: Payload, context: &mut DecodeContext) -> bool {
        let newest_udid = self.known_udids.first().cloned();
        let is_claimed = match payload {
            Payload::Http(payload) => self.read_http(record, payload, &mut context.trace),
            Payload::Event { name, attachments: [attachment] } if battle_node::EVENTS.contains(&name) => {
                self.read_event(record, attachment, &mut context.trace)
            }
            _ => false,
        };
        if !self.undecrypted.is_empty() && self.known_udids.first() != newest_udid.as_ref() {
            self.retry_undecrypted(&mut context.revised);
        }
        is_claimed
    }
}

impl ShadowverseReader {
    /// Starts a session. `udid` is the one that the user gave with `--key`, if any.
    pub(super) fn new(udid: Option<Udid>) -> Self {
        Self { known_udids: Vec::from_iter(udid), ..Self::default() }
    }

    /// Decodes an API request or response. Returns `false`, and leaves the record alone, if it is neither.
    fn read_http(&mut self, record: &mut Record, payload: &Bytes, trace: &mut LayerTrace) -> bool {
        let Some(http) = &record.http else { return false };
        let sid = match record.kind {
            Kind::Request if is_api_call(http, payload, || &record.host) => http.header("SID").map(str::to_owned),
            Kind::Response if record.protocol == API => {
                record.pair.and_then(|request| self.unknown_sids.remove(&request))
            }
            _ => {
                self.note_battle_socket(record.conn, http);
                return false;
            }
        };
        record.protocol = API;
        self.recover_udid_from_call(record, payload);

        if let Some(undecoded_record) = self.decode_call(record, payload, sid.as_deref(), trace) {
            let message = UndecryptedMessage { record: undecoded_record, payload: payload.clone(), sid: sid.clone() };
            self.keep_undecrypted(message);
            if record.kind == Kind::Request
                && let Some(sid) = sid
            {
                self.unknown_sids.insert(record.id, sid);
            }
        }
        true
    }

    /// Remembers the battle and the player, if this request opens a socket to a battle node.
    fn note_battle_socket(&mut self, conn: ConnectionId, http: &HttpHead) {
        if http.method == "GET"
            && let Some(battle) = http.header("BattleId")
        {
            let player = http.header("viewerId").and_then(battle_node::decrypt_text);
            self.sockets.insert(conn, BattleSocket { battle: Some(battle.into()), player });
        }
    }

    /// Learns the UDID from a response and its undecrypted request, if the two together give it away.
    fn recover_udid_from_call(&mut self, response: &Record, payload: &[u8]) {
        let is_its_request =
            |message: &&UndecryptedMessage| Some(message.record.id) == response.pair && response.is_answer();
        if let Some(request) = self.undecrypted.iter().rfind(is_its_request)
            && let Some(udid) = api::recover_udid(&request.payload, payload)
        {
            self.learn_udid(udid);
        }
    }

    /// Decodes and labels a request or a response. If that needs a UDID which is not yet known, it returns a copy of
    /// the record as it was before, to decode again later.
    fn decode_call(
        &mut self,
        record: &mut Record,
        payload: &Bytes,
        sid: Option<&str>,
        trace: &mut LayerTrace,
    ) -> Option<Record> {
        if payload.is_empty() {
            api::describe(record);
            return None;
        }
        let named = self.named_udid(record, sid);
        let udids = UdidCandidates { named: named.as_ref(), others: &self.known_udids };
        let outer_layer_count = trace.layers.len();
        let decoded = api::decode(payload, record.dir, udids, trace);

        let mut for_retry = None;
        if let Err(DecryptError::NeedsUdid(_)) = decoded {
            for_retry = Some(Record { layers: trace.layers[..outer_layer_count].to_vec(), ..record.clone() });
        }
        match decoded {
            Ok(DecodedBody { body, udid }) => {
                record.body = Body::Json(body);
                if let Some(udid) = udid {
                    let udid = self.learn_udid(udid);
                    self.learn_sids(record, sid, &udid);
                    record.key = Some(udid.as_str().into());
                }
            }
            Err(DecryptError::NeedsUdid(Some(body))) => record.body = Body::Json(body),
            Err(error) => {
                // An error page says more as text than as a note.
                if trace.layers.len() == outer_layer_count && str::from_utf8(payload).is_ok() {
                    record.body = plain::decode(payload, "", trace).0;
                }
                record.undecoded = DecodeError::from(error).note();
            }
        }
        api::describe(record);
        for_retry
    }

    /// Returns the UDID that a record points to: by its `UDID` header, by its `SID`, or by the key of its request.
    fn named_udid(&self, record: &Record, sid: Option<&str>) -> Option<Udid> {
        if let Some(text) = record.header("UDID").and_then(identity::deobfuscate)
            && let Some(udid) = Udid::new(&text)
        {
            return Some(udid);
        }
        if let Some(udid) = sid.and_then(|sid| self.udid_by_sid.get(sid)) {
            return Some(udid.clone());
        }
        Udid::new(record.key.as_deref()?)
    }

    /// Remembers a UDID, and returns its complete form if that is known.
    fn learn_udid(&mut self, udid: Udid) -> Udid {
        match self.known_udids.iter_mut().find(|known| known.iv() == udid.iv()) {
            Some(known) if !udid.is_complete() => return known.clone(),
            Some(known) => *known = udid.clone(),
            None => {
                self.known_udids.insert(0, udid.clone());
                self.known_udids.truncate(MAX_KNOWN_UDIDS);
            }
        }
        udid
    }

    /// Remembers the `SID` that the client sent, and any that a response gives it for its next call.
    fn learn_sids(&mut self, record: &Record, sent_sid: Option<&str>, udid: &Udid) {
        if let Some(sid) = sent_sid
            && self.udid_by_sid.get(sid) != Some(udid)
        {
            self.udid_by_sid.insert(sid.into(), udid.clone());
        }
        if record.dir == Dir::Down
            && let Some(next) = next_sid(record.node(), udid)
        {
            self.udid_by_sid.insert(next, udid.clone());
        }
    }

    /// Keeps a message until its UDID turns up. Past the limits, the oldest ones are dropped.
    fn keep_undecrypted(&mut self, message: UndecryptedMessage) {
        self.undecrypted.push_back(message);
        let mut held_bytes: usize = self.undecrypted.iter().map(|message| message.payload.len()).sum();
        while self.undecrypted.len() > MAX_UNDECRYPTED_MESSAGES || held_bytes > limits::MAX_MESSAGE_BYTES {
            let Some(oldest) = self.undecrypted.pop_front() else { break };
            held_bytes -= oldest.payload.len();
        }
    }

    /// Decodes the kept messages again, and adds those that now decode to `revised`.
    fn retry_undecrypted(&mut self, revised: &mut Vec<Record>) {
        for message in std::mem::take(&mut self.undecrypted) {
            let mut record = message.record.clone();
            let mut trace = LayerTrace::default();
            trace.layers.clone_from(&record.layers);

            match self.decode_call(&mut record, &message.payload, message.sid.as_deref(), &mut trace) {
                None => revised.push(Record { layers: trace.layers, ..record }),
                Some(_) => self.undecrypted.push_back(message),
            }
        }
    }

    /// Decodes a battle message. Returns `false` if it does not decode and its connection is no known battle socket.
    fn read_event(&mut self, record: &mut Record, attachment: &[u8], trace: &mut LayerTrace) -> bool {
        if self.sockets.get(&record.conn).is_some() {
            match battle_node::decode(attachment, trace) {
                Ok(body) => record.body = Body::Json(body),
                Err(error) => record.undecoded = error.note(),
            }
        } else {
            let Ok(body) = trace.attempt(|trace| battle_node::decode(attachment, trace)) else { return false };
            record.body = Body::Json(body);
        }
        record.protocol = NODE;
        let udid = battle_node::describe(record);

        let socket = self.sockets.entry(record.conn);
        share_id(&mut record.battle, &mut socket.battle);
        share_id(&mut record.player, &mut socket.player);
        if let Some(udid) = udid {
            self.learn_udid(udid);
        }
        true
    }
}

/// Copies a message's id to its socket, or the socket's id to a message that has none.
fn share_id(of_message: &mut Option<String>, of_socket: &mut Option<String>) {
    if of_message.is_some() {
        of_socket.clone_from(of_message);
    } else {
        of_message.clone_from(of_socket);
    }
}

/// Returns the `SID` that the client sends after this response, or `None` if it does not change.
pub(super) fn next_sid(response: JsonRef, udid: &Udid) -> Option<String> {
    let headers = response.get("data_headers")?;
    if let Some(seed) = headers.get("sid").and_then(JsonRef::as_str)
        && !seed.is_empty()
    {
        return Some(identity::sid(&seed));
    }
    if !udid.is_complete() {
        return None;
    }
    let viewer_id = api::assigned_viewer_id(response)?.scalar_text()?;
    Some(udid.first_sid(&viewer_id))
}

/// Whether a request is a call to the API. At an unofficial server, the host's name and `Content-Type` prove nothing,
/// so its headers or its content must tell. `host` is called only if the headers do not.
pub(super) fn is_api_call<H: AsRef<str>>(http: &HttpHead, payload: &[u8], host: impl FnOnce() -> H) -> bool {
    if http.method != "POST" {
        return false;
    }
    if http.header("SID").is_some() && http.header("PARAM").is_some() && has_another_sign(http, payload) {
        return true;
    }

    let host = host();
    if host.as_ref() == API_HOST || (host.as_ref() == PORTAL_HOST && http.path().contains("/game_api/")) {
        return true;
    }

    const ID_KEYS: [&str; 2] = ["viewer_id", "steam_id"];
    let has_key = |key: &&str| memchr::memmem::find(payload, key.as_bytes()).is_some();
    if msgpack::starts_like_container(payload) && ID_KEYS.iter().all(has_key) {
        return true;
    }
    envelope::has_valid_padding(payload)
        && Envelope::new(payload).is_ok_and(|envelope| ID_KEYS.iter().any(|key| envelope.contains(key)))
}

/// Whether a request with the API's `SID` and `PARAM` headers has anything else of the game's. Related games send
/// those headers too.
fn has_another_sign(http: &HttpHead, payload: &[u8]) -> bool {
    let is_obfuscated = |name: &&str| http.header(name).and_then(identity::deobfuscate).is_some();
    http.path().contains("/shadowverse/")
        || ["UDID", "SHORT_UDID"].iter().any(is_obfuscated)
        || (msgpack::starts_like_container(payload) && memchr::memmem::find(payload, b"viewer_id").is_some())
        || (!payload.is_ascii() && envelope::has_valid_padding(payload))
}
