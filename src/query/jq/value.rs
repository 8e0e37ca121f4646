//! The JSON values that a jq filter works on.
//!
//! An array or object of the input is parsed only when the filter looks inside it, and is written back as its
//! original text unless the filter changed it. So an edit costs little, and changes only what it names.

use std::{cell::OnceCell, cmp::Ordering, fmt, ops::Range, rc::Rc};

use indexmap::IndexMap;
use jaq_core::val;
use jaq_json::Num;

use super::number;
use crate::model::{Json, JsonRef, JsonType, text};

pub(super) type Error = jaq_core::Error<Value>;
pub(super) type Result<T = Value> = std::result::Result<T, Error>;
pub(super) type Map = IndexMap<Rc<String>, Value, foldhash::fast::RandomState>;

/// A JSON value within a running filter. Cloning one is cheap, because strings and containers are shared.
#[derive(Clone, Default)]
pub(super) enum Value {
    #[default]
    Null,
    Bool(bool),
    Number(Num),
    String(Rc<String>),
    Array(Rc<Container<Vec<Value>>>),
    Object(Rc<Container<Map>>),
}

/// The members of an array or an object, and their text in the input for as long as they are unchanged.
#[derive(Clone)]
pub(super) struct Container<T> {
    /// The input document and the range of this container in it, or `None` if the filter built or changed it.
    source: Option<(Rc<Json>, Range<usize>)>,
    members: OnceCell<T>,
}

/// What a [`Container`] holds: an array's items or an object's entries.
pub(super) trait Members: Clone + Default {
    fn parse(document: &Rc<Json>, node: JsonRef) -> Self;
}

impl Members for Vec<Value> {
    fn parse(document: &Rc<Json>, node: JsonRef) -> Self {
        node.items().map(|item| Value::from_json_ref(document, item)).collect()
    }
}

impl Members for Map {
    fn parse(document: &Rc<Json>, node: JsonRef) -> Self {
        node.entries().map(|(key, value)| (Rc::new(key.into_owned()), Value::from_json_ref(document, value))).collect()
    }
}

impl<T: Members> Container<T> {
    fn unparsed(document: &Rc<Json>, node: JsonRef) -> Rc<Self> {
        Rc::new(Self { source: Some((document.clone(), document.node().span_of(node))), members: OnceCell::new() })
    }

    fn from_members(members: T) -> Rc<Self> {
        Rc::new(Self { source: None, members: members.into() })
    }

    fn source_text(&self) -> Option<&str> {
        let (document, span) = self.source.as_ref()?;
        Some(&document.as_str()[span.clone()])
    }

    /// The members, which are parsed on first use.
    pub(super) fn members(&self) -> &T {
        self.members.get_or_init(|| match &self.source {
            Some((document, span)) => T::parse(document, document.node_at(span.clone())),
            None => T::default(),
        })
    }

    /// Takes the members, copying them only if another value shares them.
    pub(super) fn into_members(self: Rc<Self>) -> T {
        self.members();
        Rc::unwrap_or_clone(self).members.into_inner().unwrap_or_default()
    }

    /// Lets `edit` change the members. The original text is kept if it reports no change.
    pub(super) fn edit(self: &mut Rc<Self>, edit: impl FnOnce(&mut T) -> Result<EditOutcome>) -> Result<EditOutcome> {
        self.members();
        let container = Rc::make_mut(self);
        let outcome = edit(container.members.get_mut().expect("they were parsed above"))?;
        if outcome == EditOutcome::Changed {
            container.source = None;
        }
        Ok(outcome)
    }
}

/// Whether an assignment or a deletion made any difference.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum EditOutcome {
    Unchanged,
    Changed,
}

impl Value {
    pub(super) fn from_json(json: Json) -> Self {
        let document = Rc::new(json);
        Self::from_json_ref(&document, document.node())
    }

    fn from_json_ref(document: &Rc<Json>, node: JsonRef) -> Self {
        match node.json_type() {
            JsonType::Null => Self::Null,
            JsonType::Bool => Self::Bool(node.text() == "true"),
            JsonType::Number => Self::Number(number::parse(node.text())),
            JsonType::String => node.as_str().unwrap_or_default().into_owned().into(),
            JsonType::Array => Self::Array(Container::unparsed(document, node)),
            JsonType::Object => Self::Object(Container::unparsed(document, node)),
        }
    }

    /// A number that a computation gave. It becomes an integer if it is whole.
    pub(super) fn from_computed(result: Num) -> Self {
        Self::Number(number::normalize_result(result))
    }

    pub(super) fn array(items: Vec<Self>) -> Self {
        Self::Array(Container::from_members(items))
    }

    pub(super) fn object(entries: Map) -> Self {
        Self::Object(Container::from_members(entries))
    }

    pub(super) fn object_of<const N: usize>(entries: [(&str, Self); N]) -> Self {
        Self::object(entries.into_iter().map(|(key, value)| (Rc::new(key.to_owned()), value)).collect())
    }

    fn json_type(&self) -> JsonType {
        match self {
            Self::Null => JsonType::Null,
            Self::Bool(_) => JsonType::Bool,
            Self::Number(_) => JsonType::Number,
            Self::String(_) => JsonType::String,
            Self::Array(_) => JsonType::Array,
            Self::Object(_) => JsonType::Object,
        }
    }

