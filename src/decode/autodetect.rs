//! Detects the layers of a payload that someone pasted or saved without its connection, and decodes it.

use super::{
    DecodeError, Games,
    layers::{
        LayerStep, LayerTrace, MessageContext, ValueLayer, amf::Amf, compression, form, from_base64, msgpack, plain,
        protobuf, text,
    },
};
use crate::model::{HttpHead, Json, Layer};

/// How many layers are removed from one payload. It is far more than any real payload has.
const MAX_LAYERS: usize = 8;

/// The layers that a payload may be wrapped in, in the order in which they are tried.
const WRAPPERS: [Layer; 7] =
    [Layer::Gzip, Layer::Zlib, Layer::Zstd, Layer::Bzip2, Layer::Lz4, Layer::Hex, Layer::Base64];

impl Games {
    /// Decodes a payload whose layers are not known. Returns its value, and the output of each layer on the way.
    ///
    /// ```
    /// let games = shadowtap::games::builtin();
    /// let (value, steps) = games.read_loose(b"gaNrZXnNAQA=").unwrap();
    /// assert_eq!(value.as_str(), r#"{"key":256}"#);
    /// assert_eq!(steps.iter().map(|step| step.layer.to_string()).collect::<Vec<_>>(), ["base64", "msgpack"]);
    /// ```
    pub fn read_loose(&self, payload: &[u8]) -> Result<(Json, Vec<LayerStep>), DecodeError> {
        let mut trace = LayerTrace::with_steps();
        match self.autodetect(payload, &mut trace) {
            Ok(json) => Ok((json, trace.into_steps())),
            Err(Some(error)) => Err(error),
            Err(None) => Err(DecodeError::new(
                Layer::Text,
                "it is no JSON, msgpack, protobuf, AMF, form, base64, hex, gzip, zlib or game's message",
            )),
        }
    }

    /// Decodes a payload with the games that `--profile` named. Returns `None` if none of them tried it.
    ///
    /// `spellings` is the forms that the payload may have. The last is also tried as hex and as base64, which is how
    /// bytes are pasted. `head` has any URL and headers that go with it. An error comes with the steps of the attempt that got furthest.
    pub fn read_with_chosen_profiles(
        &self,
        spellings: &[&[u8]],
        head: &HttpHead,
    ) -> Option<(Result<Json, DecodeError>, Vec<LayerStep>)> {
        let mut candidates: Vec<(Option<Layer>, Vec<u8>)> =
            spellings.iter().map(|payload| (None, payload.to_vec())).collect();
        for layer in [Layer::Hex, Layer::Base64] {
            if let Some(payload) = try_unwrap(layer, spellings.last()?) {
                candidates.push((Some(layer), payload));
            }
        }

        let mut furthest_failure = None;
        let mut furthest_depth = 0;
        for game in self.iter().filter(|game| game.is_chosen()) {
            for (pasted_as, payload) in &candidates {
                let mut trace = LayerTrace::with_steps();
                if let Some(layer) = pasted_as {
                    trace.push(*layer, payload);
                }
                let pasted_layer_count = trace.layers.len();

                let Some(result) = game.codec().read_with_head(payload, head, &mut trace) else { continue };
                if result.is_ok() {
                    return Some((result, trace.into_steps()));
                }
                let depth = trace.layers.len() - pasted_layer_count;
                if furthest_failure.is_none() || depth > furthest_depth {
                    furthest_failure = Some((result, trace.into_steps()));
                    furthest_depth = depth;
                }
            }
        }
        furthest_failure
    }

    /// Decodes a payload as a game's message, as JSON or msgpack, as a wrapper around any of these, or as text. The
    /// error is that of the first decoder which recognised the payload and then failed, or `None` if none recognised
    /// it.
    fn autodetect(&self, payload: &[u8], trace: &mut LayerTrace) -> Result<Json, Option<DecodeError>> {
        let mut first_error = None;

        for game in self.iter() {
            let attempt = trace.attempt(|trace| match game.codec().read_loose(payload, trace) {
                Some(result) => result.map_err(Some),
                None => Err(None),
            });
            match attempt {
                Ok(json) => return Ok(json),
                Err(error) => first_error = first_error.or(error),
            }
        }

        if plain::starts_like_json(payload)
            || msgpack::starts_like_container(payload)
            || msgpack::is_compressed(payload)
        {
            match plain::decode_json_or_msgpack(payload, trace) {
                Ok(json) => return Ok(json),
                Err(error) => first_error = first_error.or(Some(error)),
            }
        }

        let unwrapped = WRAPPERS.into_iter().filter_map(|layer| Some((layer, try_unwrap(layer, payload)?)));
        for (layer, content) in unwrapped.take(MAX_LAYERS.saturating_sub(trace.layers.len())) {
            let attempt = trace.attempt(|trace| {
                trace.push(layer, &content);
                self.autodetect(&content, trace)
            });
            match attempt {
                Ok(json) => return Ok(json),
                Err(error) => first_error = first_error.or(error),
            }
        }

        if first_error.is_some() {
            return Err(first_error);
        }
        decode_amf_or_protobuf(payload, trace).or_else(|| decode_form_or_text(payload, trace)).ok_or(None)
    }
}

/// Decodes a payload as an AMF envelope or as protobuf. Returns `None` if it is neither.
fn decode_amf_or_protobuf(payload: &[u8], trace: &mut LayerTrace) -> Option<Json> {
    if let Ok(json) = Amf::Remoting.decode(payload.into(), &MessageContext::default(), trace) {
        return Some(json);
    }
    // A word inside base64 or hex is often base64 too, and the few bytes that it gives can be a message by chance.
    let text_encodings = trace.layers.iter().filter(|layer| matches!(layer, Layer::Base64 | Layer::Hex)).count();
    if text_encodings > 1 || !protobuf::is_likely_message(payload) {
        return None;
    }
    protobuf::decode(payload, None, trace).ok()
}

/// Decodes a payload as a form, or as text if it came out of some other layer. Returns `None` if it is neither.
fn decode_form_or_text(payload: &[u8], trace: &mut LayerTrace) -> Option<Json> {
    let text = str::from_utf8(payload).ok()?.trim();
    if text.is_empty() || text.contains('\0') {
        return None;
    }
    if text.trim_end_matches('=').contains('=') && !text.contains(char::is_whitespace) {
        let json = Json::from_serialize(&form::parse(text.as_bytes()));
        trace.push(Layer::Form, json.as_bytes());
        return Some(json);
    }
    if trace.layers.is_empty() {
        return None;
    }
    Some(text::to_value(text, trace))
}

/// Removes one of the [`WRAPPERS`]. Returns `None` if the payload does not have that layer, or has nothing inside it.
fn try_unwrap(layer: Layer, payload: &[u8]) -> Option<Vec<u8>> {
    let content = match layer {
        Layer::Hex => {
            let digits: Vec<u8> = payload.iter().copied().filter(|byte| !byte.is_ascii_whitespace()).collect();
            hex::decode(digits).ok()?
        }
        Layer::Base64 => from_base64(payload).ok()?,
        _ => compression::decompress(layer, payload).ok()?,
    };
    if content.is_empty() { None } else { Some(content) }
}
