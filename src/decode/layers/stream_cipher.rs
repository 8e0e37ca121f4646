//! The RC4 and XOR layers. Their keystream starts again for each message.

use rc4::{KeyInit, StreamCipher as _};

use super::{Buffer, ByteLayer, LayerTrace, MessageContext};
use crate::{decode::DecodeError, model::Layer};

/// A stream cipher layer. It gets its key from the message's context, and has no IV.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StreamCipher {
    Rc4,
    /// XOR with a key that repeats.
    Xor,
}

impl StreamCipher {
    /// Checks a key's length in bytes. The error continues a sentence that starts with the key's name.
    pub fn check_key_len(self, length: usize) -> Result<(), String> {
        match (self, length) {
            (_, 0) => Err("must not be empty".into()),
            (Self::Rc4, 257..) => Err(format!("must have 1 to 256 bytes, and has {length}")),
            _ => Ok(()),
        }
    }

    /// Encrypts or decrypts, which is the same thing.
    fn apply(self, input: &[u8], key: &[u8]) -> Result<Vec<u8>, DecodeError> {
        self.check_key_len(key.len()).map_err(|why| self.error(format!("the key {why}")))?;
        let mut output = input.to_vec();
        match self {
            Self::Rc4 => rc4::Rc4::new_from_slice(key).map_err(|why| self.error(why))?.apply_keystream(&mut output),
            Self::Xor => output.iter_mut().zip(key.iter().cycle()).for_each(|(byte, mask)| *byte ^= mask),
        }
        Ok(output)
    }

    fn error(self, why: impl ToString) -> DecodeError {
        DecodeError::new(self.id(), why)
    }
}

impl ByteLayer for StreamCipher {
    fn id(&self) -> Layer {
        match self {
            Self::Rc4 => Layer::Rc4,
            Self::Xor => Layer::Xor,
        }
    }

    fn decode<'a>(
        &self,
        payload: Buffer<'a>,
        context: &MessageContext,
        trace: &mut LayerTrace,
    ) -> Result<Buffer<'a>, DecodeError> {
        let keys = context.keys.ok_or_else(|| self.error("the message has no key"))?.without_iv();
        let (ciphertext, resolved) = keys.split(&payload, self.id(), 0)?;
        let plaintext = self.apply(ciphertext, resolved.key)?;

        trace.push(self.id(), &plaintext);
        keys.show_public(&resolved, trace);
        Ok(plaintext.into())
    }

    fn encode(&self, plaintext: &[u8], _: &[u8], context: &MessageContext) -> Result<Vec<u8>, DecodeError> {
        let keys = context.keys.ok_or_else(|| self.error("the message has no key"))?.without_iv();
        keys.join(plaintext, self.id(), 0, |resolved| self.apply(plaintext, resolved.key))
    }

    fn can_reuse(&self, _: &[u8], context: &MessageContext) -> bool {
        context.keys.is_some_and(|keys| !keys.key.is_embedded())
    }
}
