//! Decides which of a session's records belong to a profile, and decodes them.

use bytes::Bytes;

use super::{
    definition::{Profile, ProfileSource},
    describe,
    payload::DecodedPayload,
};
use crate::{
    decode::{
        self, DecodeContext, DecodeError, Payload, RecentMap, SessionDecoder,
        layers::{LayerTrace, charset, plain},
    },
    model::{Authority, Body, ConnectionId, HttpHead, Kind, Note, Record, Transport},
};

/// The state that decoding with one profile needs across the records of one session.
pub(super) struct ProfileReader {
    profile: Profile,
    /// The connections that opened a WebSocket at one of the profile's paths.
    websockets: RecentMap<ConnectionId, Claim>,
}

/// On what condition a message belongs to the profile, judging by its host and path.
#[derive(Clone, Copy, PartialEq)]
enum Claim {
    /// The message is the profile's. If it does not decode, the user should see why.
    Certain,
    /// The server may stand in for the game's. The message is the profile's if it decodes.
    IfItDecodes,
    /// The message is the profile's if it decodes and has one of the fields that `signs` lists.
    IfItHasSigns,
}

impl ProfileReader {
    pub(super) fn new(profile: Profile) -> Self {
        Self { profile, websockets: RecentMap::default() }
    }

    /// Returns the profile's claim to a request, or `None` if the request cannot be the profile's.
    fn claim(&self, request: &HttpHead, host: &str) -> Option<Claim> {
        let file = self.profile.file();
        let source = self.profile.source();
        if source == ProfileSource::Stored || !self.profile.matches_path(request) {
            return None;
        }
        if source == ProfileSource::Chosen || file.hosts.iter().any(|listed| listed.0.matches(host)) {
            return Some(Claim::Certain);
        }
        if !file.signs.is_empty() {
            return Some(Claim::IfItHasSigns);
        }
        if file.hosts.is_empty() {
            return Some(Claim::Certain);
        }
        let server = Authority::new(host, None);
        if server.ip().is_some() || server.is_loopback() { Some(Claim::IfItDecodes) } else { None }
    }

    /// Decodes and labels a record. Returns `false`, and leaves the record alone, if it does not meet the claim.
    fn decode_record(&self, record: &mut Record, payload: &Bytes, claim: Claim, trace: &mut LayerTrace) -> bool {
        let file = self.profile.file();
        let codec = self.profile.codec_for(record);

        if claim != Claim::Certain {
            let attempt = trace.attempt(|trace| match codec.decode(payload, trace) {
                Ok(decoded) if claim == Claim::IfItDecodes || file.has_sign(decoded.body.node()) => Ok(decoded),
                _ => Err(()),
            });
            let Ok(decoded) = attempt else { return false };
            set_body(record, decoded);
        } else if !payload.is_empty() {
            match codec.decode(payload, trace) {
                Ok(decoded) => set_body(record, decoded),
                Err(error) => set_undecoded(record, payload, &error),
            }
        }
        record.protocol = self.profile.protocol().clone();
        describe::describe(file, record);
        true
    }
}

impl SessionDecoder for ProfileReader {
    fn decode(&mut self, record: &mut Record, payload: Payload, context: &mut DecodeContext) -> bool {
        let (payload, mut claim) = match (payload, &record.http) {
            (Payload::Http(payload), Some(http)) => match record.kind {
                Kind::Response if record.protocol == *self.profile.protocol() => (payload, Some(Claim::Certain)),
                Kind::Request if http.header("upgrade").is_some_and(|to| to.eq_ignore_ascii_case("websocket")) => {
                    if let Some(claim) = self.claim(http, &record.host) {
                        self.websockets.insert(record.conn, claim);
                    }
                    return false;
                }
                Kind::Request => (payload, self.claim(http, &record.host)),
                _ => return false,
            },
            (Payload::Message(payload), _) if matches!(record.transport, Transport::WebSocket(_)) => {
                (payload, self.websockets.get(&record.conn).copied())
            }
            _ => return false,
        };

        // A record that this profile decoded before stays its own, even without `--profile`. Only the user's own file
        // is asked afresh, since its author may have changed it.
        if context.earlier_protocol == *self.profile.protocol() && self.profile.source() != ProfileSource::UserFile {
            claim = Some(Claim::Certain);
        }
        let Some(claim) = claim else { return false };
        if !self.decode_record(record, payload, claim, &mut context.trace) {
            return false;
        }
        if record.http.is_none() {
            self.websockets.insert(record.conn, Claim::Certain);
        }
        true
    }
}

fn set_body(record: &mut Record, decoded: DecodedPayload) {
    record.body = Body::Json(decoded.body);
    record.undecoded = decoded.field_error.and_then(|error| error.note());
    // A record keeps its notes when it is decoded again, so it may have this one already.
    if let Some(note) = decoded.warning.map(Note::Remark)
        && !record.notes.contains(&note)
    {
        record.notes.push(note);
    }
}

/// Marks a record as not decoded, and shows its payload as that of no game. An error page says more as text than as a
/// note.
fn set_undecoded(record: &mut Record, payload: &Bytes, error: &DecodeError) {
    let text = charset::decode(payload.clone(), decode::content_type(record), &mut LayerTrace::default());
    record.body = plain::decode(&text, "", &mut LayerTrace::default()).0;
    record.undecoded = error.note();
}
