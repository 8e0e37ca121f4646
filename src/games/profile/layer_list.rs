//! A profile's lists of layers: how they are written, and how each becomes a chain.

use std::{fmt, sync::Arc};

use serde::{
    Deserialize, Deserializer,
    de::{self, MapAccess, Visitor, value::MapAccessDeserializer},
};
use toml::{Spanned, Value};

use super::{
    cipher::{Cipher, CipherBuilder, CipherSettings},
    expression::{Compiler, Place, Secrecy},
    signature_layer::{Boundary, Position, SignatureLayer},
    toml_reader::ProfileError,
};
use crate::{
    decode::layers::{
        AnyLayer, Chain,
        protobuf::{Protobuf, Schema},
        script::{Script, ScriptLayer},
        split::Split,
    },
    games::user_supplied_keys::Keys,
    model::{Layer, text},
};

const MAX_LAYERS: usize = 16;

/// The layers that a name alone cannot make, and that the registry therefore lacks.
const LAYERS_THAT_NEED_SETTINGS: [&str; 2] = ["signature", "split"];

/// Layers as they are written, outermost first.
pub(super) type LayerList = Spanned<Vec<Spanned<WrittenLayer>>>;

/// One layer as it is written: a name, or a table with its name and settings.
pub(super) struct WrittenLayer(Box<LayerSettings>);

/// The settings of all layers. Each layer takes only some.
#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct LayerSettings {
    layer: String,
    name: Option<String>,
    key: Option<Spanned<Value>>,
    key_size: Option<Spanned<usize>>,
    iv: Option<Spanned<Value>>,
    mode: Option<Spanned<Value>>,
    padding: Option<Spanned<String>>,
    message: Option<String>,
    separator: Option<String>,
    at: Option<String>,
    size: Option<usize>,
    value: Option<Spanned<String>>,
}

/// What building the layers of one profile needs.
pub(super) struct LayerBuilder<'a> {
    pub(super) compiler: Compiler<'a>,
    pub(super) profile: &'a str,
    pub(super) keys: &'a Keys,
    /// The message types of `--proto`.
    pub(super) schema: &'a Schema,
    pub(super) unknown_type: UnknownType,
    pub(super) script: Option<ProfileScript>,
}

/// A profile's `script`.
pub(super) struct ProfileScript {
    pub(super) script: Arc<Script>,
    /// The names of its layers. `None` for a store's copy, whose script runs only once a command needs it.
    pub(super) layer_names: Option<Vec<String>>,
}

/// What becomes of a protobuf message type that the schema lacks.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum UnknownType {
    Error,
    /// Its fields are read by number.
    ByNumber,
}

impl<'de> Deserialize<'de> for WrittenLayer {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct NameOrTable;

        impl<'de> Visitor<'de> for NameOrTable {
            type Value = LayerSettings;

            fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
                out.write_str("a layer's name in quotes, or a table such as { layer = \"aes\", key = \"…\" },")
            }

            fn visit_str<E: de::Error>(self, name: &str) -> Result<LayerSettings, E> {
                Ok(LayerSettings { layer: name.into(), ..LayerSettings::default() })
            }

            fn visit_map<A: MapAccess<'de>>(self, table: A) -> Result<LayerSettings, A::Error> {
                LayerSettings::deserialize(MapAccessDeserializer::new(table))
            }
        }

        Ok(Self(Box::new(deserializer.deserialize_any(NameOrTable)?)))
    }
}

impl LayerSettings {
    /// Fails if a setting is present that is not among `allowed`.
    fn allow_only(&self, allowed: &[&str]) -> Result<(), String> {
        let settings = [
            ("name", self.name.is_some()),
            ("key", self.key.is_some()),
            ("key_size", self.key_size.is_some()),
            ("iv", self.iv.is_some()),
            ("mode", self.mode.is_some()),
            ("padding", self.padding.is_some()),
            ("message", self.message.is_some()),
            ("separator", self.separator.is_some()),
            ("at", self.at.is_some()),
            ("size", self.size.is_some()),
            ("value", self.value.is_some()),
        ];
        match settings.iter().find(|(name, is_present)| *is_present && !allowed.contains(name)) {
            Some((name, _)) => Err(format!("the layer {} has no setting {name}", self.layer)),
            None => Ok(()),
        }
    }

    fn cipher_settings(&self) -> CipherSettings {
        CipherSettings {
            mode: self.mode.clone(),
            key: self.key.clone(),
            key_size: self.key_size.clone(),
            iv: self.iv.clone(),
            padding: self.padding.clone(),
        }
    }

    fn signature_position(&self) -> Result<Position, String> {
        self.allow_only(&["at", "separator", "size", "value"])?;
        let boundary = match (&self.separator, self.size) {
            (Some(separator), None) if !separator.is_empty() => Some(Boundary::Separator(separator.clone())),
            (None, Some(size)) => Some(Boundary::Size(size)),
            _ => None,
        };
        match (self.at.as_deref(), boundary) {
            (Some("prefix"), Some(boundary)) => Ok(Position::Prefix(boundary)),
            (Some("suffix"), Some(boundary)) => Ok(Position::Suffix(boundary)),
            (Some("prefix" | "suffix"), None) => Err("this signature needs either a separator or a size".into()),
            (Some("array"), None) => Ok(Position::Array),
            (Some("array"), Some(_)) => Err("a signature in an array has no separator or size".into()),
            _ => Err("a signature layer needs at = \"prefix\", \"suffix\" or \"array\"".into()),
        }
    }
}

