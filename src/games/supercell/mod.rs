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

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use bytes::Bytes;

use self::{
    nacl::{PublicKey, SecretKey},
    reader::Session,
    reseal::Reseal,
};
use super::Keys;
use crate::{
    decode::{Codec, Fault, Framing, Game, Reader, Selection, layers::Trail},
    model::{Json, Layer, Node, Protocol, Record},
    present::Presenter,
    proxy::{StreamTransform, StreamTransformFactory},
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

impl From<Supercell> for Game {
    /// The game has no hosts: the original ones serve today's games, which are none of our business.
    fn from(supercell: Supercell) -> Self {
        let supercell = Arc::new(supercell);
        let selection = if supercell.is_chosen { Selection::Chosen } else { Selection::Default };
        let game = Game::new(NAME, vec![PROTOCOL], supercell.clone())
            .with_selection(selection)
            .with_extension::<dyn Presenter>(supercell.clone())
            .with_extension(Arc::new(secrets::secrets()));
        match (supercell.secret, supercell.upstream) {
            (Some(secret), Some(upstream)) => {
                game.with_extension::<dyn StreamTransformFactory>(Arc::new(RelayKeys { secret, upstream }))
            }
            _ => game,
        }
    }
}

/// The keys with which the proxy joins a client and a server that have different server keys.
struct RelayKeys {
    secret: SecretKey,
    upstream: PublicKey,
}

impl StreamTransformFactory for RelayKeys {
    fn for_connection(&self) -> Box<dyn StreamTransform> {
        Box::new(Reseal::new(self.secret, self.upstream))
    }
}

impl Codec for Supercell {
    fn reader(&self) -> Box<dyn Reader> {
        Box::new(Session::new(self.frames(), self.secret))
    }

    fn encode(&self, record: &mut Record, body: &Json) -> Result<Vec<u8>, Fault> {
        message::encode(record, &body.value())
    }

    fn describe(&self, record: &mut Record) {
        message::describe(record);
    }

    fn framing(&self) -> Option<Framing> {
        Some(self.frames())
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
}

impl Presenter for Supercell {
    fn summary(&self, record: &Record) -> Option<String> {
        message::summary(record)
    }

    fn explain(&self, record: &Record, path: &[&str], value: Node) -> Option<String> {
        message::explain(record, path, value)
    }
}
