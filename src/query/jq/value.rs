//! The values that a filter works on.
//!
//! An array or object of the input is parsed only when the filter looks inside it, and is written back as its
//! original text unless the filter changed it. So an edit costs little, and changes only what it names.

use std::{cell::OnceCell, cmp::Ordering, fmt, ops::Range, rc::Rc};

use indexmap::IndexMap;
use jaq_core::{ValX, box_iter::BoxIter, path::Opt, val};
use jaq_json::Num;

use super::arithmetic;
use crate::model::{Json, JsonRef, JsonType, text};

pub(super) type Error = jaq_core::Error<Value>;
pub(super) type Result<T = Value> = std::result::Result<T, Error>;
pub(super) type Map = IndexMap<Rc<String>, Value, foldhash::fast::RandomState>;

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
    source: Option<(Rc<Json>, Range<usize>)>,
    members: OnceCell<T>,
}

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
            JsonType::Number => Self::Number(arithmetic::parse(node.text())),
            JsonType::String => node.as_str().unwrap_or_default().into_owned().into(),
            JsonType::Array => Self::Array(Container::unparsed(document, node)),
            JsonType::Object => Self::Object(Container::unparsed(document, node)),
        }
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

    pub(super) fn type_name(&self) -> &'static str {
        match self {
            Self::Null => "null",
            Self::Bool(_) => "boolean",
            Self::Number(_) => "number",
            Self::String(_) => "string",
            Self::Array(_) => "array",
            Self::Object(_) => "object",
        }
    }

    /// Its type and the start of its text, for an error message.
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

    /// Whether both are known to have the same JSON text. `1` and `1.0` are equal, but do not.
    pub(super) fn has_same_text(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Number(_), Self::Number(_)) => self == other && self.to_string() == other.to_string(),
            (Self::Array(_) | Self::Object(_), _) => {
                self.source_text().is_some() && self.source_text() == other.source_text()
            }
            _ => self == other,
        }
    }

    /// Appends its compact JSON text.
    pub(super) fn write(&self, out: &mut Vec<u8>) {
        if let Some(text) = self.source_text() {
            return out.extend_from_slice(text.as_bytes());
        }
        match self {
            Self::Null => out.extend_from_slice(b"null"),
            Self::Bool(true) => out.extend_from_slice(b"true"),
            Self::Bool(false) => out.extend_from_slice(b"false"),
            Self::Number(number) => arithmetic::write(number, out),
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

    /// Its type's place in jq's order of all values.
    fn rank(&self) -> u8 {
        match self {
            Self::Null => 0,
            Self::Bool(_) => 1,
            Self::Number(_) => 2,
            Self::String(_) => 3,
            Self::Array(_) => 4,
            Self::Object(_) => 5,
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
            _ => self.rank().cmp(&other.rank()),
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
        arithmetic::normalize_result(Num::Float(float))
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

/// A slice as a step of a path.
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

impl jaq_core::ValT for Value {
    fn from_num(literal: &str) -> Result {
        Ok(Self::Number(
            arithmetic::parse_literal(literal).ok_or_else(|| Self::from(literal).error("is not a number"))?,
        ))
    }

    fn from_map<I: IntoIterator<Item = (Self, Self)>>(entries: I) -> Result {
        let mut map = Map::default();
        for (key, value) in entries {
            let Self::String(key) = key else { return Err(key.error("cannot be an object's key")) };
            map.insert(key, value);
        }
        Ok(Self::object(map))
    }

    fn key_values(self) -> BoxIter<'static, Result<(Self, Self)>> {
        match self {
            Self::Array(array) => {
                Box::new(array.into_members().into_iter().enumerate().map(|(index, item)| Ok((index.into(), item))))
            }
            Self::Object(object) => {
                Box::new(object.into_members().into_iter().map(|(key, value)| Ok((Self::String(key), value))))
            }
            _ => Box::new(std::iter::once(Err(self.error("cannot be iterated over")))),
        }
    }

    fn values(self) -> Box<dyn Iterator<Item = Result>> {
        match self {
            // By position, so that `first(.[])` and `any` do not copy a long array.
            Self::Array(array) => Box::new((0..array.members().len()).map(move |at| Ok(array.members()[at].clone()))),
            _ => Box::new(self.key_values().map(|entry| Ok(entry?.1))),
        }
    }

    fn index(self, key: &Self) -> Result {
        self.get(key)
    }

    fn range(self, range: val::Range<&Self>) -> Result {
        self.get(&Self::from(range.start.cloned()..range.end.cloned()))
    }

    fn map_values<'a, I: Iterator<Item = ValX<'a, Self>>>(self, _: Opt, _: impl Fn(Self) -> I) -> ValX<'a, Self> {
        not_desugared()
    }

    fn map_index<'a, I: Iterator<Item = ValX<'a, Self>>>(
        self,
        _: &Self,
        _: Opt,
        _: impl Fn(Self) -> I,
    ) -> ValX<'a, Self> {
        not_desugared()
    }

    fn map_range<'a, I: Iterator<Item = ValX<'a, Self>>>(
        self,
        _: val::Range<&Self>,
        _: Opt,
        _: impl Fn(Self) -> I,
    ) -> ValX<'a, Self> {
        not_desugared()
    }

    fn as_bool(&self) -> bool {
        !matches!(self, Self::Null | Self::Bool(false))
    }

    fn into_string(self) -> Self {
        match self {
            Self::String(_) => self,
            _ => self.to_string().into(),
        }
    }
}

/// jaq calls the `map_` methods only for its own assignment operators, all of which `desugar` replaces.
fn not_desugared<'a>() -> ValX<'a, Value> {
    Err(Error::str("an assignment was not translated, which is a bug in shadowtap").into())
}

impl jaq_std::ValT for Value {
    fn into_seq<S: FromIterator<Self>>(self) -> std::result::Result<S, Self> {
        match self {
            Self::Array(array) => Ok(array.into_members().into_iter().collect()),
            _ => Err(self),
        }
    }

    fn is_int(&self) -> bool {
        matches!(self, Self::Number(Num::Int(_) | Num::BigInt(_)))
    }

    fn as_isize(&self) -> Option<isize> {
        if let Self::Number(number) = self { number.as_isize() } else { None }
    }

    fn as_f64(&self) -> Option<f64> {
        if let Self::Number(number) = self { Some(arithmetic::to_float(number)) } else { None }
    }

    fn is_utf8_str(&self) -> bool {
        matches!(self, Self::String(_))
    }

    fn as_bytes(&self) -> Option<&[u8]> {
        if let Self::String(text) = self { Some(text.as_bytes()) } else { None }
    }

    fn as_sub_str(&self, part: &[u8]) -> Self {
        String::from_utf8_lossy(part).into_owned().into()
    }

    fn from_utf8_bytes(bytes: impl AsRef<[u8]> + Send + 'static) -> Self {
        String::from_utf8_lossy(bytes.as_ref()).into_owned().into()
    }
}
