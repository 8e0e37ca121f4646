//! The stream cipher of one connection of a profile's game: RC4, XOR or a script, over each frame's payload.

use std::sync::Arc;

use bytes::Bytes;

use super::compiled_settings::{Algorithm, KeystreamSettings, TcpProtocol};
use crate::{
    decode::{
        DecodeError, PlainFrame, Rc4Keystream, StreamCipher,
        layers::{
            LayerTrace, MessageValues,
            script::{Operation, ScriptMessage, ScriptState},
        },
    },
    games::profile::{
        expression_input_values::MessageView,
        loaded_profile::Profile,
        message_codec::{EmptyPayload, MessageCodec},
        record_labelling,
        values_from_earlier_messages::StoredValues,
    },
    model::{Body, Dir, Layer, Record, Transport},
};

/// One peer's cipher state. Its arrays are indexed by [`Dir`].
#[derive(Clone)]
pub(in crate::games::profile) struct ProfileCipher {
    profile: Profile,
    protocol: Arc<TcpProtocol>,
    frame_counts: [u32; 2],
    keystreams: [Option<Keystream>; 2],
    script_state: ScriptState,
    /// What the frames have given to `remember`. The session's decoder has its own, since it sees other frames than
    /// the receiver of an edited stream does.
    remembered: StoredValues,
    /// Whether a frame went by that the cipher could not follow, so that its state is wrong.
    has_gap: [bool; 2],
}

/// The keystream of one key.
#[derive(Clone)]
struct Keystream {
    key: Vec<u8>,
    generator: Generator,
}

#[derive(Clone)]
enum Generator {
    Rc4(Box<Rc4Keystream>),
    /// The key itself, repeated, from this position in it.
    Xor(usize),
}

impl Keystream {
    fn new(settings: &KeystreamSettings, key: Vec<u8>) -> Result<Self, DecodeError> {
        let generator = match settings.layer {
            Layer::Rc4 => Rc4Keystream::new(&key, settings.skip).map(|rc4| Generator::Rc4(rc4.into())),
            _ => settings.skip.checked_rem(key.len()).map(Generator::Xor),
        };
        let generator = generator.ok_or_else(|| DecodeError::new(settings.layer, "the key is empty"))?;
        Ok(Self { key, generator })
    }

    fn apply(&mut self, bytes: &[u8]) -> Vec<u8> {
        let start = match &mut self.generator {
            Generator::Rc4(rc4) => return rc4.apply(bytes),
            Generator::Xor(position) => *position,
        };
        self.skip(bytes.len());
        bytes.iter().zip(self.key.iter().cycle().skip(start)).map(|(byte, mask)| byte ^ mask).collect()
    }

    fn skip(&mut self, count: usize) {
        match &mut self.generator {
            Generator::Rc4(rc4) => rc4.skip(count),
            Generator::Xor(position) => *position = (*position + count) % self.key.len(),
        }
    }
}

impl ProfileCipher {
    /// Starts the cipher of a new connection. Returns `None` if the profile has none.
    pub(crate) fn new(profile: &Profile) -> Option<Self> {
        Some(Self {
            protocol: profile.envelopes().tcp.clone().filter(|tcp| tcp.format.has_stream_cipher)?,
            profile: profile.clone(),
            frame_counts: [0; 2],
            keystreams: Default::default(),
            script_state: ScriptState::default(),
            remembered: StoredValues::default(),
            has_gap: [false; 2],
        })
    }

