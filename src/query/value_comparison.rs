//! The comparison in a term such as `.data.rank>=5`, and the text searches that rule out bodies without parsing them.

use memchr::memmem::Finder;

use super::{
    number_comparison::{Decimal, Operator},
    pattern::json_spelling,
};
use crate::{
    model::{BodyPath, JsonRef, JsonType, PathSegment},
    store::{IndexQuery, IndexTag},
};

/// An operator, and the text or number that it compares a body's value with.
#[derive(Clone, Debug)]
pub(super) struct ValueTest {
    operator: Operator,
    text: String,
    /// `text` as a number, if it is one.
    number: Option<Decimal>,
    /// Every value that equals `text` starts with one of these, so that the index can look for them.
    prefixes: Vec<String>,
}

impl ValueTest {
    /// Fails if the operator orders values and `text` is not a number.
    pub(super) fn new(operator: Operator, text: String) -> Result<Self, String> {
        let number = Decimal::parse(&text);
        let plain_prefix = match &number {
            Some(_) if text.contains(['e', 'E']) => String::new(),
            Some(_) if text.contains('.') => text.trim_end_matches('0').trim_end_matches('.').into(),
            Some(_) => text.clone(),
            None if matches!(operator, Operator::Equal | Operator::Unequal) => json_spelling(&text),
            None => return Err(format!("{text:?} is not a number")),
        };

        let mut prefixes = number.as_ref().map(Decimal::scientific_prefixes).unwrap_or_default();
        prefixes.retain(|prefix| !prefix.starts_with(&plain_prefix));
        prefixes.insert(0, plain_prefix);
        Ok(Self { operator, text, number, prefixes })
    }

    /// Whether `value` passes the test. An array passes if any of its items does.
    pub(super) fn holds(&self, value: JsonRef) -> bool {
        if value.json_type() == JsonType::Array && value.text() != "[]" {
            return value.items().any(|item| self.holds(item));
        }

        let found = value.scalar_text().unwrap_or(value.text().into());
        let order = || Some(Decimal::parse(&found)?.compare(self.number.as_ref()?));
        let has_prefix = || self.prefixes.iter().any(|prefix| found.starts_with(prefix));
        let is_equal = || found == self.text || (has_prefix() && order().is_some_and(|order| order.is_eq()));
        match self.operator {
            Operator::Equal => is_equal(),
            Operator::Unequal => !is_equal(),
            operator => order().is_some_and(|order| operator.accepts(order)),
        }
    }

    /// Whether a body passes only if its text contains one of `prefixes`.
    fn requires_prefix(&self) -> bool {
        // An object is compared by its text, which is not spelled as a string's is.
        self.operator == Operator::Equal && !self.text.starts_with('{')
    }
}

/// The text that a body must contain to have a value at a path, and for that value to pass a [`ValueTest`].
#[derive(Clone, Debug)]
pub(super) struct PathPrefilter {
    /// The path's last key as a body spells it, with its quotes and colon.
    pub(super) key: Option<String>,
    /// What the index must find in a block that holds such a body.
    pub(super) index_query: IndexQuery,
    key_finder: Finder<'static>,
    value_finders: Vec<Finder<'static>>,
}

impl PathPrefilter {
    pub(super) fn new(path: &BodyPath, test: Option<&ValueTest>) -> Self {
        let last_key = path.segments().iter().rev().find_map(PathSegment::exact_key);
        let key = last_key.map(|key| format!("\"{}\":", json_spelling(key)));
        let prefixes = match test {
            Some(test) if test.requires_prefix() => &test.prefixes[..],
            _ => &[String::new()],
        };
        Self {
            index_query: IndexQuery::Any(prefixes.iter().map(|prefix| index_query(key.as_deref(), prefix)).collect()),
            key_finder: Finder::new(key.as_deref().unwrap_or_default()).into_owned(),
            value_finders: prefixes.iter().map(|prefix| Finder::new(prefix).into_owned()).collect(),
            key,
        }
    }

    /// Returns `false` if no body within `text` can match.
    pub(super) fn may_match(&self, text: &[u8]) -> bool {
        self.value_finders.iter().any(|finder| finder.find(text).is_some()) && self.key_finder.find(text).is_some()
    }
}

/// What a block contains if `key` has a value that starts with `prefix`, either directly or within an array.
fn index_query(key: Option<&str>, prefix: &str) -> IndexQuery {
    let text = |parts: &[&str]| IndexQuery::Text(parts.concat().into());
    let Some(key) = key else { return text(&[prefix]) };
    if prefix.is_empty() {
        return text(&[key]);
    }

    let key_has_array = IndexQuery::Tag(IndexTag::ArrayKey, key.rsplit('"').nth(1).unwrap_or_default().into());
    let as_item = IndexQuery::Any(["[", ",", "\""].map(|before| text(&[before, prefix])).into());
    let places = vec![text(&[key, prefix]), text(&[key, "\"", prefix]), IndexQuery::All(vec![key_has_array, as_item])];
    IndexQuery::All(vec![text(&[prefix]), IndexQuery::Any(places)])
}
