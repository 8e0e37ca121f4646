//! Writes a schema as JSON Schema 2020-12, in the subset that quicktype turns into plain classes and dictionaries.

use foldhash::HashSet;
use serde_json::{Map, Value};

use super::collect_message_shapes::{Schema, example_values, type_names};
use crate::{
    analyse::{
        scrubbed_quotes::Quoter,
        shapes_by_message::MessageShape,
        value_shape::{ShapeStep, ValueShape},
    },
    files,
    model::{Json, text},
};

/// The end of each JSON Schema file's name.
pub const SCHEMA_FILE_SUFFIX: &str = ".schema.json";

impl Schema {
    /// The name and the text of a JSON Schema file for each message and direction.
    pub fn json_files(&self) -> impl Iterator<Item = (String, String)> {
        let mut quoter = self.quoter();
        let mut used_stems = HashSet::default();
        self.shapes.messages().into_iter().map(move |message| {
            let name = quoter.message_name(message);
            let variant = if message.is_ack { "ack" } else { message.dir.as_str() };
            let stem = unique_stem(&format!("{}-{variant}", files::slug(&name)), &mut used_stems);
            let schema = message_schema(&mut quoter, message, &name);
            (stem + SCHEMA_FILE_SUFFIX, Json::from_serialize(&schema).pretty() + "\n")
        })
    }
}

/// Returns `wanted`, with a number after it if it is taken. `used` is in lower case, because Windows takes names that
/// differ only in case for the same.
fn unique_stem(wanted: &str, used: &mut HashSet<String>) -> String {
    let mut stem = wanted.to_owned();
    let mut number = 1;
    while !used.insert(stem.to_lowercase()) {
        number += 1;
        stem = format!("{wanted}-{number}");
    }
    stem
}

/// The whole schema of one message, whose scrubbed name is `name`.
fn message_schema(quoter: &mut Quoter, message: &MessageShape, name: &str) -> Map<String, Value> {
    let role = message.role();
    let seen = text::pluralize(message.body.count(), "message");
    let description = format!("The body of the {name} {role} ({}), drawn from {seen}.", message.protocol);

    let mut schema = Map::new();
    schema.insert("$schema".into(), "https://json-schema.org/draft/2020-12/schema".into());
    schema.insert("title".into(), class_name(&format!("{name} {role}")).into());
    schema.insert("description".into(), description.into());
    schema.extend(value_schema(quoter, &message.body, &mut Vec::new()));
    schema
}

/// The schema of the values at `path`.
fn value_schema(quoter: &mut Quoter, shape: &ValueShape, path: &mut Vec<ShapeStep>) -> Map<String, Value> {
    let mut schema = Map::new();
    let types = type_names(shape);
    schema.insert("type".into(), if let [only] = types[..] { only.into() } else { types.into() });
    let examples = example_values(quoter, shape, path);
    if !examples.is_empty() {
        schema.insert("examples".into(), examples.iter().map(Json::value).collect());
    }

    // A key that the scrubber would change is somebody's name or id, and is left out.
    let mut fields = shape.fields_in_order();
    fields.retain(|field| quoter.key(&field.name) == field.name);

    let mut inner_schema = |step: ShapeStep, inner: &ValueShape| {
        path.push(step);
        let schema = value_schema(quoter, inner, path);
        path.pop();
        Value::from(schema)
    };
    if let Some(items) = &shape.items {
        schema.insert("items".into(), inner_schema(ShapeStep::Items, items));
    }
    if !fields.is_empty() {
        let mut properties = Map::new();
        let mut required = Vec::new();
        for field in &fields {
            properties.insert(field.name.clone(), inner_schema(ShapeStep::Field(field.name.clone()), &field.shape));
            if field.is_required() {
                required.push(field.name.as_str());
            }
        }
        schema.insert("properties".into(), properties.into());
        schema.insert("required".into(), required.into());
    }
    // `additionalProperties` would also apply to a key that was left out, whose value may have another shape.
    if let Some(map_values) = &shape.map_values
        && fields.len() == shape.fields.len()
    {
        schema.insert("additionalProperties".into(), inner_schema(shape.map_values_step(), map_values));
    }
    schema
}

/// Joins words into a class name: "check/game_start response" becomes `CheckGameStartResponse`.
fn class_name(words: &str) -> String {
    let mut name = String::new();
    for word in words.split(|character: char| !character.is_alphanumeric()) {
        let mut letters = word.chars();
        if let Some(first) = letters.next() {
            name.extend(first.to_uppercase());
            name.push_str(letters.as_str());
        }
    }
    name
}