    pub(super) fn type_name(&self) -> &'static str {
        self.json_type().name()
    }

    /// The value's type and the start of its text, for an error message.
    pub(super) fn describe(&self) -> String {
        format!("{} ({})", self.type_name(), text::clip(&self.to_string(), 30))
    }

    /// An error that says `complaint` about this value.
    pub(super) fn error(&self, complaint: &str) -> Error {
        Error::str(format_args!("{} {complaint}", self.describe()))
    }

    pub(super) fn as_text(&self) -> Result<&str> {
        match self {
            Self::String(text) => Ok(text),
            _ => Err(self.error("is not a string")),
        }
    }

    pub(super) fn as_items(&self) -> Result<&[Self]> {
        match self {
            Self::Array(array) => Ok(array.members()),
            _ => Err(self.error("is not an array")),
        }
    }

    /// The text of an array or object that is still as the input had it.
    pub(super) fn source_text(&self) -> Option<&str> {
        match self {
            Self::Array(array) => array.source_text(),
            Self::Object(object) => object.source_text(),
            _ => None,
        }
    }

    /// Whether two values are known to have the same JSON text. `1` and `1.0` are equal, but their texts differ.
    pub(super) fn has_same_text(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Number(_), Self::Number(_)) => self == other && self.to_string() == other.to_string(),
            (Self::Array(_) | Self::Object(_), _) => {
                self.source_text().is_some() && self.source_text() == other.source_text()
            }
            _ => self == other,
        }
    }

    /// Appends the value's compact JSON text.
    pub(super) fn write(&self, out: &mut Vec<u8>) {
        if let Some(text) = self.source_text() {
            out.extend_from_slice(text.as_bytes());
            return;
        }
        match self {
            Self::Null => out.extend_from_slice(b"null"),
            Self::Bool(true) => out.extend_from_slice(b"true"),
            Self::Bool(false) => out.extend_from_slice(b"false"),
            Self::Number(number) => number::write(number, out),
            Self::String(text) => Json::write_string(text, out),
            Self::Array(array) => {
                out.push(b'[');
                for (position, item) in array.members().iter().enumerate() {
                    if position > 0 {
                        out.push(b',');
                    }
                    item.write(out);
                }
                out.push(b']');
            }
            Self::Object(object) => {
                out.push(b'{');
                for (position, (key, value)) in object.members().iter().enumerate() {
                    if position > 0 {
                        out.push(b',');
                    }
                    Json::write_string(key, out);
                    out.push(b':');
                    value.write(out);
                }
                out.push(b'}');
            }
        }
    }
}

impl fmt::Display for Value {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let mut text = Vec::new();
        self.write(&mut text);
        out.write_str(&String::from_utf8_lossy(&text))
    }
}

impl Ord for Value {
    fn cmp(&self, other: &Self) -> Ordering {
        match (self, other) {
            (Self::Bool(left), Self::Bool(right)) => left.cmp(right),
            (Self::Number(left), Self::Number(right)) => left.cmp(right),
            (Self::String(left), Self::String(right)) => left.cmp(right),
            (Self::Array(left), Self::Array(right)) => left.members().cmp(right.members()),
            (Self::Object(left), Self::Object(right)) => {
                let (left_keys, left_values) = sorted_by_key(left.members());
                let (right_keys, right_values) = sorted_by_key(right.members());
                left_keys.cmp(&right_keys).then_with(|| left_values.cmp(&right_values))
            }
            // `JsonType` lists the types in jq's order.
            _ => self.json_type().cmp(&other.json_type()),
        }
    }
}

fn sorted_by_key(map: &Map) -> (Vec<&Rc<String>>, Vec<&Value>) {
    let mut entries: Vec<_> = map.iter().collect();
    entries.sort_by_key(|(key, _)| *key);
    entries.into_iter().unzip()
}

impl PartialOrd for Value {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Value {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other) == Ordering::Equal
    }
}

impl Eq for Value {}

impl From<bool> for Value {
    fn from(truth: bool) -> Self {
        Self::Bool(truth)
    }
}

impl From<isize> for Value {
    fn from(integer: isize) -> Self {
        Self::Number(Num::Int(integer))
    }
}

impl From<usize> for Value {
    fn from(integer: usize) -> Self {
        Self::Number(Num::from_integral(integer))
    }
}

impl From<f64> for Value {
    fn from(float: f64) -> Self {
        Self::from_computed(Num::Float(float))
    }
}

impl From<String> for Value {
    fn from(text: String) -> Self {
        Self::String(Rc::new(text))
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        text.to_owned().into()
    }
}

/// Represents a slice such as `.[1:3]` as jq does in a path: `{"start": 1, "end": 3}`.
impl From<val::Range<Value>> for Value {
    fn from(range: val::Range<Value>) -> Self {
        Self::object_of([("start", range.start.unwrap_or_default()), ("end", range.end.unwrap_or_default())])
    }
}

impl FromIterator<Self> for Value {
    fn from_iter<T: IntoIterator<Item = Self>>(items: T) -> Self {
        Self::array(items.into_iter().collect())
    }
}
