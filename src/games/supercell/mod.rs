//! Supercell's retired protocols: frames over TCP, encrypted with RC4 until version 7 and with NaCl in version 8.

mod cipher;
mod decoder;
mod fields;
mod frame;
mod key_names;
mod message;
mod message_names;
mod nacl;
mod presenter;
mod rc4;
mod reencrypt;
mod replay;
mod secrets;

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use bytes::Bytes;

pub use self::decoder::{NAME, PROTOCOL};
use self::{
    cipher::FrameCipher,
    decoder::FrameDecoder,
    frame::FrameHeader,
    key_names::{SERVER_SECRET, UPSTREAM_PUBLIC},
    nacl::{PublicKey, SecretKey},
    presenter::SupercellPresenter,
    reencrypt::RelayKeys,
    replay::SupercellAdapter,
};
use super::user_supplied_keys::{Keys, parse_hex};
use crate::{
    decode::{Codec, DecodeError, FrameFormat, Game, Selection, SessionDecoder, StreamCipher, layers::LayerTrace},
    model::{Dir, Json, Layer, Record},
    present::Presenter,
    proxy::StreamTransformFactory,
    replay::ReplayAdapter,
};

/// The codec of Supercell's games, with the keys that the user gave.
pub struct Supercell {
    /// Whether `--profile` names it.
    is_chosen: bool,
    format: Arc<FrameFormat>,
    server_secret: Option<SecretKey>,
    upstream_public: Option<PublicKey>,
}

impl Supercell {
    /// Fails if a key is malformed, or if the upstream's key is given without the server's secret key.
    pub fn new(keys: &Keys, is_chosen: bool) -> Result<Self> {
        let server_secret = parse_key(keys, SERVER_SECRET)?;
        let upstream_public = parse_key(keys, UPSTREAM_PUBLIC)?;
        ensure!(
            server_secret.is_some() || upstream_public.is_none(),
            "{UPSTREAM_PUBLIC} needs {SERVER_SECRET} too, to open the client's Login"
        );
        let format = if is_chosen { frame::by_any_id() } else { frame::by_greeting() };
        Ok(Self { is_chosen, format, server_secret, upstream_public })
    }
}

/// Returns `None` if the user gave no key of that name.
fn parse_key(keys: &Keys, name: &str) -> Result<Option<[u8; 32]>> {
    let Some(text) = keys.get(name) else { return Ok(None) };
    let key = parse_hex(text).and_then(|bytes| bytes.try_into().ok());
    Ok(Some(key.with_context(|| format!("{name} must be 64 hex digits"))?))
}

impl From<Supercell> for Game {
    /// The game lists no hosts, because the original ones serve today's games, which must not be intercepted.
    fn from(supercell: Supercell) -> Self {
        let supercell = Arc::new(supercell);
        let selection = if supercell.is_chosen { Selection::Chosen } else { Selection::Default };
        let game = Game::new(NAME, vec![PROTOCOL], supercell.clone())
            .with_selection(selection)
            .with_extension::<dyn Presenter>(Arc::new(SupercellPresenter))
            .with_extension::<dyn ReplayAdapter>(Arc::new(SupercellAdapter::new()))
            .with_extension(Arc::new(secrets::secrets()));

        let (Some(server_secret), Some(upstream_public)) = (supercell.server_secret, supercell.upstream_public) else {
            return game;
        };
        game.with_extension::<dyn StreamTransformFactory>(Arc::new(RelayKeys { server_secret, upstream_public }))
    }
}

impl Codec for Supercell {
    fn session_decoder(&self) -> Box<dyn SessionDecoder> {
        Box::new(FrameDecoder::default())
    }

    fn encode(&self, record: &mut Record, body: &Json) -> Result<Vec<u8>, DecodeError> {
        message::encode(record, body)
    }

    fn describe(&self, record: &mut Record) {
        message::describe(record);
    }

    fn framing(&self) -> Option<Arc<FrameFormat>> {
        Some(self.format.clone())
    }

    fn stream_cipher(&self) -> Option<Box<dyn StreamCipher>> {
        Some(Box::new(FrameCipher::new(self.server_secret)))
    }

    /// Only a connection's first frames can be decoded alone, since later ones depend on the cipher's state.
    fn read_loose(&self, frame: &[u8], trace: &mut LayerTrace) -> Option<Result<Json, DecodeError>> {
        let (header, payload) = FrameHeader::split(frame)?;
        if header.length != payload.len() || (self.format.matches_start)(Dir::Up, frame) != Some(true) {
            return None;
        }

        let mut record = Record::default();
        record.set_raw(Bytes::copy_from_slice(frame));
        let plain = FrameCipher::new(None).decrypt(Dir::Up, &record.raw);
        if FrameDecoder::default().decode_frame(&mut record, plain.as_ref(), trace).is_err() {
            let why = format!("this {} opens only within its connection", record.name);
            return Some(Err(DecodeError::new(Layer::Frame, why)));
        }
        Some(Ok(record.body_json()))
    }

    fn trace_layers(&self, record: &Record, trace: &mut LayerTrace) -> bool {
        message::trace_layers(record, trace);
        true
    }
}
