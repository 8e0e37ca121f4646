//! Engine.IO sessions, over WebSocket and polling: joins attachments to their packet, and acks to their event.

use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;

use super::{
    Recent,
    decoder::Out,
    layers::{Trail, from_base64},
    socketio::Header,
};
use crate::{
    model::{Carrier, Dir, EngineIo, Http, Id, Json, Kind, Opcode, Packet, Record, Time, limits},
    wire::Message,
};

/// A session starts on polling and upgrades, so it spans connections.
pub(super) type Shared = Arc<Mutex<Session>>;

#[derive(Default)]
pub(super) struct Sessions(Recent<String, Shared, 4096>);

impl Sessions {
    /// The session that a request belongs to or opens, if it is Engine.IO's.
    pub(super) fn of(&mut self, http: &Http) -> Option<Shared> {
        let may_be_4 = match http.parameter("EIO") {
            Some(version) => version == "4",
            None if http.parameter("transport").is_some() && http.path().contains(".io") => false,
            None => return None,
        };
        let sid = http.parameter("sid");
        if let Some(session) = sid.and_then(|sid| self.0.get(sid)) {
            return Some(session.clone());
        }
        // Where its opening was missed, the URL is all there is to go by.
        let engine = if may_be_4 && sid.is_some() { EngineIo::V4 } else { EngineIo::V3 };
        let session = Shared::new(Mutex::new(Session { engine, may_be_4, ..Session::default() }));
        if let Some(sid) = sid {
            self.0.insert(sid.into(), session.clone());
        }
        Some(session)
    }

    /// Learns a session's id from the packet that opens it.
    pub(super) fn opened(&mut self, session: &Shared, message: &Message) {
        if let Some(sid) = open_sid(message) {
            self.0.insert(sid, session.clone());
        }
    }
}

/// The `sid` of an open packet.
pub(super) fn open_sid(message: &Message) -> Option<String> {
    let open = Json::parse(message.payload.starts_with(b"0{").then(|| message.payload.slice(1..))?).ok()?;
    Some(open.node().get("sid")?.as_str()?.into_owned())
}

/// Whether it can only be a Socket.IO event.
pub(super) fn is_event(message: &Message) -> bool {
    let header = (message.opcode == Opcode::Text).then(|| Header::of_text(&message.payload)).flatten();
    header.is_some_and(|header| header.kind() == Kind::Event && header.data.starts_with(b"[\""))
}

#[derive(Default)]
pub(super) struct Session {
    engine: EngineIo,
    /// The URL cannot prove version 4 (Shadowverse says 4 and speaks 3), but it can rule it out.
    may_be_4: bool,
    awaiting_attachments: [Option<Partial>; 2],
    /// By the direction of the event.
    awaiting_acks: [Recent<AckKey, (Id, Time)>; 2],
}

/// A namespace, and an ack id within it.
type AckKey = (Option<String>, u64);

struct Partial {
    record: Record,
    packet: Packet,
    raw: Vec<u8>,
    expected: usize,
}

impl Session {
    /// For a socket whose URL said nothing.
    pub(super) fn unannounced() -> Shared {
        Shared::new(Mutex::new(Self { may_be_4: true, ..Self::default() }))
    }

    /// Takes the next text or binary message. `record` says when and where it was seen.
    pub(super) fn message(&mut self, mut record: Record, message: Message, polled: bool, out: &mut Out) {
        let (dir, packed) = (record.dir, message.opcode == Opcode::Binary);
        if packed && let Some(partial) = &mut self.awaiting_attachments[dir] {
            partial.raw.extend_from_slice(&message.payload);
            partial.packet.attachments.push(message.payload.len() as u32);
            if partial.packet.attachments.len() == partial.expected || partial.raw.len() > limits::MESSAGE {
                self.flush(dir, out);
            }
            return;
        }
        let header = match packed {
            true => Header::of_packed(&message.payload, &mut Trail::default()),
            false => Header::of_text(&message.payload),
        };
        record.set_raw(message.payload);
        let Some(header) = header.filter(|header| header.attachments <= limits::ATTACHMENTS) else {
            record.notes.push(format!("not a Socket.IO packet with at most {} attachments", limits::ATTACHMENTS));
            out.emit(Record { carrier: Carrier::WebSocket(message.opcode), ..record });
            return;
        };
        self.learn_version(dir, &header, packed.then_some(&record.raw));
        record.kind = header.kind();
        if record.kind != Kind::Control {
            self.flush(dir, out);
        }
        let Header { namespace, ack_id, attachments: expected, .. } = header;
        let packet = Packet { engine: self.engine, packed, namespace, ack_id, attachments: Vec::new(), polled };
        if expected == 0 {
            self.emit(record, packet, out);
        } else {
            self.awaiting_attachments[dir] = Some(Partial { raw: record.raw.to_vec(), record, packet, expected });
        }
    }

    /// Gives out the packet that is gathering its attachments, whole or not.
    pub(super) fn flush(&mut self, dir: Dir, out: &mut Out) {
        let Some(Partial { mut record, packet, raw, expected }) = self.awaiting_attachments[dir].take() else { return };
        if packet.attachments.len() < expected {
            record.notes.push(format!("cut short: it has {} of its {expected} attachments", packet.attachments.len()));
        }
        record.set_raw(raw.into());
        self.emit(record, packet, out);
    }

