//! Tells a profile's messages from all others, and reads them.

use bytes::Bytes;

use super::{Profile, ProfileSource, codec::DecodedPayload, describe};
use crate::{
    decode::{
        self, DecodeContext, DecodeError, Payload, RecentMap, SessionDecoder,
        layers::{LayerTrace, charset, plain},
    },
    model::{Authority, Body, ConnectionId, HttpHead, Kind, Note, Record, Transport},
};

pub(super) struct ProfileReader {
    profile: Profile,
    /// Those that asked for a WebSocket at one of the profile's paths.
    sockets: RecentMap<ConnectionId, Claim>,
}

/// How much a message's address says.
#[derive(Clone, Copy, PartialEq)]
enum Claim {
    /// It is the profile's, and if it does not decode the user should hear why.
    Certain,
    /// It is at a server that may stand in for the game's, and is the profile's if it decodes.
    IfItOpens,
    IfItHasSigns,
}

impl ProfileReader {
    pub(super) fn new(profile: Profile) -> Self {
        Self { profile, sockets: RecentMap::default() }
    }

    fn claim(&self, http: &HttpHead, host: &str) -> Option<Claim> {
        let (file, role) = (&self.profile.0.file, self.profile.0.role);
        let is_stand_in = || {
            let server = Authority::new(host, None);
            server.ip().is_some() || server.is_loopback()
        };
        match role {
            _ if !self.profile.has_path(http) => None,
            ProfileSource::Stored => None,
            ProfileSource::Chosen => Some(Claim::Certain),
            _ if file.hosts.iter().any(|listed| listed.0.matches(host)) => Some(Claim::Certain),
            _ if !file.signs.is_empty() => Some(Claim::IfItHasSigns),
            _ if file.hosts.is_empty() => Some(Claim::Certain),
            _ => is_stand_in().then_some(Claim::IfItOpens),
        }
    }

    fn take(&self, record: &mut Record, payload: &Bytes, claim: Claim, trail: &mut LayerTrace) -> bool {
        let (file, codec) = (&self.profile.0.file, self.profile.codec_for(record));
        let has_signs =
            |opened: &DecodedPayload| file.signs.iter().any(|sign| sign.first(opened.body.node()).is_some());
        let guess = |trail: &mut LayerTrace| {
            codec.decode(payload, trail).ok().filter(|opened| claim == Claim::IfItOpens || has_signs(opened)).ok_or(())
        };
        match claim {
            Claim::Certain if payload.is_empty() => {}
            Claim::Certain => {
                let opened = codec.decode(payload, trail);
                fill(record, opened, payload)
            }
            _ => match trail.attempt(guess) {
                Ok(opened) => fill(record, Ok(opened), payload),
                Err(()) => return false,
            },
        }
        record.protocol = self.profile.protocol().clone();
        describe::describe(file, record);
        true
    }
}

impl SessionDecoder for ProfileReader {
    fn decode(&mut self, record: &mut Record, content: Payload, reading: &mut DecodeContext) -> bool {
        let (payload, claim) = match (content, &record.http) {
            (Payload::Http(payload), Some(http)) => match record.kind {
                Kind::Response if record.protocol == *self.profile.protocol() => (payload, Some(Claim::Certain)),
                Kind::Request if http.header("upgrade").is_some_and(|to| to.eq_ignore_ascii_case("websocket")) => {
                    self.claim(http, &record.host)
                        .into_iter()
                        .for_each(|claim| self.sockets.insert(record.conn, claim));
                    return false;
                }
                Kind::Request => (payload, self.claim(http, &record.host)),
                _ => return false,
            },
            (Payload::Message(payload), _) if matches!(record.transport, Transport::WebSocket(_)) => {
                (payload, self.sockets.get(&record.conn).copied())
            }
            _ => return false,
        };
        // What it read before stays its own without `--profile`, unless its author now says otherwise.
        let was_its =
            reading.earlier_protocol == *self.profile.protocol() && self.profile.0.role != ProfileSource::UserFile;
        let claim = if was_its { Some(Claim::Certain) } else { claim };
        let is_taken = claim.is_some_and(|claim| self.take(record, payload, claim, &mut reading.trail));
        if is_taken && record.http.is_none() {
            self.sockets.insert(record.conn, Claim::Certain);
        }
        is_taken
    }
}

fn fill(record: &mut Record, opened: Result<DecodedPayload, DecodeError>, payload: &Bytes) {
    match opened {
        Ok(DecodedPayload { body, fault, remarks }) => {
            (record.body, record.undecoded) = (Body::Json(body), fault.and_then(|fault| fault.note()));
            // Notes outlive decoding again.
            for remark in remarks.into_iter().map(Note::Remark) {
                if !record.notes.contains(&remark) {
                    record.notes.push(remark);
                }
            }
        }
        // An error page says more as text than as a note.
        Err(fault) => {
            let text = charset::decode(payload.clone(), decode::content_type(record), &mut LayerTrace::default());
            record.body = plain::decode(&text, "", &mut LayerTrace::default()).0;
            record.undecoded = fault.note();
        }
    }
}
