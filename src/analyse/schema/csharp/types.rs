//! Chooses a C# type for each shape, and one record for all objects that have the same keys and fitting values.

use foldhash::HashMap;
use indexmap::IndexSet;

use super::names::{NameScope, identifier, singular};
use crate::{
    analyse::{
        observed_number_types::{NumberRange, NumberWidth},
        scrubbed_quotes::Quoter,
        value_shape::{FieldShape, ValueShape},
    },
    model::{JsonType, Layer},
};

/// How many earlier records with the same keys an object is tried against.
const MAX_RECORDS_TRIED: usize = 32;

/// The key of the object that stands for bytes in a body.
const BINARY_TAG: &str = "$bin";

/// The keys of the objects that stand for msgpack's other values which JSON cannot hold.
const OTHER_TAGS: [&str; 3] = ["$str", "$ext", "$float"];

/// The keys that many messages have with different contents, so that a type must be named after its message too.
const GENERAL_NAMES: [&str; 8] = ["Data", "Result", "Response", "Payload", "Body", "Params", "Info", "Item"];

/// The type of a value.
#[derive(Clone, Default)]
pub(super) struct ValueType {
    pub(super) kind: TypeKind,
    pub(super) is_nullable: bool,
}

#[derive(Clone, Default)]
pub(super) enum TypeKind {
    /// No value was seen, or only null.
    #[default]
    Unknown,
    /// Values of several types.
    Mixed,
    Bool,
    Number(NumberRange),
    String,
    Binary,
    List(Box<ValueType>),
    Map(MapKey, Box<ValueType>),
    /// A position in [`TypeTable::records`].
    Record(usize),
    /// An object, or `[]`, which PHP sends for an empty one.
    OrEmptyArray(Box<ValueType>),
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum MapKey {
    String,
    /// msgpack sent the keys as integers.
    Integer,
}

pub(super) struct RecordType {
    pub(super) name: String,
    pub(super) properties: Vec<Property>,
    /// Whether objects also have keys that get no property: ids, and keys that are secret.
    pub(super) has_other_keys: bool,
    /// The messages that have the record, such as "load/index response".
    pub(super) messages: IndexSet<String>,
}

#[derive(Clone)]
pub(super) struct Property {
    pub(super) key: String,
    pub(super) value_type: ValueType,
    pub(super) is_optional: bool,
}

/// The records of all messages.
pub(super) struct TypeTable<'a> {
    quoter: &'a Quoter<'a>,
    pub(super) records: Vec<RecordType>,
    /// The positions of the records that have these keys, which are sorted.
    records_by_keys: HashMap<Vec<String>, Vec<usize>>,
    names: NameScope,
    /// The message that is being added, in words.
    message: String,
}

impl<'a> TypeTable<'a> {
    pub(super) fn new(quoter: &'a Quoter<'a>) -> Self {
        let names = NameScope::for_types();
        Self { quoter, records: Vec::new(), records_by_keys: HashMap::default(), names, message: String::new() }
    }

    /// Adds the records that a message's body needs, and returns its type. `message` is as in "load/index response".
    pub(super) fn add_message(&mut self, message: String, body: &ValueShape) -> ValueType {
        let name = identifier(&message, "Message");
        self.message = message;
        self.type_of(body, &name)
    }

    /// The type of a shape. `name` is what a record for it should be called.
    fn type_of(&mut self, shape: &ValueShape, name: &str) -> ValueType {
        let types: Vec<JsonType> = shape.types().filter(|&json_type| json_type != JsonType::Null).collect();
        let kind = match types[..] {
            [] => TypeKind::Unknown,
            [JsonType::Bool] => TypeKind::Bool,
            [JsonType::Number] if shape.numbers.width() != NumberWidth::Unbounded => TypeKind::Number(shape.numbers),
            [JsonType::String] => TypeKind::String,
            [JsonType::Array] => TypeKind::List(self.inner_type(shape.items.as_deref(), name)),
            [JsonType::Object] => self.object_kind(shape, name),
            [JsonType::Array, JsonType::Object] if shape.items.is_none() => match self.object_kind(shape, name) {
                TypeKind::Mixed | TypeKind::Binary => TypeKind::Mixed,
                kind => TypeKind::OrEmptyArray(Box::new(ValueType { kind, is_nullable: false })),
            },
            _ => TypeKind::Mixed,
        };
        ValueType { kind, is_nullable: shape.has_type(JsonType::Null) }
    }

    /// The type of the items of a list, or of the values of a map, which is called `name`.
    fn inner_type(&mut self, shape: Option<&ValueShape>, name: &str) -> Box<ValueType> {
        Box::new(shape.map(|shape| self.type_of(shape, &singular(name))).unwrap_or_default())
    }