    /// Only in version 4 does the client join the main namespace, or the server ping or name a socket.
    fn learn_version(&mut self, dir: Dir, header: &Header, packed: Option<&Bytes>) {
        let is_4 = match (header.name, dir) {
            _ if packed.is_some_and(|message| !message.starts_with(&[4])) => true,
            ("connect", Dir::Up) => header.namespace.is_none() && packed.is_none(),
            ("connect", Dir::Down) => header.data.starts_with(b"{"),
            ("ping", Dir::Down) => true,
            ("ping", Dir::Up) if header.data.is_empty() => return (self.engine, self.may_be_4) = (EngineIo::V3, false),
            _ => false,
        };
        if is_4 && self.may_be_4 {
            self.engine = EngineIo::V4;
        }
    }

    fn emit(&mut self, mut record: Record, packet: Packet, out: &mut Out) {
        let (dir, kind, time) = (record.dir, record.kind, record.time);
        let key = packet.ack_id.map(|id| (packet.namespace.clone(), id));
        if kind == Kind::Ack
            && let Some((event, asked)) = key.as_ref().and_then(|key| self.awaiting_acks[dir.opposite()].remove(key))
        {
            (record.pair, record.took) = (Some(event), Some(time.since(asked)));
        }
        let id = out.emit(Record { carrier: Carrier::SocketIo(packet), ..record });
        if let Some(key) = key.filter(|_| kind == Kind::Event) {
            self.awaiting_acks[dir].insert(key, (id, time));
        }
    }
}

/// The packets in a polling body, each as the WebSocket message that it would have been.
pub(super) fn unpoll(body: &Bytes) -> Option<Vec<Message>> {
    match body.first()? {
        0 | 1 => binary_payload(body.clone()),
        _ => {
            let text = str::from_utf8(body).ok()?;
            let packets =
                counted_payload(text).map_or_else(|| (text.split('\x1e').collect(), false), |packets| (packets, true));
            packets.0.into_iter().map(|packet| text_packet(body.slice_ref(packet.as_bytes()), packets.1)).collect()
        }
    }
}

/// Version 3: `<length>:<packet>`, the length in UTF-16 units.
fn counted_payload(mut text: &str) -> Option<Vec<&str>> {
    let mut packets = Vec::new();
    while !text.is_empty() {
        let (length, rest) = text.split_once(':')?;
        let (mut left, mut characters) = (length.parse::<usize>().ok()?, rest.chars());
        while left > 0 {
            left = left.checked_sub(characters.next()?.len_utf16())?;
        }
        text = characters.as_str();
        packets.push(&rest[..rest.len() - text.len()]);
    }
    Some(packets)
}

/// Version 3: `00` for text or `01` for binary, the length's digit values, `ff`, the packet.
fn binary_payload(mut body: Bytes) -> Option<Vec<Message>> {
    let mut messages = Vec::new();
    while let Some(&kind) = body.first() {
        let head = body.split_to(memchr::memchr(0xff, &body)? + 1);
        let mut digits = head.get(1..head.len() - 1)?.iter();
        let length = digits.try_fold(0_usize, |length, &digit| length.checked_mul(10)?.checked_add(digit.into()))?;
        let packet = (length <= body.len()).then(|| body.split_to(length))?;
        messages.push(Message::new(if kind == 0 { Opcode::Text } else { Opcode::Binary }, packet));
    }
    Some(messages)
}

fn text_packet(packet: Bytes, version_3: bool) -> Option<Message> {
    match &packet[..] {
        [b'b', b'4', base64 @ ..] if version_3 => {
            Some(Message::new(Opcode::Binary, [vec![4], from_base64(base64).ok()?].concat()))
        }
        [b'b', base64 @ ..] => Some(Message::new(Opcode::Binary, from_base64(base64).ok()?)),
        [b'0'..=b'6', ..] => Some(Message::new(Opcode::Text, packet)),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    fn packets(body: &'static [u8]) -> Option<Vec<Bytes>> {
        Some(unpoll(&Bytes::from_static(body))?.into_iter().map(|message| message.payload).collect())
    }

    #[test]
    fn reads_all_three_polling_framings() {
        assert_eq!(packets("4:42🎴6:b4AAE=".as_bytes()).unwrap(), ["42🎴".as_bytes(), b"\x04\x00\x01"]);
        assert_eq!(packets(b"\x00\x02\xff40\x01\x02\xff\x04\xff").unwrap(), [&b"40"[..], b"\x04\xff"]);
        assert_eq!(packets(b"42[\"a:b\"]\x1eb4AE=").unwrap(), [&b"42[\"a:b\"]"[..], b"\xe0\x01"]);
        assert_eq!(packets(b"ok"), None);
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn packets_never_outgrow_their_body(body in proptest::collection::vec(proptest::sample::select(&b"\0\x01\x02\xff\x1e0124:b="[..]), 0..12)) {
            let packets = unpoll(&body.clone().into()).unwrap_or_default();
            prop_assert!(packets.iter().map(|packet| packet.payload.len()).sum::<usize>() <= body.len());
        }
    }
}
