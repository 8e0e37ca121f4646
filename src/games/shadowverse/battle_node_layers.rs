//! The layers of a battle message: a msgpack string that holds a key, and then the base64 of encrypted JSON.

use std::sync::LazyLock;

use super::envelope::{self, KEY_BYTES};
use crate::{
    decode::{
        DecodeError,
        layers::{
            Buffer, ByteLayer, Chain, CipherKeys, KeySource, LayerTrace, MessageContext,
            aes::{AES, BLOCK_BYTES},
            base64::Base64,
            json_text::JsonText,
            msgpack,
        },
    },
    model::{Json, Layer},
};

/// The chain of every battle message but a gesture.
pub(super) static ENCRYPTED: LazyLock<Chain> =
    LazyLock::new(|| Chain::new(vec![Box::new(MsgpackString), Box::new(NodeCipher)], Box::new(JsonText)));

/// The chain of a gesture, which is not encrypted.
pub(super) static UNENCRYPTED: LazyLock<Chain> =
    LazyLock::new(|| Chain::new(vec![Box::new(MsgpackString)], Box::new(JsonText)));

/// The outermost layer of a battle message: the whole attachment is one msgpack string.
pub(super) struct MsgpackString;

impl MsgpackString {
    /// Returns the string's bytes, or `None` if the attachment is anything but one string.
    pub(super) fn content(mut attachment: &[u8]) -> Option<&[u8]> {
        let length = rmp::decode::read_str_len(&mut attachment).ok()?;
        if length as usize == attachment.len() { Some(attachment) } else { None }
    }
}

impl ByteLayer for MsgpackString {
    fn id(&self) -> Layer {
        Layer::Msgpack
    }

    fn decode<'a>(
        &self,
        attachment: Buffer<'a>,
        _: &MessageContext,
        trace: &mut LayerTrace,
    ) -> Result<Buffer<'a>, DecodeError> {
        let Some(content) = Self::content(&attachment) else {
            return Err(DecodeError::new(Layer::Msgpack, "the attachment is not one string"));
        };
        trace.push(Layer::Msgpack, content);
        let header_len = attachment.len() - content.len();
        Ok(attachment.skip(header_len))
    }

    fn encode(&self, content: &[u8], original: &[u8], _: &MessageContext) -> Result<Vec<u8>, DecodeError> {
        let text = str::from_utf8(content).map_err(|error| DecodeError::new(Layer::Msgpack, error))?;
        Ok(msgpack::rewrite(original, Json::from_serialize(text).node(), msgpack::Style::default()))
    }

    fn can_reuse(&self, _: &[u8], _: &MessageContext) -> bool {
        true
    }
}

/// The battle node's cipher: a key of 32 characters, then the base64 of AES-256-CBC. The IV is the key's first half.
pub(super) struct NodeCipher;

impl NodeCipher {
    /// Returns the context in which the AES layer uses this key, which has [`KEY_BYTES`] bytes.
    fn aes_context(key: &[u8]) -> MessageContext<'_> {
        let keys = CipherKeys {
            key: KeySource::FromTraffic(key),
            key_len: KEY_BYTES,
            iv: Some(KeySource::FromTraffic(&key[..BLOCK_BYTES])),
            generate: envelope::derive_key,
        };
        MessageContext { keys: Some(keys), ..MessageContext::default() }
    }
}

impl ByteLayer for NodeCipher {
    fn id(&self) -> Layer {
        Layer::Aes
    }

    fn decode<'a>(
        &self,
        text: Buffer<'a>,
        _: &MessageContext,
        trace: &mut LayerTrace,
    ) -> Result<Buffer<'a>, DecodeError> {
        let Some((key, base64)) = text.split_at_checked(KEY_BYTES) else {
            return Err(DecodeError::new(Layer::Aes, "the text is shorter than its key"));
        };
        let context = Self::aes_context(key);
        let ciphertext = Base64.decode(base64.into(), &context, trace)?;
        Ok(AES.decode(ciphertext, &context, trace)?.into_vec().into())
    }

    fn encode(&self, plaintext: &[u8], _: &[u8], _: &MessageContext) -> Result<Vec<u8>, DecodeError> {
        let key = envelope::derive_key(plaintext).into_bytes();
        let context = Self::aes_context(&key);
        let ciphertext = AES.encode(plaintext, &[], &context)?;
        let base64 = Base64.encode(&ciphertext, &[], &context)?;
        Ok([key, base64].concat())
    }

    /// The original holds its key, so it is never sent again.
    fn can_reuse(&self, _: &[u8], _: &MessageContext) -> bool {
        false
    }
}
