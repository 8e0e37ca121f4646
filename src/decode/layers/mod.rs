//! The encodings that games share. Each goes both ways.

pub mod aes;
pub mod charset;
pub mod compression;
pub mod form;
pub mod json;
pub mod msgpack;
pub mod multipart;
pub mod pairing;
pub mod plain;

use bytes::Bytes;

use super::DecodeError;
use crate::model::Layer;

/// Standard base64, with or without padding and line breaks.
pub fn from_base64(text: &[u8]) -> Result<Vec<u8>, DecodeError> {
    base64_simd::forgiving_decode_to_vec(text).map_err(|_| DecodeError::new(Layer::Base64, "the text is not base64"))
}

pub fn to_base64(bytes: &[u8]) -> String {
    base64_simd::STANDARD.encode_to_string(bytes)
}

/// The layers that a payload has gone through so far.
#[derive(Default)]
pub struct LayerTrace {
    pub layers: Vec<Layer>,
    /// Kept only when someone asks to see them.
    steps: Option<Vec<LayerStep>>,
}

/// What one layer gave.
#[derive(Clone, Debug, PartialEq)]
pub struct LayerStep {
    pub layer: Layer,
    pub output: Bytes,
    /// Such as a cipher's key and IV.
    pub details: Vec<(&'static str, Bytes)>,
}

impl LayerTrace {
    pub fn with_steps() -> Self {
        Self { layers: Vec::new(), steps: Some(Vec::new()) }
    }

    pub fn push(&mut self, layer: Layer, output: &[u8]) {
        self.push_with_details(layer, output, &[]);
    }

    pub fn push_with_details(&mut self, layer: Layer, output: &[u8], details: &[(&'static str, &[u8])]) {
        self.layers.push(layer);
        if let Some(steps) = &mut self.steps {
            let details = details.iter().map(|&(name, value)| (name, Bytes::copy_from_slice(value))).collect();
            steps.push(LayerStep { layer, output: Bytes::copy_from_slice(output), details });
        }
    }

    /// Runs a guess, and takes back the layers that it passed if it fails.
    pub fn attempt<T, E>(&mut self, guess: impl FnOnce(&mut Self) -> Result<T, E>) -> Result<T, E> {
        let (layers, steps) = (self.layers.len(), self.steps.as_ref().map_or(0, Vec::len));
        guess(self).inspect_err(|_| {
            self.layers.truncate(layers);
            self.steps.iter_mut().for_each(|kept| kept.truncate(steps));
        })
    }

    /// Takes back all but the first `length` layers.
    pub fn truncate(&mut self, length: usize) {
        let removed = self.layers.len().saturating_sub(length);
        self.layers.truncate(length);
        if let Some(steps) = &mut self.steps {
            steps.truncate(steps.len().saturating_sub(removed));
        }
    }

    pub fn into_steps(self) -> Vec<LayerStep> {
        self.steps.unwrap_or_default()
    }
}
