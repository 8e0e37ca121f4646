//! A profile's cipher layers: their settings, and how each message gets its key and IV.

use std::borrow::Cow;

use blake2::{Blake2b512, Digest};
use serde::Deserialize;
use toml::{Spanned, Value};

use super::{
    expression::{Compiler, Expression, GIVEN, Place, Secrecy, parse_bytes},
    toml_reader::ProfileError,
};
use crate::{
    decode::{
        DecodeError,
        layers::{
            Buffer, ByteLayer, CipherKeys, KeySource, LayerTrace, MessageContext,
            block_cipher::{BlockAlgorithm, BlockCipher, Padding},
            stream_cipher::StreamCipher,
        },
    },
    games::user_supplied_keys::Keys,
    model::{Layer, text},
};

/// The length of the longest key that may be sent with the ciphertext.
const MAX_SENT_KEY_BYTES: usize = 128;

const PADDINGS: [(&str, Padding); 3] = [("pkcs7", Padding::Pkcs7), ("zero", Padding::Zero), ("none", Padding::None)];

/// A cipher's settings as written, in `[aes]` or in its layer. Values of any type are accepted, so that no error from
/// the parser repeats a key.
#[derive(Clone, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct CipherSettings {
    pub(super) mode: Option<Spanned<Value>>,
    pub(super) key: Option<Spanned<Value>>,
    pub(super) key_size: Option<Spanned<usize>>,
    pub(super) iv: Option<Spanned<Value>>,
    pub(super) padding: Option<Spanned<String>>,
}

#[derive(Clone, Copy)]
pub(super) enum Cipher {
    Block(BlockAlgorithm),
    Stream(StreamCipher),
}

/// A cipher layer that computes its key and IV for each message.
pub(super) struct KeyedCipher {
    cipher: Box<dyn ByteLayer>,
    key: KeySetting,
    /// The length in bytes of a key that is sent with the ciphertext.
    key_len: usize,
    /// `None` in ECB mode, and for a stream cipher.
    iv: Option<KeySetting>,
}

/// The value of the `key` or `iv` setting.
enum KeySetting {
    Computed(Expression),
    Prepended,
    Appended,
    /// An IV that is the key's first block.
    StartOfKey,
}

/// Checks one cipher's settings.
pub(super) struct CipherBuilder<'b, 'a> {
    pub(super) cipher: Cipher,
    pub(super) compiler: &'b mut Compiler<'a>,
    pub(super) place: Place,
    pub(super) profile: &'b str,
    /// The user's `--key` arguments. `PROFILE.key`, `PROFILE.iv` and `PROFILE.mode` override what a layer does not set.
    pub(super) keys: &'b Keys,
}

impl Cipher {
    /// Returns the cipher that records list as `layer`, if it is one.
    pub(super) fn of(layer: Layer) -> Option<Self> {
        Some(match layer {
            Layer::Aes => Self::Block(BlockAlgorithm::Aes),
            Layer::TripleDes => Self::Block(BlockAlgorithm::TripleDes),
            Layer::Des => Self::Block(BlockAlgorithm::Des),
            Layer::Blowfish => Self::Block(BlockAlgorithm::Blowfish),
            Layer::Rc4 => Self::Stream(StreamCipher::Rc4),
            Layer::Xor => Self::Stream(StreamCipher::Xor),
            _ => return None,
        })
    }

    /// Checks the length of the `key` or the `iv`. The error continues a sentence that starts with that word.
    fn check_len(self, setting: &str, length: usize) -> Result<(), String> {
        match self {
            Self::Block(algorithm) if setting == "key" => algorithm.check_key_len(length),
            Self::Block(algorithm) if length == algorithm.block_len() => Ok(()),
            Self::Block(algorithm) => Err(format!("must have {} bytes, and has {length}", algorithm.block_len())),
            Self::Stream(cipher) => cipher.check_key_len(length),
        }
    }
}

/// Whether the text of a `key` or an `iv` only says where that value is.
pub(super) fn is_keyword(text: &str) -> bool {
    KeySetting::from_keyword(text).is_some()
}

impl CipherBuilder<'_, '_> {
    /// Builds the layer from its `own` settings, and from `shared` where it has none.
    pub(super) fn build(mut self, own: &CipherSettings, shared: &CipherSettings) -> Result<KeyedCipher, ProfileError> {
        let key = self.key_setting("key", &own.key, &shared.key)?.unwrap_or_else(|| self.missing("key"));
        let key_len = self.key_len(own, shared, &key)?;
        let algorithm = match self.cipher {
            Cipher::Block(algorithm) => algorithm,
            Cipher::Stream(cipher) => return Ok(KeyedCipher { cipher: Box::new(cipher), key, key_len, iv: None }),
        };

        let mut iv = self.key_setting("iv", &own.iv, &shared.iv)?;
        match self.mode(own, shared)? {
            Some(Mode::Cbc) => iv = iv.or_else(|| Some(self.missing("iv"))),
            Some(Mode::Ecb) => iv = None,
            None => {}
        }
        let mut cipher = BlockCipher::new(algorithm);
        if let Some(written) = own.padding.as_ref().or(shared.padding.as_ref()) {
            let padding = text::parse_choice("padding", written.get_ref(), &PADDINGS);
            cipher.padding = padding.map_err(|why| ProfileError::at(written, why))?;
        }
        Ok(KeyedCipher { cipher: Box::new(cipher), key, key_len, iv })
    }

