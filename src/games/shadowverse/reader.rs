//! What a session teaches: whose UDID each `SID` stands for, and who is on each battle socket.

use std::collections::VecDeque;

use bytes::Bytes;

use super::{
    API, API_HOST, NODE, PORTAL_HOST,
    api::{self, DecodedBody, DecryptError, UdidCandidates},
    envelope::{self, Envelope},
    identity::{self, Udid},
    node,
};
use crate::{
    decode::{
        DecodeContext, DecodeError, Payload, RecentMap, SessionDecoder,
        layers::{LayerTrace, msgpack, plain},
    },
    model::{Body, ConnectionId, Dir, HttpHead, JsonRef, Kind, Record, RecordId, limits},
};

/// How many installs are tried on a message that names none.
const MAX_KNOWN_UDIDS: usize = 32;

/// How many messages are kept for a UDID that may yet turn up.
const MAX_UNDECRYPTED_MESSAGES: usize = 2048;

#[derive(Default)]
pub(super) struct ShadowverseReader {
    by_sid: RecentMap<String, Udid, 4096>,
    /// Newest first.
    installs: Vec<Udid>,
    /// The `SID` of each request that has no response yet, where its UDID is unknown.
    unknown_sids: RecentMap<RecordId, String, 4096>,
    waiting: VecDeque<UndecryptedMessage>,
    sockets: RecentMap<ConnectionId, BattleSocket>,
}

struct UndecryptedMessage {
    /// As it was before this reader saw it.
    record: Record,
    payload: Bytes,
    sid: Option<String>,
}

#[derive(Default)]
struct BattleSocket {
    battle: Option<String>,
    player: Option<String>,
}

impl SessionDecoder for ShadowverseReader {
    fn decode(&mut self, record: &mut Record, content: Payload, reading: &mut DecodeContext) -> bool {
        let newest = self.installs.first().cloned();
        let claimed = match content {
            Payload::Http(payload) => self.http(record, payload, &mut reading.trail),
            Payload::Event { name, attachments: [attachment] } if node::EVENTS.contains(&name) => {
                self.event(record, attachment, &mut reading.trail)
            }
            _ => false,
        };
        if !self.waiting.is_empty() && self.installs.first() != newest.as_ref() {
            self.retry(&mut reading.revised);
        }
        claimed
    }
}

impl ShadowverseReader {
    pub(super) fn new(udid: Option<Udid>) -> Self {
        Self { installs: udid.into_iter().collect(), ..Self::default() }
    }

    fn http(&mut self, record: &mut Record, payload: &Bytes, trail: &mut LayerTrace) -> bool {
        let Some(http) = &record.http else { return false };
        let sid = match record.kind {
            Kind::Request if is_api_call(http, payload, || &record.host) => http.header("SID").map(str::to_owned),
            Kind::Response if record.protocol == API => {
                record.pair.and_then(|request| self.unknown_sids.remove(&request))
            }
            _ => {
                if http.method == "GET"
                    && let Some(battle) = http.header("BattleId")
                {
                    let player = http.header("viewerId").and_then(node::decrypt_text);
                    self.sockets.insert(record.conn, BattleSocket { battle: Some(battle.into()), player });
                }
                return false;
            }
        };
        record.protocol = API;
        if let Some(request) =
            self.waiting.iter().rfind(|waiting| Some(waiting.record.id) == record.pair && record.is_answer())
            && let Some(udid) = api::recover_udid(&request.payload, payload)
        {
            self.learn(udid);
        }
        let mut before = None;
        if !self.call(record, payload, sid.as_deref(), trail, &mut before) {
            self.wait(before.map(|record| UndecryptedMessage { record, payload: payload.clone(), sid: sid.clone() }));
            if let Some(sid) = sid.filter(|_| record.kind == Kind::Request) {
                self.unknown_sids.insert(record.id, sid);
            }
        }
        true
    }

    /// Decodes a request or a response. If a UDID is wanting, says no and gives the record as it was `before`.
    fn call(
        &mut self,
        record: &mut Record,
        payload: &Bytes,
        sid: Option<&str>,
        trail: &mut LayerTrace,
        before: &mut Option<Record>,
    ) -> bool {
        let named = (record.header("UDID").and_then(identity::deobfuscate).and_then(|udid| Udid::new(&udid)))
            .or_else(|| self.by_sid.get(sid?).cloned())
            .or_else(|| Udid::new(record.key.as_deref()?));
        let senders = UdidCandidates { named: named.as_ref(), others: &self.installs };
        let outer = trail.layers.len();
        let read = (!payload.is_empty()).then(|| api::decode(payload, record.dir, senders, trail));
        match read {
            None => {}
            Some(Ok(DecodedBody { body, udid })) => {
                record.body = Body::Json(body);
                if let Some(udid) = udid.map(|udid| self.learn(udid)) {
                    self.follow_sid(record, sid, &udid);
                    record.key = Some(udid.as_str().into());
                }
            }
            Some(Err(unread)) => {
                if let DecryptError::NeedsUdid(_) = unread {
                    *before = Some(Record { layers: trail.layers[..outer].to_vec(), ..record.clone() });
                }
                match unread {
                    DecryptError::NeedsUdid(Some(body)) => record.body = Body::Json(body),
                    unread => {
                        // An error page says more as text than as a note.
                        if trail.layers.len() == outer && str::from_utf8(payload).is_ok() {
                            record.body = plain::decode(payload, "", trail).0;
                        }
                        record.undecoded = DecodeError::from(unread).note();
                    }
                }
            }
        }
        api::describe(record);
        before.is_none()
    }