impl LayerBuilder<'_> {
    /// Builds the chain of one list. `aes` has the settings that an `aes` layer does not give itself.
    pub(super) fn build(
        &mut self,
        list: &LayerList,
        aes: &CipherSettings,
        place: Place,
    ) -> Result<Chain, ProfileError> {
        if list.get_ref().len() > MAX_LAYERS {
            return Err(ProfileError::at(list, format!("a list may have {MAX_LAYERS} layers")));
        }
        let mut layers = Vec::new();
        for written in list.get_ref() {
            let settings = &written.get_ref().0;
            if settings.layer != "script" {
                layers.push(self.build_layer(written, aes, place)?);
                continue;
            }
            let script = settings.allow_only(&["name"]).and_then(|()| self.script_layer(settings.name.as_deref()));
            let script = Box::new(script.map_err(|why| ProfileError::at(written, why))?);
            let is_last = layers.len() + 1 == list.get_ref().len();
            layers.push(if is_last { AnyLayer::Value(script) } else { AnyLayer::Bytes(script) });
        }
        Chain::try_from(layers).map_err(|why| ProfileError::at(list, why))
    }

    fn build_layer(
        &mut self,
        written: &Spanned<WrittenLayer>,
        aes: &CipherSettings,
        place: Place,
    ) -> Result<AnyLayer, ProfileError> {
        let settings = &written.get_ref().0;
        let error = |why: String| ProfileError::at(written, why);
        match settings.layer.as_str() {
            "signature" => {
                let position = settings.signature_position().map_err(error)?;
                let value = settings.value.as_ref().ok_or_else(|| error("a signature needs a value".into()))?;
                let value = self.compiler.compile(value, Place { has_content: true, ..place }, Secrecy::Public)?;
                return Ok(AnyLayer::Bytes(Box::new(SignatureLayer { position, value })));
            }
            "split" => {
                settings.allow_only(&["separator"]).map_err(error)?;
                let split = Split::new(settings.separator.as_deref().unwrap_or_default()).map_err(error)?;
                return Ok(AnyLayer::Value(Box::new(split)));
            }
            "protobuf" => return self.build_protobuf(settings).map_err(error),
            _ => {}
        }

        let layer: AnyLayer = settings.layer.parse().map_err(|why| {
            match text::closest_match(&settings.layer, LAYERS_THAT_NEED_SETTINGS) {
                Some(nearest) => error(format!("there is no layer {:?}; did you mean {nearest}?", settings.layer)),
                None => error(why),
            }
        })?;
        let id = match &layer {
            AnyLayer::Bytes(layer) => layer.id(),
            AnyLayer::Value(layer) => layer.id(),
        };
        let Some(cipher) = Cipher::of(id) else {
            settings.allow_only(&[]).map_err(error)?;
            return Ok(layer);
        };
        let allowed: &[&str] = match cipher {
            Cipher::Block(_) => &["key", "key_size", "iv", "mode", "padding"],
            Cipher::Stream(_) => &["key", "key_size"],
        };
        settings.allow_only(allowed).map_err(error)?;

        let builder =
            CipherBuilder { cipher, compiler: &mut self.compiler, place, profile: self.profile, keys: self.keys };
        let shared = if id == Layer::Aes { aes } else { &CipherSettings::default() };
        Ok(AnyLayer::Bytes(Box::new(builder.build(&settings.cipher_settings(), shared)?)))
    }

    /// Returns the script's layer of that name, or with no name its only one.
    pub(super) fn script_layer(&self, name: Option<&str>) -> Result<ScriptLayer, String> {
        let ProfileScript { script, layer_names } = self.script.as_ref().ok_or("the profile has no `script`")?;
        let name = match (name, layer_names.as_deref()) {
            (_, None) => name.unwrap_or_default(),
            (None, Some([only])) => only,
            (None, Some(names)) => {
                return Err(format!("this needs the name of one of the script's layers: {}", names.join(", ")));
            }
            (Some(name), Some(names)) => {
                let choices: Vec<(&str, &str)> = names.iter().map(|name| (name.as_str(), name.as_str())).collect();
                text::parse_choice("layer in the script called", name, &choices)?
            }
        };
        Ok(ScriptLayer::new(script, name))
    }

    /// Without any schema a named type is read by number, so that the profile is of use before `--proto` is given.
    fn build_protobuf(&self, settings: &LayerSettings) -> Result<AnyLayer, String> {
        settings.allow_only(&["message"])?;
        let message = match settings.message.as_ref().map(|name| self.schema.message(name)) {
            Some(Err(why)) if !self.schema.is_empty() && self.unknown_type == UnknownType::Error => return Err(why),
            found => found.and_then(Result::ok),
        };
        Ok(AnyLayer::Value(Box::new(Protobuf(message))))
    }
}
