//! Reads each connection's frames in order.

use super::{
    PROTOCOL,
    frame::{self, HEADER, Header},
    link::Link,
    message,
    nacl::SecretKey,
};
use crate::{
    decode::{Content, Fault, Framing, Reader, Reading, Recent, layers::Trail},
    model::{Body, Carrier, Conn, Layer, Node, Record},
};

pub(super) struct Session {
    framing: Framing,
    secret: Option<SecretKey>,
    connections: Recent<Conn, Connection>,
}

#[derive(Default)]
struct Connection {
    link: Link,
    player: Option<String>,
}

impl Reader for Session {
    fn read(&mut self, record: &mut Record, _: Content, reading: &mut Reading) -> bool {
        record.carrier == Carrier::Tcp && self.frame(record, &mut reading.trail)
    }
}

impl Session {
    pub(super) fn new(framing: Framing, secret: Option<SecretKey>) -> Self {
        Self { framing, secret, connections: Recent::default() }
    }

    pub(super) fn frame(&mut self, record: &mut Record, trail: &mut Trail) -> bool {
        let raw = record.raw.clone();
        let split = Header::split(&raw);
        let is_known = self.connections.get(&record.conn).is_some();
        let opens = || split.is_some() && (self.framing.opens)(record.dir, &raw[..HEADER]);
        if !(is_known || opens()) || split.is_some_and(|(header, sent)| sent.len() > header.length) {
            return false;
        }
        let connection = self.connections.entry(record.conn);
        record.protocol = PROTOCOL;
        match split {
            Some((header, sent)) => {
                trail.passed(Layer::Frame, sent);
                record.undecoded =
                    connection.read(record, header, sent, self.secret.as_ref(), trail).and_then(|fault| fault.note());
            }
            // It was too large to hold, and says so.
            None if record.spilled => connection.link.skip(record.dir, (record.size as usize).saturating_sub(HEADER)),
            None => {
                (record.name, record.body) = ("fragment".into(), Body::Bytes);
                record.undecoded = Fault::new(Layer::Frame, "it ends inside its header").note();
            }
        }
        record.player.clone_from(&connection.player);
        true
    }
}

impl Connection {
    fn read(
        &mut self,
        record: &mut Record,
        header: Header,
        sent: &[u8],
        secret: Option<&SecretKey>,
        trail: &mut Trail,
    ) -> Option<Fault> {
        let opened = self.link.open(record.dir, header.id, sent, secret);
        if let Ok((payload, Some(cipher))) = &opened {
            trail.passed(*cipher, payload);
        }
        record.body = Body::Json(message::body(header, opened.as_ref().ok().map(|(payload, _)| &payload[..]), trail));
        message::describe(record);
        let is_login = matches!(header.id, frame::LOGIN | frame::LOGIN_OK);
        // RC4 cannot tell a wrong key, but the length of a token that it garbled is absurd.
        let is_garbled = is_login && message::field(record, "token").is_none();
        if is_login && !is_garbled {
            let account = message::field(record, "account_id").and_then(Node::integer);
            self.player = account.filter(|&id| id != 0).map(|id| id.to_string());
        }
        match opened {
            _ if sent.len() < header.length => {
                let why = format!("its header promises {} bytes, and {} came", header.length, sent.len());
                Some(Fault::new(Layer::Frame, why))
            }
            Ok((_, Some(Layer::Rc4))) if is_garbled => {
                Some(Fault::new(Layer::Rc4, "it does not fit its layout, so its sender may use another key or nonce"))
            }
            opened => opened.err(),
        }
    }
}