    fn object_kind(&mut self, shape: &ValueShape, name: &str) -> TypeKind {
        let is_tag = |field: &FieldShape| field.name == BINARY_TAG || OTHER_TAGS.contains(&field.name.as_str());
        match &shape.fields[..] {
            [] => TypeKind::Map(map_key(shape), self.inner_type(shape.map_values.as_deref(), name)),
            [only] if only.name == BINARY_TAG && only.is_required() && !shape.has_other_than_one_key => {
                TypeKind::Binary
            }
            fields if fields.iter().any(is_tag) => TypeKind::Mixed,
            _ => TypeKind::Record(self.record_for(shape, name)),
        }
    }

    fn record_for(&mut self, shape: &ValueShape, name: &str) -> usize {
        // A key that the scrubber would change is somebody's name or id, and is left out.
        let mut fields = shape.fields_in_order();
        fields.retain(|field| self.quoter.key(&field.name) == field.name);
        let has_other_keys = shape.map_values.is_some() || fields.len() < shape.fields.len();

        let mut properties = Vec::new();
        for field in fields {
            let value_type = self.type_of(&field.shape, &identifier(&field.name, "Field"));
            properties.push(Property { key: field.name.clone(), value_type, is_optional: !field.is_required() });
        }
        let position = self.share_or_add(properties, name);
        let record = &mut self.records[position];
        record.has_other_keys |= has_other_keys;
        record.messages.insert(self.message.clone());
        position
    }

    /// Returns the position of a record with these properties. An earlier record is widened if that is enough.
    fn share_or_add(&mut self, properties: Vec<Property>, name: &str) -> usize {
        let mut keys: Vec<String> = properties.iter().map(|property| property.key.clone()).collect();
        keys.sort();
        let same_keys = self.records_by_keys.entry(keys).or_default();
        for &position in same_keys.iter().rev().take(MAX_RECORDS_TRIED) {
            if let Some(widened) = unify_properties(&self.records[position].properties, &properties) {
                self.records[position].properties = widened;
                return position;
            }
        }

        let message_name = identifier(&self.message, "Message");
        let qualified = if name.starts_with(&message_name) { name.into() } else { format!("{message_name}{name}") };
        let wanted = if GENERAL_NAMES.contains(&name) { &qualified } else { name };
        let name = self.names.take(wanted, &qualified);
        same_keys.push(self.records.len());
        self.records.push(RecordType { name, properties, has_other_keys: false, messages: IndexSet::new() });
        self.records.len() - 1
    }
}

fn map_key(shape: &ValueShape) -> MapKey {
    let first_value = shape.map_values.as_ref().and_then(|values| values.first_example());
    let had_integer_keys = first_value.is_some_and(|example| example.record.layers.contains(&Layer::IntegerKeys));
    if had_integer_keys && !shape.has_text_ids && !shape.is_map { MapKey::Integer } else { MapKey::String }
}

/// The properties that hold the objects of both records, which have the same keys, or `None` if some types differ.
fn unify_properties(ours: &[Property], theirs: &[Property]) -> Option<Vec<Property>> {
    let theirs: HashMap<&str, &Property> = theirs.iter().map(|property| (property.key.as_str(), property)).collect();
    let unify_property = |property: &Property| {
        let other = theirs.get(property.key.as_str())?;
        let value_type = unify(&property.value_type, &other.value_type)?;
        Some(Property { key: property.key.clone(), value_type, is_optional: property.is_optional || other.is_optional })
    };
    ours.iter().map(unify_property).collect()
}

/// The type that holds the values of both, or `None` if they differ in more than width and null.
fn unify(one: &ValueType, other: &ValueType) -> Option<ValueType> {
    let kind = match (&one.kind, &other.kind) {
        (TypeKind::Unknown, kind) | (kind, TypeKind::Unknown) => kind.clone(),
        (TypeKind::Mixed, TypeKind::Mixed)
        | (TypeKind::Bool, TypeKind::Bool)
        | (TypeKind::String, TypeKind::String)
        | (TypeKind::Binary, TypeKind::Binary) => one.kind.clone(),
        (TypeKind::Number(range), TypeKind::Number(other_range)) => {
            let mut both = *range;
            both.merge(*other_range);
            if range.has_fractions != other_range.has_fractions || both.width() == NumberWidth::Unbounded {
                return None;
            }
            TypeKind::Number(both)
        }
        (TypeKind::List(items), TypeKind::List(other_items)) => TypeKind::List(unify(items, other_items)?.into()),
        (TypeKind::Map(key, values), TypeKind::Map(other_key, other_values)) if key == other_key => {
            TypeKind::Map(*key, unify(values, other_values)?.into())
        }
        (TypeKind::Record(position), TypeKind::Record(other_position)) if position == other_position => {
            one.kind.clone()
        }
        (TypeKind::OrEmptyArray(object), TypeKind::OrEmptyArray(other_object)) => {
            TypeKind::OrEmptyArray(unify(object, other_object)?.into())
        }
        _ => return None,
    };
    Some(ValueType { kind, is_nullable: one.is_nullable || other.is_nullable })
}