    /// Decrypts or encrypts a frame's payload. Returns the new frame, and the cipher if there was one.
    fn apply(&mut self, operation: Operation, dir: Dir, frame: &Bytes) -> Result<(Bytes, Option<Layer>), DecodeError> {
        let earlier_frames = self.frame_counts[dir];
        self.frame_counts[dir] = earlier_frames.saturating_add(1);
        let cipher = self.protocol.ciphers[dir].as_ref().filter(|cipher| earlier_frames >= cipher.clear_frames);
        let Some(cipher) = cipher else { return Ok((frame.clone(), None)) };

        let boundary = &self.protocol.layouts[dir].boundary;
        let (header, payload) = boundary.split(frame)?;
        let record = Record { dir, ..Record::default() };
        let view = MessageView::new(self.profile.envelopes(), &record, &self.remembered, StoredValues::EMPTY);
        let (layer, payload) = match &cipher.algorithm {
            _ if self.has_gap[dir] => {
                return Err(DecodeError::new(Layer::Frame, "the cipher missed an earlier frame, which was too large"));
            }
            Algorithm::Script(script) => {
                let message =
                    ScriptMessage { dir, header: Some(header), values: Some(&view), state: &mut self.script_state };
                (Layer::Script, script.transform(operation, payload, message)?)
            }
            Algorithm::Keystream(settings) => {
                let Some(key) = current_key(settings, &view)? else { return Ok((frame.clone(), None)) };
                let keystream = match &mut self.keystreams[dir] {
                    Some(running) if running.key == key => running,
                    other => other.insert(Keystream::new(settings, key)?),
                };
                (settings.layer, keystream.apply(payload))
            }
        };
        Ok((boundary.join(header, &payload)?.into(), Some(layer)))
    }

    /// Takes from a plain frame whatever the profile says to `remember`.
    fn learn(&mut self, dir: Dir, plain: &Bytes) {
        let envelopes = self.profile.envelopes();
        if envelopes.all_of(dir).all(|envelope| envelope.remember.is_empty()) {
            return;
        }
        let mut record = Record { dir, transport: Transport::Tcp, ..Record::default() };
        let view = MessageView::new(envelopes, &record, &self.remembered, StoredValues::EMPTY);
        let codec = MessageCodec { envelope: envelopes.of(&record), record: &record, view };
        let Ok(decoded) = codec.decode(plain, EmptyPayload::HasNoBody, &mut LayerTrace::default()) else { return };

        record.body = decoded.body.map_or(Body::None, Body::Json);
        record_labelling::describe(self.profile.file(), &mut record);
        let given = MessageView::of_decoded(envelopes, &record, &self.remembered).values_to_remember(&record);
        if !given.is_empty() {
            self.remembered = self.remembered.with(&given);
        }
    }
}

/// Returns the key that applies now, or `None` if frames are not encrypted yet.
fn current_key(settings: &KeystreamSettings, view: &MessageView) -> Result<Option<Vec<u8>>, DecodeError> {
    let has_inputs = settings.key.inputs.iter().all(|&id| view.input(id, settings.layer).is_ok());
    // With `or`, a key can have a value although an input has none.
    let is_given = has_inputs || settings.key.evaluate(Some(view), settings.layer).is_ok();
    let expression = if is_given { Some(&settings.key) } else { settings.first_key.as_ref() };
    expression.map(|key| Ok(key.evaluate(Some(view), settings.layer)?.into_owned())).transpose()
}

impl StreamCipher for ProfileCipher {
    fn decrypt(&mut self, dir: Dir, frame: &Bytes) -> Result<PlainFrame, DecodeError> {
        let (bytes, cipher) = self.apply(Operation::Decode, dir, frame)?;
        self.learn(dir, &bytes);
        Ok(PlainFrame { bytes, cipher })
    }

    fn encrypt(&mut self, dir: Dir, plain: &Bytes) -> Result<Bytes, DecodeError> {
        let (frame, _) = self.apply(Operation::Encode, dir, plain)?;
        self.learn(dir, plain);
        Ok(frame)
    }

    fn skip(&mut self, dir: Dir, frame_len: usize) {
        self.frame_counts[dir] = self.frame_counts[dir].saturating_add(1);
        match (&mut self.keystreams[dir], self.protocol.layouts[dir].boundary.payload_len(frame_len)) {
            (Some(keystream), Some(payload_len)) => keystream.skip(payload_len),
            _ => self.has_gap[dir] = true,
        }
    }

    fn fork(&self) -> Box<dyn StreamCipher> {
        Box::new(self.clone())
    }
}
