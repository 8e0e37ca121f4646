//! JSON Schema 2020-12, in the subset that quicktype turns into plain classes and dictionaries.

use foldhash::HashSet;
use serde_json::{Map, Value, json};

use super::{Schema, examples, type_names};
use crate::{
    analyse::{
        example::{Quoter, Step},
        value_shape::ValueShape,
    },
    files,
    model::{Json, text},
};

/// Ends each file's name.
pub const SCHEMA_FILE_SUFFIX: &str = ".schema.json";

impl Schema {
    /// A file for each message and direction: its name, and its text.
    pub fn json_files(&self) -> impl Iterator<Item = (String, String)> {
        let (mut quoter, mut taken) = (self.quoter(), HashSet::default());
        self.shapes.messages().into_iter().map(move |message| {
            let (name, role) = (quoter.name(message), message.role());
            let stem = format!("{}-{}", files::slug(&name), if message.is_ack { "ack" } else { message.dir.as_str() });
            // Windows takes names that differ only in case for one.
            let mut stems = std::iter::once(stem.clone()).chain((2..).map(|number| format!("{stem}-{number}")));
            let stem = stems.find(|stem| taken.insert(stem.to_lowercase())).unwrap_or_default();
            let seen = text::pluralize(message.body.count(), "message");
            let mut schema = Map::new();
            schema.insert("$schema".into(), "https://json-schema.org/draft/2020-12/schema".into());
            schema.insert("title".into(), class_name(&format!("{name} {role}")).into());
            let description = format!("The body of the {name} {role} ({}), drawn from {seen}.", message.protocol);
            schema.insert("description".into(), description.into());
            schema.extend(describe(&mut quoter, &message.body, &mut Vec::new()));
            (stem + SCHEMA_FILE_SUFFIX, Json::from_serialize(&schema).pretty() + "\n")
        })
    }
}

fn describe(quoter: &mut Quoter, slot: &ValueShape, path: &mut Vec<Step>) -> Map<String, Value> {
    let mut schema = Map::new();
    let mut add = |key: &str, value: Value| schema.insert(key.into(), value);
    let (types, examples) = (type_names(slot), examples(quoter, slot, path));
    add("type", if let [only] = types[..] { only.into() } else { types.into() });
    if !examples.is_empty() {
        add("examples", examples.iter().map(Json::value).collect());
    }
    let mut fields = slot.fields_in_order();
    fields.retain(|field| quoter.key(&field.name) == field.name);
    let mut within = |step, slot| {
        path.push(step);
        let inner = describe(quoter, slot, path);
        path.pop();
        Value::from(inner)
    };
    if let Some(items) = &slot.items {
        add("items", within(Step::Items, items));
    }
    if !fields.is_empty() {
        let properties =
            fields.iter().map(|field| (field.name.clone(), within(Step::Key(field.name.clone()), &field.slot)));
        add("properties", properties.collect());
        let required = fields.iter().filter(|field| field.absent.is_none()).map(|field| &field.name);
        add("required", json!(required.collect::<Vec<_>>()));
    }
    // A key that is somebody's name was left out above, and must not be judged as an id.
    if let Some(entries) = slot.entries.as_ref().filter(|_| fields.len() == slot.fields.len()) {
        add("additionalProperties", within(Step::Entries { all: slot.is_map }, entries));
    }
    schema
}

/// `CheckGameStartResponse`.
fn class_name(words: &str) -> String {
    let capitalised = |word: &str| {
        let mut letters = word.chars();
        letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).collect::<String>()
    };
    words.split(|found: char| !found.is_alphanumeric()).map(capitalised).collect()
}
