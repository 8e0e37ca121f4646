//! Supercell's retired protocols: frames over TCP, under RC4 until version 7 and NaCl in version 8.

mod fields;
mod frame;
mod link;
mod message;
mod nacl;
mod names;
mod rc4;
mod reader;
mod reseal;
mod secrets;

use self::nacl::{PublicKey, SecretKey};
use anyhow::{Context, Result, ensure};
use bytes::Bytes;

use self::{reader::Session, reseal::Reseal};
use super::Keys;
use crate::{
    decode::{Fault, Framing, Game, GoBetween, Reader, Secrets, layers::Trail},
    model::{HostPattern, Json, Layer, Node, Protocol, Record},
};

pub const NAME: &str = "supercell";
pub const PROTOCOL: Protocol = Protocol::fixed(NAME);

const SERVER_SECRET: &str = "supercell.server_secret";
const UPSTREAM_PUBLIC: &str = "supercell.upstream_public";

pub struct Supercell {
    is_chosen: bool,
    secret: Option<SecretKey>,
    upstream: Option<PublicKey>,
}

impl Supercell {
    pub fn new(keys: &Keys, is_chosen: bool) -> Result<Self> {
        let key = |name| {
            let read = |text| super::keys::hex(text).and_then(|key| <[u8; 32]>::try_from(key).ok());
            keys.get(name).map(|text| read(text).with_context(|| format!("{name} must be 64 hex digits"))).transpose()
        };
        let secret = key(SERVER_SECRET)?;
        let upstream = key(UPSTREAM_PUBLIC)?;
        ensure!(
            secret.is_some() || upstream.is_none(),
            "{UPSTREAM_PUBLIC} needs {SERVER_SECRET} too, to open the client's Login"
        );
        Ok(Self { is_chosen, secret, upstream })
    }

    fn frames(&self) -> Framing {
        if self.is_chosen { frame::BY_ANY_ID } else { frame::BY_GREETING }
    }
}

impl Game for Supercell {
    fn name(&self) -> &str {
        NAME
    }

    fn is_chosen(&self) -> bool {
        self.is_chosen
    }

    fn speaks(&self, protocol: &Protocol) -> bool {
        *protocol == PROTOCOL
    }

    /// The original hosts serve today's games, which are none of our business.
    fn hosts(&self) -> Vec<HostPattern> {
        Vec::new()
    }

    fn framing(&self) -> Option<Framing> {
        Some(self.frames())
    }

    fn go_between(&self) -> Option<Box<dyn GoBetween>> {
        Some(Box::new(Reseal::new(self.secret?, self.upstream?)))
    }

    fn reader(&self) -> Box<dyn Reader> {
        Box::new(Session::new(self.frames(), self.secret))
    }

    fn describe(&self, record: &mut Record) {
        message::describe(record);
    }

    fn encode(&self, record: &mut Record, body: &Json) -> Result<Vec<u8>, Fault> {
        message::encode(record, &body.value())
    }

    /// Only a connection's first frames can be read without those before them.
    fn read_loose(&self, payload: &[u8], trail: &mut Trail) -> Option<Result<Json, Fault>> {
        frame::Header::split(payload).filter(|(header, sent)| header.length == sent.len())?;
        let mut record = Record::default();
        record.set_raw(Bytes::copy_from_slice(payload));
        Session::new(self.frames(), None).frame(&mut record, trail).then(|| match record.undecoded {
            None => Ok(record.body_json()),
            Some(_) => Err(Fault::new(Layer::Frame, format!("this {} opens only within its connection", record.name))),
        })
    }

    fn retrace(&self, record: &Record, trail: &mut Trail) -> bool {
        message::retrace(record, trail);
        true
    }

    fn secrets(&self) -> Secrets {
        secrets::secrets()
    }

    fn summary(&self, record: &Record) -> Option<String> {
        message::summary(record)
    }

    fn explain(&self, record: &Record, path: &[&str], value: Node) -> Option<String> {
        message::explain(record, path, value)
    }
}
