//! The layers that a profile can name, and how a list of them becomes a chain.

use std::str::FromStr;

use super::{
    amf::Amf,
    base64::Base64,
    block_cipher::{BlockAlgorithm, BlockCipher},
    chain::{ByteLayer, Chain, ValueLayer},
    compression::Compression,
    form::Form,
    hex::Hex,
    json_text::JsonText,
    list::List,
    lz4_block::Lz4Block,
    msgpack::Msgpack,
    multipart_form::Multipart,
    percent::Percent,
    protobuf::Protobuf,
    raw_bytes::RawBytes,
    sized_zlib::SizedZlib,
    stream_cipher::StreamCipher,
    text::Text,
    utf16::Utf16,
    xml::Xml,
};
use crate::model::{Layer, text};

/// A layer of either kind, as parsed from its name.
pub enum AnyLayer {
    Bytes(Box<dyn ByteLayer>),
    Value(Box<dyn ValueLayer>),
}

type Constructor = fn() -> AnyLayer;

/// Every layer, by the name that profiles use for it.
const LAYERS: &[(&str, Constructor)] = &[
    ("base64", || AnyLayer::Bytes(Box::new(Base64))),
    ("hex", || AnyLayer::Bytes(Box::new(Hex))),
    ("percent", || AnyLayer::Bytes(Box::new(Percent))),
    ("gzip", || AnyLayer::Bytes(Box::new(Compression(Layer::Gzip)))),
    ("zlib", || AnyLayer::Bytes(Box::new(Compression(Layer::Zlib)))),
    ("sized-zlib", || AnyLayer::Bytes(Box::new(SizedZlib))),
    ("deflate", || AnyLayer::Bytes(Box::new(Compression(Layer::Deflate)))),
    ("brotli", || AnyLayer::Bytes(Box::new(Compression(Layer::Brotli)))),
    ("zstd", || AnyLayer::Bytes(Box::new(Compression(Layer::Zstd)))),
    ("bzip2", || AnyLayer::Bytes(Box::new(Compression(Layer::Bzip2)))),
    ("lz4", || AnyLayer::Bytes(Box::new(Compression(Layer::Lz4)))),
    ("lz4-block", || AnyLayer::Bytes(Box::new(Lz4Block::Bare))),
    ("sized-lz4", || AnyLayer::Bytes(Box::new(Lz4Block::Sized))),
    ("utf-16le", || AnyLayer::Bytes(Box::new(Utf16::LittleEndian))),
    ("utf-16be", || AnyLayer::Bytes(Box::new(Utf16::BigEndian))),
    ("aes", || AnyLayer::Bytes(Box::new(BlockCipher::new(BlockAlgorithm::Aes)))),
    ("3des", || AnyLayer::Bytes(Box::new(BlockCipher::new(BlockAlgorithm::TripleDes)))),
    ("des", || AnyLayer::Bytes(Box::new(BlockCipher::new(BlockAlgorithm::Des)))),
    ("blowfish", || AnyLayer::Bytes(Box::new(BlockCipher::new(BlockAlgorithm::Blowfish)))),
    ("rc4", || AnyLayer::Bytes(Box::new(StreamCipher::Rc4))),
    ("xor", || AnyLayer::Bytes(Box::new(StreamCipher::Xor))),
    ("json", || AnyLayer::Value(Box::new(JsonText))),
    ("msgpack", || AnyLayer::Value(Box::new(Msgpack))),
    ("protobuf", || AnyLayer::Value(Box::new(Protobuf(None)))),
    ("amf", || AnyLayer::Value(Box::new(Amf::Remoting))),
    ("amf0", || AnyLayer::Value(Box::new(Amf::Amf0))),
    ("amf3", || AnyLayer::Value(Box::new(Amf::Amf3))),
    ("xml", || AnyLayer::Value(Box::new(Xml))),
    ("multipart", || AnyLayer::Value(Box::new(Multipart))),
    ("form", || AnyLayer::Value(Box::new(Form))),
    ("list", || AnyLayer::Value(Box::new(List))),
    ("text", || AnyLayer::Value(Box::new(Text))),
    ("bytes", || AnyLayer::Value(Box::new(RawBytes))),
];

impl FromStr for AnyLayer {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let construct = text::parse_choice("layer", name, LAYERS)?;
        Ok(construct())
    }
}

