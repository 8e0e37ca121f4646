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
    /// A function of a profile's Lua script.
    Script,
    /// Bytes that are left unparsed.
    Bytes,
    Bzip2,
    /// LZ4's frame format.
    Lz4,
    Lz4Block,
    /// A marker that follows `Msgpack` where it was inside one of MessagePack-CSharp's LZ4 extensions.
    Lz4Extension,
    TripleDes,
    Des,
    Blowfish,
    Xor,
    Utf16,
    /// Text that is cut at a separator.
    Split,
    Multipart,
    Xml,
    Protobuf,
    /// An AMF remoting envelope.
    Amf,
    Amf0,
    Amf3,
    /// A signature that was taken off the bytes that it signs.
    Signature,
    /// A marker that the layers after it are those of a payload in the URL's query.
    Query,
    /// Percent-encoding, as of a value in a URL.
    Percent,
}

impl Layer {
    pub fn is_compression(self) -> bool {
        matches!(self, Self::Gzip | Self::Zlib | Self::Deflate | Self::Brotli | Self::Zstd | Self::Bzip2 | Self::Lz4)
    }

    pub fn is_cipher(self) -> bool {
        matches!(self, Self::Aes | Self::TripleDes | Self::Des | Self::Blowfish | Self::Rc4 | Self::Xor | Self::Nacl)
    }

    /// Whether another layer adds this one to a record's list as it finds it, so that no profile names it.
    pub fn is_implicit(self) -> bool {
        matches!(self, Self::IntegerKeys | Self::Charset | Self::Lz4Extension)
    }

    /// Whether this layer encodes to binary data, and not to text.
    pub fn is_binary(self) -> bool {
        let is_binary_format = matches!(self, Self::Msgpack | Self::Protobuf | Self::Amf | Self::Amf0 | Self::Amf3);
        is_binary_format || self.is_incompressible() || matches!(self, Self::Utf16 | Self::Bytes)
    }

    /// Whether bytes under this layer look random, so that compressing them is wasted work.
    pub fn is_incompressible(self) -> bool {
        self.is_compression() || self.is_cipher() || self == Self::Lz4Block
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
            Self::Script => "script",
            Self::Bytes => "bytes",
            Self::Bzip2 => "bzip2",
            Self::Lz4 => "LZ4",
            Self::Lz4Block => "LZ4 block",
            Self::Lz4Extension => "LZ4 extension",
            Self::TripleDes => "3DES",
            Self::Des => "DES",
            Self::Blowfish => "Blowfish",
            Self::Xor => "XOR",
            Self::Utf16 => "UTF-16",
            Self::Split => "split",
            Self::Multipart => "multipart",
            Self::Xml => "XML",
            Self::Protobuf => "protobuf",
            Self::Amf => "AMF",
            Self::Amf0 => "AMF0",
            Self::Amf3 => "AMF3",
            Self::Signature => "signature",
            Self::Query => "query",
            Self::Percent => "percent-encoding",
        })
    }
}
