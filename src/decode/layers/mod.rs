//! The encodings that games share, such as base64, AES and msgpack, and the [`Chain`] that runs them in both
//! directions.
//!
//! To add a layer, write a file that implements [`ByteLayer`] or [`ValueLayer`], and give it a line in `registry.rs`
//! so that profiles can name it. Records list it by a variant of [`Layer`](crate::model::Layer).

pub mod aes;
pub mod amf;
pub mod base64;
mod binary_detection;
pub mod block_cipher;
mod buffer;
mod chain;
pub mod charset;
mod cipher_keys;
pub mod compression;
mod decoding_trace;
pub mod edit_alignment;
pub mod form;
pub mod hex;
pub mod json_rewrite;
pub mod json_text;
mod json_writer;
pub mod list;
pub mod lz4_block;
mod message_context;
pub mod msgpack;
pub mod multipart;
pub mod multipart_form;
pub mod percent;
pub mod plain;
pub mod protobuf;
pub mod raw_bytes;
mod registry;
pub mod script;
pub mod sized_zlib;
pub mod split;
pub mod stream_cipher;
pub(crate) mod streaming_decompression;
pub mod text;
pub mod utf16;
pub mod xml;

pub use self::{
    base64::{from_base64, to_base64},
    buffer::Buffer,
    chain::{ByteLayer, Chain, ValueLayer},
    cipher_keys::{CipherKeys, KeySource},
    decoding_trace::{LayerStep, LayerTrace},
    message_context::{MessageContext, MessageValues},
    registry::AnyLayer,
};
