//! A profile's `[tcp]` table, checked and compiled.

use std::sync::Arc;

use toml::Spanned;

use super::{
    frame_layout::FrameLayout,
    settings::{StreamCipherSettings, TcpSettings},
};
use crate::{
    decode::{
        FrameFormat,
        layers::{script::ScriptLayer, stream_cipher::StreamCipher},
    },
    games::profile::{
        cipher::{Cipher, CipherBuilder},
        expression::{Expression, Place},
        layer_list::LayerBuilder,
        toml_reader::ProfileError,
    },
    model::{Dir, HostPattern, Layer, text},
};

/// The frames and ciphers of a game that uses raw TCP. Its arrays are indexed by [`Dir`].
pub(in crate::games::profile) struct TcpProtocol {
    pub format: Arc<FrameFormat>,
    pub layouts: [FrameLayout; 2],
    pub(super) ciphers: [Option<DirectionCipher>; 2],
}

/// The stream cipher of one direction.
pub(super) struct DirectionCipher {
    pub(super) algorithm: Algorithm,
    /// How many of the first frames are not encrypted.
    pub(super) clear_frames: u32,
}

pub(super) enum Algorithm {
    Keystream(Box<KeystreamSettings>),
    Script(ScriptLayer),
}

/// RC4, or XOR with a repeated key.
pub(super) struct KeystreamSettings {
    pub(super) layer: Layer,
    pub(super) key: Expression,
    /// The key until the traffic has given what `key` needs. Without one, frames are not encrypted until then.
    pub(super) first_key: Option<Expression>,
    pub(super) skip: usize,
}

impl TcpProtocol {
    pub(crate) fn new(
        written: &Spanned<TcpSettings>,
        hosts: Vec<HostPattern>,
        builder: &mut LayerBuilder,
    ) -> Result<Self, ProfileError> {
        let shared = written.get_ref();
        let mut build = |dir| {
            let own = shared.direction(dir).unwrap_or(written);
            if shared.direction(dir).is_some() && own.get_ref().has_shared_setting() {
                return Err(ProfileError::at(own, "`pair`, `answers` and `names` belong in [tcp] itself"));
            }
            let layout = FrameLayout::new(own, shared)?;
            match own.get_ref().cipher.as_ref().or(shared.cipher.as_ref()) {
                Some(cipher) => Ok((layout, Some(DirectionCipher::new(cipher, dir, builder)?))),
                None => Ok((layout, None)),
            }
        };
        let (up_layout, up_cipher) = build(Dir::Up)?;
        let (down_layout, down_cipher) = build(Dir::Down)?;

        let format = FrameFormat {
            boundaries: [up_layout.boundary.clone(), down_layout.boundary.clone()],
            hosts,
            matches_start: |_, _| Some(true),
            has_stream_cipher: up_cipher.is_some() || down_cipher.is_some(),
        };
        Ok(Self { format: format.into(), layouts: [up_layout, down_layout], ciphers: [up_cipher, down_cipher] })
    }
}

impl DirectionCipher {
    fn new(
        written: &Spanned<StreamCipherSettings>,
        dir: Dir,
        builder: &mut LayerBuilder,
    ) -> Result<Self, ProfileError> {
        const CHOICES: [(&str, Option<(Layer, StreamCipher)>); 3] = [
            ("rc4", Some((Layer::Rc4, StreamCipher::Rc4))),
            ("xor", Some((Layer::Xor, StreamCipher::Xor))),
            ("script", None),
        ];
        let settings = written.get_ref();
        let clear_frames = settings.clear_frames;
        let error = |why: String| ProfileError::at(written, why);

        let Some((layer, cipher)) = text::parse_choice("stream cipher", &settings.layer, &CHOICES).map_err(error)?
        else {
            if settings.key.is_some() || settings.first_key.is_some() || settings.skip.is_some() {
                return Err(error("a script has no key or skip; it reads keys with message.value(name)".into()));
            }
            let layer = builder.script_layer(settings.name.as_deref()).map_err(error)?;
            return Ok(Self { algorithm: Algorithm::Script(layer), clear_frames });
        };
        if settings.name.is_some() {
            return Err(error("only a script has a name".into()));
        }

        let mut keys = CipherBuilder {
            cipher: Cipher::Stream(cipher),
            compiler: &mut builder.compiler,
            place: Place::before_parsing(dir),
            profile: builder.profile,
            keys: builder.keys,
        };
        let key = keys.computed_key("key", &settings.key)?;
        let has_first_key = settings.first_key.is_some();
        let first_key = has_first_key.then(|| keys.computed_key("first_key", &settings.first_key)).transpose()?;
        let keystream = KeystreamSettings { layer, key, first_key, skip: settings.skip.unwrap_or_default().into() };
        Ok(Self { algorithm: Algorithm::Keystream(keystream.into()), clear_frames })
    }
}
