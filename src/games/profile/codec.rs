//! One direction's payloads, both ways: its layers, and those inside its fields.

use bytes::Bytes;

use super::{
    chain::Chain,
    cipher::Aes,
    file::{Field, Side},
    path::{FieldPath, Wildcard},
};
use crate::{
    decode::{Fault, layers::Trail},
    model::{Json, Layer, Node, Shape, limits},
};

#[derive(Clone, Copy)]
pub(super) struct Codec<'a> {
    pub(super) side: &'a Side,
    pub(super) aes: &'a Aes,
}

/// A payload whose own layers opened.
pub(super) struct Opened {
    pub(super) body: Json,
    /// Of the first field that did not open, and stays as it was.
    pub(super) fault: Option<Fault>,
    pub(super) remarks: Vec<String>,
}

impl<'a> Codec<'a> {
    fn chains(self) -> impl Iterator<Item = &'a Chain> {
        [&self.side.layers].into_iter().chain(&self.side.or)
    }

    /// On failure, the trail shows how far the most promising layers got.
    pub(super) fn open(self, payload: &Bytes, trail: &mut Trail) -> Result<Opened, Fault> {
        let mut furthest: Option<(usize, &Chain)> = None;
        for chain in self.chains() {
            let mut remarks = Vec::new();
            match trail
                .attempt(|trail| chain.open(payload, self.aes, trail, &mut remarks).map_err(|_| trail.layers.len()))
            {
                Ok(body) => return Ok(self.open_fields(Opened { body, fault: None, remarks }, trail)),
                Err(reached) if furthest.is_none_or(|(best, _)| reached > best) => furthest = Some((reached, chain)),
                Err(_) => {}
            }
        }
        let chain = furthest.map_or(&self.side.layers, |(_, chain)| chain);
        chain.open(payload, self.aes, trail, &mut Vec::new()).map(|body| Opened {
            body,
            fault: None,
            remarks: Vec::new(),
        })
    }

    /// Of several entries for one path, the first whose `when` holds is the one.
    fn applies(self, position: usize, body: Node) -> bool {
        let holds = |field: &Field| {
            let is_met = |(path, wanted): (&FieldPath, &Wildcard)| {
                path.first(body).and_then(Node::scalar).is_some_and(|value| wanted.matches(&value))
            };
            field.when.iter().all(is_met)
        };
        let (earlier, field) = (&self.side.fields[..position], &self.side.fields[position]);
        holds(field) && !earlier.iter().any(|other| other.path == field.path && holds(other))
    }

    fn open_fields(self, mut opened: Opened, trail: &mut Trail) -> Opened {
        for (position, field) in self.side.fields.iter().enumerate() {
            if !self.applies(position, opened.body.node()) {
                continue;
            }
            let (mut grown, mut is_first, body) = (0, true, opened.body.clone());
            let unwrapped = replace(&body, field, |node| {
                // A field in each item of a list is listed once among the layers.
                let trail = if is_first { &mut *trail } else { &mut Trail::default() };
                let Some(value) = self.open_field(field, node, trail, &mut opened) else { return Ok(None) };
                (is_first, grown) = (false, grown + value.as_str().len());
                if grown > limits::INFLATED {
                    return Err(Fault::new(
                        Layer::Field,
                        format!("it grows past the limit of {} MiB", limits::INFLATED >> 20),
                    ));
                }
                Ok(Some(value))
            });
            match unwrapped {
                Ok(body) => opened.body = body,
                Err(fault) => opened.fault = opened.fault.or(Some(fault)),
            }
        }
        opened
    }

    fn open_field(self, field: &Field, node: Node, trail: &mut Trail, opened: &mut Opened) -> Option<Json> {
        let bytes = match node.as_str() {
            Some(text) => text.as_bytes().to_vec(),
            None => node.get("$bin").and_then(|_| Json::untag_binary(&node.value()))?,
        };
        let bytes = Some(Bytes::from(bytes)).filter(|bytes| !bytes.is_empty())?;
        let open = |trail: &mut Trail| -> Result<Json, Option<Fault>> {
            trail.passed(Layer::Field, &bytes);
            let value = field.layers.open(&bytes, self.aes, trail, &mut opened.remarks).map_err(Some)?;
            Some(value).filter(|value| is_unwrapped(field, value.node())).ok_or(None)
        };
        let fault = match trail.attempt(open) {
            Ok(value) => return Some(value),
            Err(fault) => fault.filter(|_| !field.optional && opened.fault.is_none())?,
        };
        opened.fault = Some(Fault { why: format!("in {}: {}", field.path, fault.why), ..fault });
        None
    }

    /// `passed` is the layers that the message first went through, if it ever was on a wire.
    pub(super) fn seal(self, body: &Json, passed: &[Layer]) -> Result<Vec<u8>, Fault> {
        let mut own: Vec<Layer> = passed.iter().copied().take_while(|&layer| layer != Layer::Field).collect();
        own.retain(|&layer| layer != Layer::IntegerKeys);
        let chains = self.chains().filter(|chain| own.ends_with(&chain.layers().collect::<Vec<_>>()));
        let chain = chains.max_by_key(|chain| chain.layers().count());
        // A field that its sender left bare stays so.
        if self.side.fields.is_empty() || (chain.is_some() && !passed.contains(&Layer::Field)) {
            return chain.unwrap_or(&self.side.layers).seal(body, self.aes, passed);
        }

        let mut fields =
            self.side.fields.iter().enumerate().rev().filter(|&(position, _)| self.applies(position, body.node()));
        let wrapped = fields.try_fold(body.clone(), |body, (_, field)| {
            replace(&body, field, |node| {
                if !is_unwrapped(field, node) {
                    return Ok(None);
                }
                let bytes = field.layers.seal(&node.into(), self.aes, passed)?;
                Ok(Some(if field.layers.is_text() {
                    Json::of(&String::from_utf8_lossy(&bytes))
                } else {
                    Json::binary(&bytes)
                }))
            })
        })?;
        chain.unwrap_or(&self.side.layers).seal(&wrapped, self.aes, passed)
    }
}

/// Whether a value is what the field's layers give. Others are left alone both ways, so that they come back the same.
fn is_unwrapped(field: &Field, value: Node) -> bool {
    match value.shape() {
        Shape::String => field.layers.core == Layer::Text && value.text() != "\"\"",
        Shape::Object => !value.text().starts_with("{\"$bin\":"),
        shape => shape == Shape::Array,
    }
}

/// The body with each of the field's values swapped for what `new` gives, in one pass.
fn replace(
    body: &Json,
    field: &Field,
    mut new: impl FnMut(Node) -> Result<Option<Json>, Fault>,
) -> Result<Json, Fault> {
    let (text, mut out, mut copied) = (body.as_str(), String::new(), 0);
    for node in field.path.find(body.node()) {
        if let Some(value) = new(node)? {
            let span = body.span(node);
            out.extend([&text[copied..span.start], value.as_str()]);
            copied = span.end;
        }
    }
    if copied == 0 {
        return Ok(body.clone());
    }
    // The two depths together may pass the limit.
    Json::parse(out + &text[copied..]).map_err(|error| Fault::new(Layer::Field, error))
}