    /// Gives the fullest form known of that UDID.
    fn learn(&mut self, udid: Udid) -> Udid {
        match self.installs.iter_mut().find(|known| known.iv() == udid.iv()) {
            Some(known) if !udid.is_complete() => return known.clone(),
            Some(known) => *known = udid.clone(),
            None => {
                self.installs.insert(0, udid.clone());
                self.installs.truncate(MAX_KNOWN_UDIDS);
            }
        }
        udid
    }

    /// Remembers the `SID` that the client sent, and any that a response gives it next.
    fn follow_sid(&mut self, record: &Record, sent: Option<&str>, udid: &Udid) {
        if let Some(sid) = sent.filter(|&sid| self.by_sid.get(sid) != Some(udid)) {
            self.by_sid.insert(sid.into(), udid.clone());
        }
        if record.dir == Dir::Down
            && let Some(next) = next_sid(record.node(), udid)
        {
            self.by_sid.insert(next, udid.clone());
        }
    }

    fn wait(&mut self, waiting: Option<UndecryptedMessage>) {
        self.waiting.extend(waiting);
        let mut held: usize = self.waiting.iter().map(|waiting| waiting.payload.len()).sum();
        while self.waiting.len() > MAX_UNDECRYPTED_MESSAGES || held > limits::MAX_MESSAGE_BYTES {
            held -= self.waiting.pop_front().map_or(held, |oldest| oldest.payload.len());
        }
    }

    fn retry(&mut self, revised: &mut Vec<Record>) {
        for waiting in std::mem::take(&mut self.waiting) {
            let (mut record, mut trail) = (waiting.record.clone(), LayerTrace::default());
            trail.layers.clone_from(&record.layers);
            if self.call(&mut record, &waiting.payload, waiting.sid.as_deref(), &mut trail, &mut None) {
                revised.push(Record { layers: trail.layers, ..record });
            } else {
                self.waiting.push_back(waiting);
            }
        }
    }

    fn event(&mut self, record: &mut Record, attachment: &[u8], trail: &mut LayerTrace) -> bool {
        let is_battle = self.sockets.get(&record.conn).is_some();
        let read = |trail: &mut LayerTrace| node::read(node::unpack(attachment, trail)?, trail);
        match if is_battle { read(trail) } else { trail.attempt(read) } {
            Ok(body) => record.body = Body::Json(body),
            Err(fault) if is_battle => record.undecoded = fault.note(),
            Err(_) => return false,
        }
        record.protocol = NODE;
        let udid = node::describe(record);
        let socket = self.sockets.entry(record.conn);
        for (said, known) in [(&mut record.battle, &mut socket.battle), (&mut record.player, &mut socket.player)] {
            if said.is_some() { known.clone_from(said) } else { said.clone_from(known) }
        }
        if let Some(udid) = udid {
            self.learn(udid);
        }
        true
    }
}

/// The `SID` that the client sends after this response, if it changes.
pub(super) fn next_sid(response: JsonRef, udid: &Udid) -> Option<String> {
    let headers = response.get("data_headers")?;
    if let Some(sid) = headers.get("sid").and_then(JsonRef::as_str).filter(|sid| !sid.is_empty()) {
        return Some(identity::sid(&sid));
    }
    let viewer_id = api::assigned_viewer_id(response).filter(|_| udid.is_complete())?;
    Some(udid.first_sid(&viewer_id.scalar_text()?))
}

/// The host's name and `Content-Type` prove nothing, so a call is told by its headers or its content.
pub(super) fn is_api_call<H: AsRef<str>>(http: &HttpHead, payload: &[u8], host: impl FnOnce() -> H) -> bool {
    let is_official = |host: &str| host == API_HOST || host == PORTAL_HOST && http.path().contains("/game_api/");
    let names_viewer = |bytes: &[u8]| {
        ["viewer_id", "steam_id"].iter().all(|key| memchr::memmem::find(bytes, key.as_bytes()).is_some())
    };
    http.method == "POST"
        && ((http.header("SID").is_some() && http.header("PARAM").is_some())
            || is_official(host().as_ref())
            || (msgpack::starts_like_container(payload) && names_viewer(payload))
            || (envelope::has_valid_padding(payload)
                && Envelope::new(payload).is_ok_and(|inner| inner.contains("viewer_id") || inner.contains("steam_id"))))
}
