//! The encodings that a payload can be wrapped in, such as gzip, AES or base64.

use std::fmt;

use serde::{Deserialize, Serialize};

/// One step between a payload's wire bytes and its value. A record lists those it went through,
/// outermost first, which is all that its codec needs to encode it the same way again.
///
/// Stored by name: a variant may be added, but never renamed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Layer {
    Gzip,
    Zlib,
    /// Deflate without zlib's header, which is how some servers send `Content-Encoding: deflate`.
    Deflate,
    Brotli,
    Zstd,
    Base64,
    Hex,
    Aes,
    Msgpack,
    /// A marker that follows `Msgpack` where its maps had integer keys, which JSON shows as strings.
    IntegerKeys,
    Json,
    Form,
    Text,
    /// A field held a further encoding, and was unwrapped in place.
    Field,
    /// A reversible scrambling that needs no key.
    Obfuscation,
    /// A header that gives a message's length within a TCP stream.
    Frame,
    Rc4,
    Nacl,
    /// A binary structure: values one after another in a known order.
    Fields,
    /// Text with commas between its parts.
    List,
    /// Text in the charset that `Content-Type` names, such as Shift_JIS.
    Charset,
}

impl Layer {
    pub fn is_compression(self) -> bool {
        matches!(self, Self::Gzip | Self::Zlib | Self::Deflate | Self::Brotli | Self::Zstd)
    }

    /// Whether bytes under this layer look random, so that compressing them is wasted work.
    pub fn is_incompressible(self) -> bool {
        self.is_compression() || matches!(self, Self::Aes | Self::Rc4 | Self::Nacl)
    }
}

impl fmt::Display for Layer {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(match self {
            Self::Gzip => "gzip",
            Self::Zlib => "zlib",
            Self::Deflate => "deflate",
            Self::Brotli => "brotli",
            Self::Zstd => "zstd",
            Self::Base64 => "base64",
            Self::Hex => "hex",
            Self::Aes => "AES",
            Self::Msgpack => "msgpack",
            Self::IntegerKeys => "integer keys",
            Self::Json => "JSON",
            Self::Form => "form",
            Self::Text => "text",
            Self::Field => "nested field",
            Self::Obfuscation => "obfuscation",
            Self::Frame => "frame",
            Self::Rc4 => "RC4",
            Self::Nacl => "NaCl",
            Self::Fields => "fields",
            Self::List => "list",
            Self::Charset => "charset",
        })
    }
}
