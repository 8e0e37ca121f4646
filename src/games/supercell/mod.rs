//! Supercell's retired protocols: frames over TCP, under RC4 until version 7 and NaCl in version 8.

mod cipher;
mod fields;
mod frame;
mod message;
mod nacl;
mod names;
mod rc4;
mod reader;
mod reencrypt;
mod secrets;

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use bytes::Bytes;

use self::{
    nacl::{PublicKey, SecretKey},
    reader::FrameReader,
    reencrypt::LoginReencryptor,
};
use super::Keys;
use crate::{
    decode::{Codec, DecodeError, FrameFormat, Game, Selection, SessionDecoder, layers::LayerTrace},
    model::{Json, JsonRef, Layer, Protocol, Record},
    present::Presenter,
    proxy::{StreamTransform, StreamTransformFactory},
};

pub const NAME: &str = "supercell";
pub const PROTOCOL: Protocol = Protocol::from_static(NAME);

const SERVER_SECRET: &str = "supercell.server_secret";
const UPSTREAM_PUBLIC: &str = "supercell.upstream_public";

pub struct Supercell {
    is_chosen: bool,
    server_secret: Option<SecretKey>,
    upstream_public: Option<PublicKey>,
}

impl Supercell {
    pub fn new(keys: &Keys, is_chosen: bool) -> Result<Self> {
        let key = |name| {
            let read = |text| super::keys::parse_hex(text).and_then(|key| <[u8; 32]>::try_from(key).ok());
            keys.get(name).map(|text| read(text).with_context(|| format!("{name} must be 64 hex digits"))).transpose()
        };
        let secret = key(SERVER_SECRET)?;
        let upstream = key(UPSTREAM_PUBLIC)?;
        ensure!(
            secret.is_some() || upstream.is_none(),
            "{UPSTREAM_PUBLIC} needs {SERVER_SECRET} too, to open the client's Login"
        );
        Ok(Self { is_chosen, server_secret: secret, upstream_public: upstream })
    }

    fn frames(&self) -> FrameFormat {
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
        match (supercell.server_secret, supercell.upstream_public) {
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
        Box::new(LoginReencryptor::new(self.secret, self.upstream))
    }
}

impl Codec for Supercell {
    fn session_decoder(&self) -> Box<dyn SessionDecoder> {
        Box::new(FrameReader::new(self.frames(), self.server_secret))
    }

    fn encode(&self, record: &mut Record, body: &Json) -> Result<Vec<u8>, DecodeError> {
        message::encode(record, &body.value())
    }

    fn describe(&self, record: &mut Record) {
        message::describe(record);
    }

    fn framing(&self) -> Option<FrameFormat> {
        Some(self.frames())
    }

    /// Only a connection's first frames can be read without those before them.
    fn read_loose(&self, payload: &[u8], trail: &mut LayerTrace) -> Option<Result<Json, DecodeError>> {
        frame::FrameHeader::split(payload).filter(|(header, sent)| header.length == sent.len())?;
        let mut record = Record::default();
        record.set_raw(Bytes::copy_from_slice(payload));
        FrameReader::new(self.frames(), None).frame(&mut record, trail).then(|| match record.undecoded {
            None => Ok(record.body_json()),
            Some(_) => {
                Err(DecodeError::new(Layer::Frame, format!("this {} opens only within its connection", record.name)))
            }
        })
    }

    fn trace_layers(&self, record: &Record, trail: &mut LayerTrace) -> bool {
        message::retrace(record, trail);
        true
    }
}

impl Presenter for Supercell {
    fn summary(&self, record: &Record) -> Option<String> {
        message::summary(record)
    }

    fn explain(&self, record: &Record, path: &[&str], value: JsonRef) -> Option<String> {
        message::explain(record, path, value)
    }
}