    /// Reads a key of a cipher that runs on from frame to frame, and so has no place for one that is sent along.
    pub(super) fn computed_key(
        &mut self,
        name: &str,
        written: &Option<Spanned<Value>>,
    ) -> Result<Expression, ProfileError> {
        match self.key_setting(name, written, &None)?.unwrap_or_else(|| self.missing(name)) {
            KeySetting::Computed(expression) => Ok(expression),
            _ => {
                let why =
                    format!("a stream's {name} is not sent with each frame; `remember` it from the one that has it");
                Err(written.as_ref().map_or(ProfileError::in_argument(why.clone()), |at| ProfileError::at(at, why)))
            }
        }
    }

    /// Reads the `key` or the `iv`: from the layer, or else from `--key`, or else from `[aes]`.
    fn key_setting(
        &mut self,
        name: &str,
        own: &Option<Spanned<Value>>,
        shared: &Option<Spanned<Value>>,
    ) -> Result<Option<KeySetting>, ProfileError> {
        let mut setting = None;
        if let Some(written) = own.as_ref().or(shared.as_ref()) {
            setting = Some(self.parse_written(name, written)?);
        }
        let is_overridable = own.as_ref().is_none_or(|written| written.get_ref().as_str() == Some(GIVEN));
        if is_overridable && let Some(text) = self.keys.get(&format!("{}.{name}", self.profile)) {
            let given = self.parse_fixed(name, text, "--key");
            setting = Some(given.map_err(|why| ProfileError::in_argument(format!("{}.{name} {why}", self.profile)))?);
        }
        Ok(setting)
    }

    fn parse_written(&mut self, name: &str, written: &Spanned<Value>) -> Result<KeySetting, ProfileError> {
        let error = |why: &str| ProfileError::at(written, format!("{name} {why}"));
        let text = written.get_ref().as_str().ok_or_else(|| error("must be in quotes"))?;
        let is_name = self.compiler.defines(text) && !(name == "iv" && is_keyword(text));
        if !is_name && (is_keyword(text) || text == GIVEN || parse_bytes(text).is_ok()) {
            return self.parse_fixed(name, text, "the profile").map_err(|why| error(&why));
        }

        let expression =
            self.compiler.compile(&Spanned::new(written.span(), text.into()), self.place, Secrecy::Secret)?;
        if let Some(bytes) = expression.as_constant() {
            self.cipher.check_len(name, bytes.len()).map_err(|why| error(&why))?;
        }
        Ok(KeySetting::Computed(expression))
    }

    /// Parses a `key` or an `iv` that is no expression.
    fn parse_fixed(&self, name: &str, text: &str, origin: &str) -> Result<KeySetting, String> {
        match KeySetting::from_keyword(text) {
            Some(KeySetting::StartOfKey) if name == "key" => Err("cannot be itself".into()),
            Some(setting) => Ok(setting),
            None if text == GIVEN => Ok(self.missing(name)),
            None => {
                let bytes = parse_bytes(text)?;
                self.cipher.check_len(name, bytes.len())?;
                Ok(KeySetting::Computed(Expression::constant(bytes, origin)))
            }
        }
    }

    fn missing(&self, name: &str) -> KeySetting {
        KeySetting::Computed(Expression::missing(format!("{}.{name}=HEX", self.profile)))
    }

    fn mode(&self, own: &CipherSettings, shared: &CipherSettings) -> Result<Option<Mode>, ProfileError> {
        const WRONG: &str = "mode must be cbc or ecb";
        let mut mode = None;
        if let Some(written) = own.mode.as_ref().or(shared.mode.as_ref()) {
            let parsed = written.get_ref().as_str().and_then(Mode::parse);
            mode = Some(parsed.ok_or_else(|| ProfileError::at(written, WRONG))?);
        }
        if own.mode.is_none()
            && let Some(text) = self.keys.get(&format!("{}.mode", self.profile))
        {
            mode =
                Some(Mode::parse(text).ok_or_else(|| ProfileError::in_argument(format!("{}.{WRONG}", self.profile)))?);
        }
        Ok(mode)
    }

