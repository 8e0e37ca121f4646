//! A payload that someone pasted or saved, with nothing to say what it is.

use super::{
    DecodeError, Games,
    layers::{LayerStep, LayerTrace, compression, form, from_base64, msgpack, plain},
};
use crate::model::{Json, Layer};

/// Far more than any real payload has.
const MAX_LAYERS: usize = 8;

impl Games {
    /// Peels one payload down to a value, and gives the steps that led there.
    ///
    /// ```
    /// let games = shadowtap::games::builtin();
    /// let (value, steps) = games.read_loose(b"gaNrZXnNAQA=").unwrap();
    /// assert_eq!(value.as_str(), r#"{"key":256}"#);
    /// assert_eq!(steps.iter().map(|step| step.layer.to_string()).collect::<Vec<_>>(), ["base64", "msgpack"]);
    /// ```
    pub fn read_loose(&self, payload: &[u8]) -> Result<(Json, Vec<LayerStep>), DecodeError> {
        let mut trail = LayerTrace::with_steps();
        let unknown =
            || DecodeError::new(Layer::Text, "it is no JSON, msgpack, form, base64, hex, gzip, zlib or game's message");
        let json = self.peel(payload, &mut trail).map_err(|fault| fault.unwrap_or_else(unknown))?;
        Ok((json, trail.into_steps()))
    }

    /// Reads it as `--profile` asks, if that was given: from any of its spellings, or else from the hex or base64
    /// that bytes are pasted as. A failure comes with the steps of the attempt that got furthest.
    pub fn read_with_chosen_profiles(
        &self,
        spellings: &[&[u8]],
    ) -> Option<(Result<Json, DecodeError>, Vec<LayerStep>)> {
        let pasted = wrappings(spellings.last()?).filter(|(layer, _)| !layer.is_compression());
        let payloads: Vec<(Option<Layer>, Vec<u8>)> = (spellings.iter().map(|payload| (None, payload.to_vec())))
            .chain(pasted.map(|(layer, inner)| (Some(layer), inner)))
            .collect();
        let attempts = self.iter().filter(|game| game.is_chosen()).flat_map(|game| {
            payloads.iter().filter_map(move |(pasted_as, payload)| {
                let mut trail = LayerTrace::with_steps();
                pasted_as.iter().for_each(|&layer| trail.push(layer, payload));
                let read = game.codec().read_loose(payload, &mut trail)?;
                let reached = if read.is_ok() { usize::MAX } else { trail.layers.len() - pasted_as.iter().len() };
                Some((reached, read, trail.into_steps()))
            })
        });
        attempts.min_by_key(|(reached, ..)| std::cmp::Reverse(*reached)).map(|(_, read, steps)| (read, steps))
    }

    /// Fails with `None` where nothing recognised the payload.
    fn peel(&self, payload: &[u8], trail: &mut LayerTrace) -> Result<Json, Option<DecodeError>> {
        let mut fault = None;
        for game in self.iter() {
            match trail.attempt(|trail| game.codec().read_loose(payload, trail).ok_or(None)?.map_err(Some)) {
                Ok(json) => return Ok(json),
                Err(found) => fault = fault.or(found),
            }
        }
        if plain::starts_like_json(payload) || msgpack::starts_like_container(payload) {
            match plain::decode_json_or_msgpack(payload, trail) {
                Ok(json) => return Ok(json),
                Err(found) => fault = fault.or(Some(found)),
            }
        }
        for (layer, inner) in wrappings(payload).take(MAX_LAYERS.saturating_sub(trail.layers.len())) {
            let peeled = trail.attempt(|trail| {
                trail.push(layer, &inner);
                self.peel(&inner, trail)
            });
            match peeled {
                Ok(json) => return Ok(json),
                Err(found) => fault = fault.or(found),
            }
        }
        let text = str::from_utf8(payload).ok().filter(|text| fault.is_none() && !text.contains('\0'));
        let (layer, json) = match text.map(str::trim) {
            Some(text) if text.trim_end_matches('=').contains('=') && !text.contains(char::is_whitespace) => {
                (Layer::Form, Json::from_serialize(&form::parse(text.as_bytes())))
            }
            Some(text) if !trail.layers.is_empty() && !text.is_empty() => (Layer::Text, Json::from_serialize(text)),
            _ => return Err(fault),
        };
        trail.push(layer, json.as_bytes());
        Ok(json)
    }
}

/// Each outer layer that the payload could have, and what is inside it.
fn wrappings(payload: &[u8]) -> impl Iterator<Item = (Layer, Vec<u8>)> {
    let unwrap = |layer| match layer {
        Layer::Hex => {
            hex::decode(payload.iter().copied().filter(|byte| !byte.is_ascii_whitespace()).collect::<Vec<_>>()).ok()
        }
        Layer::Base64 => from_base64(payload).ok(),
        _ => compression::decompress(layer, payload).ok(),
    };
    [Layer::Gzip, Layer::Zlib, Layer::Zstd, Layer::Hex, Layer::Base64]
        .into_iter()
        .filter_map(move |layer| Some((layer, unwrap(layer).filter(|inner| !inner.is_empty())?)))
}