impl TryFrom<Vec<AnyLayer>> for Chain {
    type Error = &'static str;

    /// Builds a chain from layers that are listed outermost first.
    fn try_from(mut layers: Vec<AnyLayer>) -> Result<Self, Self::Error> {
        const WRONG_ORDER: &str =
            "layers go from the wire inwards, and the last alone is a format such as json or text";

        let Some(AnyLayer::Value(format)) = layers.pop() else { return Err(WRONG_ORDER) };
        let mut wrappers = Vec::new();
        for layer in layers {
            let AnyLayer::Bytes(wrapper) = layer else { return Err(WRONG_ORDER) };
            wrappers.push(wrapper);
        }
        Ok(Self::new(wrappers, format))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        decode::layers::{CipherKeys, KeySource, LayerTrace, MessageContext},
        model::Json,
    };

    fn chain(names: &[&str]) -> Chain {
        let layers: Vec<AnyLayer> = names.iter().map(|name| name.parse().unwrap()).collect();
        layers.try_into().unwrap()
    }

    fn context_with_iv(iv: &[u8]) -> MessageContext<'_> {
        let keys = CipherKeys {
            key: KeySource::Secret(b"0123456789abcdef"),
            key_len: 16,
            iv: Some(KeySource::FromTraffic(iv)),
            generate: |_| String::new(),
        };
        MessageContext { keys: Some(keys), ..MessageContext::default() }
    }

    #[test]
    fn every_layer_goes_both_ways() {
        for &(name, construct) in LAYERS {
            let mut context = context_with_iv(if name == "aes" { b"fedcba9876543210" } else { b"fedcba98" });
            if name == "des" {
                context.keys = context.keys.map(|keys| CipherKeys { key: KeySource::Secret(b"01234567"), ..keys });
            }
            let (names, value) = match (construct(), name) {
                (AnyLayer::Bytes(_), _) => (vec![name, "json"], r#"{"a":"1"}"#),
                (_, "list") => (vec![name], r#"["a",["1","2"]]"#),
                (_, "protobuf") => (vec![name], r#"{"1":"a"}"#),
                (_, "amf") => (vec![name], r#"{"version":0,"headers":[],"messages":[]}"#),
                (_, "bytes") => (vec![name], r#"{"$bin":"/w=="}"#),
                (_, "text") => (vec![name], r#""a""#),
                _ => (vec![name], r#"{"a":"1"}"#),
            };
            let chain = chain(&names);
            let value = Json::parse(value).unwrap();

            let encoded = chain.encode(&value, &[], &context).unwrap();
            let mut trace = LayerTrace::default();
            assert_eq!(chain.decode(encoded, &context, &mut trace), Ok(value), "{name}");
            assert_eq!(trace.layers, Vec::from_iter(chain.layers()), "{name}");
        }
    }

    #[test]
    fn each_message_brings_its_own_iv_and_a_secret_key_is_not_shown() {
        // From `openssl enc -aes-128-cbc`.
        let payload = &b"9d5688b6f68336e76bd62aaf309ecfbb"[..];
        let chain = chain(&["hex", "aes", "json"]);

        let mut trace = LayerTrace::with_steps();
        let value = chain.decode(payload, &context_with_iv(b"fedcba9876543210"), &mut trace).unwrap();
        assert_eq!(value.as_str(), r#"{"a":1}"#);
        assert_eq!(trace.into_steps()[1].details, [("IV", "fedcba9876543210".into())]);

        // In CBC, each bit of the IV flips the same bit of the first block.
        let value = chain.decode(payload, &context_with_iv(b"fedcbb9876543210"), &mut LayerTrace::default());
        assert_eq!(value.unwrap().as_str(), r#"{"a":2}"#);
    }

    #[test]
    fn an_edit_follows_the_spelling_of_each_original_layer() {
        let original = ::hex::encode_upper(r#"{ "a": 1.50, "b": 1 }"#);
        let edited = Json::parse(r#"{"a":1.5,"b":2}"#).unwrap();
        let encoded = chain(&["hex", "json"]).encode(&edited, original.as_bytes(), &MessageContext::default());
        assert_eq!(encoded.unwrap(), ::hex::encode_upper(r#"{ "a": 1.50, "b": 2 }"#).as_bytes());
    }
}