    /// Returns the `key_size` setting, which a key that is sent with the ciphertext must have.
    fn key_len(&self, own: &CipherSettings, shared: &CipherSettings, key: &KeySetting) -> Result<usize, ProfileError> {
        if let Some(size) = own.key_size.as_ref().or(shared.key_size.as_ref()) {
            let length = *size.get_ref();
            let error = |why: &str| ProfileError::at(size, format!("key_size is in bytes, and the key {why}"));
            self.cipher.check_len("key", length).map_err(|why| error(&why))?;
            if length > MAX_SENT_KEY_BYTES {
                return Err(error(&format!("may have at most {MAX_SENT_KEY_BYTES}")));
            }
            return Ok(length);
        }
        if let Some(written) = own.key.as_ref().or(shared.key.as_ref())
            && matches!(key, KeySetting::Prepended | KeySetting::Appended)
        {
            return Err(ProfileError::at(written, "a key that is sent along needs a key_size, in bytes"));
        }
        Ok(BlockAlgorithm::Aes.block_len())
    }
}

enum Mode {
    Cbc,
    Ecb,
}

impl Mode {
    fn parse(text: &str) -> Option<Self> {
        match text.to_ascii_lowercase().as_str() {
            "cbc" => Some(Self::Cbc),
            "ecb" => Some(Self::Ecb),
            _ => None,
        }
    }
}

impl KeySetting {
    fn from_keyword(text: &str) -> Option<Self> {
        match text.to_ascii_lowercase().as_str() {
            "prepended" => Some(Self::Prepended),
            "appended" => Some(Self::Appended),
            "key" => Some(Self::StartOfKey),
            _ => None,
        }
    }

    /// Returns the value for one message. It is empty if the payload carries it.
    fn evaluate<'a>(&'a self, context: &MessageContext<'a>, layer: Layer) -> Result<Cow<'a, [u8]>, DecodeError> {
        match self {
            Self::Computed(expression) => expression.evaluate(context.values, layer),
            _ => Ok(Cow::Borrowed(&[])),
        }
    }

    /// `value` is the result of [`Self::evaluate`].
    fn to_source<'a>(&self, value: &'a [u8]) -> KeySource<'a> {
        match self {
            Self::Computed(expression) if expression.is_public => KeySource::FromTraffic(value),
            Self::Computed(_) => KeySource::Secret(value),
            Self::Prepended => KeySource::Prepended,
            Self::Appended => KeySource::Appended,
            Self::StartOfKey => KeySource::StartOfKey,
        }
    }

    fn origin(&self) -> &str {
        match self {
            Self::Computed(expression) => &expression.origin,
            Self::Prepended => "the bytes before the ciphertext",
            Self::Appended => "the bytes after the ciphertext",
            Self::StartOfKey => "the start of the key",
        }
    }

    fn depends_on_traffic(&self) -> bool {
        matches!(self, Self::Computed(expression) if !expression.inputs.is_empty())
    }
}

impl KeyedCipher {
    /// Runs `job` with a context that has the message's key and IV.
    fn with_keys<T>(
        &self,
        context: &MessageContext,
        job: impl FnOnce(&MessageContext) -> Result<T, DecodeError>,
    ) -> Result<T, DecodeError> {
        let key = self.key.evaluate(context, self.id())?;
        let iv = match &self.iv {
            Some(iv) => iv.evaluate(context, self.id())?,
            None => Cow::Borrowed(&[][..]),
        };
        let keys = CipherKeys {
            key: self.key.to_source(&key),
            key_len: self.key_len,
            iv: self.iv.as_ref().map(|setting| setting.to_source(&iv)),
            // In hex, since some games expect a key to be text.
            generate: |plaintext| hex::encode(Blake2b512::digest(plaintext)),
        };
        job(&MessageContext { keys: Some(keys), ..*context })
    }
}

impl ByteLayer for KeyedCipher {
    fn id(&self) -> Layer {
        self.cipher.id()
    }

    fn decode<'a>(
        &self,
        payload: Buffer<'a>,
        context: &MessageContext,
        trace: &mut LayerTrace,
    ) -> Result<Buffer<'a>, DecodeError> {
        let plaintext = self.with_keys(context, |context| self.cipher.decode(payload, context, trace))?;
        trace.add_remark(format_args!("key from {}", self.key.origin()));
        if let Some(iv) = &self.iv {
            trace.add_remark(format_args!("IV from {}", iv.origin()));
        }
        Ok(plaintext)
    }

    fn encode(&self, plaintext: &[u8], original: &[u8], context: &MessageContext) -> Result<Vec<u8>, DecodeError> {
        self.with_keys(context, |context| self.cipher.encode(plaintext, original, context))
    }

    /// A value from the traffic may have changed since the original was encrypted.
    fn can_reuse(&self, _: &[u8], _: &MessageContext) -> bool {
        matches!(self.key, KeySetting::Computed(_))
            && !self.key.depends_on_traffic()
            && !self.iv.as_ref().is_some_and(KeySetting::depends_on_traffic)
    }
}
