//! A field of a body: `.data.room_id`, `..cardId`, `.list[0]`, `."odd key"`, and a test of its value.

use memchr::memmem::Finder;

use super::{
    number::{Decimal, Operator},
    pattern::json_spelling,
};
use crate::{
    model::{Json, JsonRef, JsonType},
    store::{IndexQuery, IndexTag},
};

#[derive(Clone, Debug)]
pub struct Path(Vec<Step>);

#[derive(Clone, Debug)]
enum Step {
    Key(String),
    AnyDepth(String),
    Index(usize),
}

/// A key or value as a query must spell it.
pub fn quote(text: &str) -> String {
    let is_bare =
        !text.is_empty() && text.chars().all(|character| character.is_alphanumeric() || "_-$".contains(character));
    if is_bare { text.to_owned() } else { Json::from_serialize(text).to_string() }
}

/// A quoted text at the start of `text`, and what follows it. A backslash is itself unless JSON gives it a meaning.
pub(super) fn unquote(text: &str) -> Option<Result<(String, &str), String>> {
    let mark = text.chars().next().filter(|mark| "\"'".contains(*mark))?;
    let mut escaped = false;
    let closes = |&(_, character): &(usize, char)| {
        let closes = character == mark && !escaped;
        escaped = character == '\\' && !escaped && mark == '"';
        closes
    };
    let Some((end, _)) = text.char_indices().skip(1).find(closes) else {
        return Some(Err("this quote is never closed".into()));
    };
    let inner = serde_json::from_str(&text[..=end]).unwrap_or_else(|_| text[1..end].replace("\\\"", "\""));
    Some(Ok((inner, &text[end + 1..])))
}

impl Path {
    /// The path that `text` starts with, and the rest.
    pub(super) fn split(mut text: &str) -> Result<(Self, &str), String> {
        let mut steps = Vec::new();
        loop {
            if let Some(rest) = text.strip_prefix(".[").or_else(|| text.strip_prefix('[')) {
                let (index, rest) = rest.split_once(']').ok_or("this [ is never closed")?;
                if !matches!(index, "" | "*") {
                    steps.push(Step::Index(
                        index.parse().map_err(|_| format!("{index:?} is not a position in an array"))?,
                    ));
                }
                text = rest;
            } else if let Some(rest) = text.strip_prefix('.') {
                let (step, rest): (fn(String) -> Step, _) =
                    rest.strip_prefix('.').map_or((Step::Key, rest), |rest| (Step::AnyDepth, rest));
                let key;
                (key, text) = unquote(rest).unwrap_or_else(|| {
                    let end = rest.find(|character: char| character.is_whitespace() || ".[=!<>()".contains(character));
                    match rest.split_at(end.unwrap_or(rest.len())) {
                        ("", _) => Err("a key must follow the dot, as in .data.room_id".into()),
                        (key, _) if key.contains(':') => {
                            Err("a field is compared with =, as in .data.room_id=12345".into())
                        }
                        (key, rest) => Ok((key.into(), rest)),
                    }
                })?;
                steps.push(step(key));
            } else {
                return Ok((Self(steps), text));
            }
        }
    }

    /// Whether `test` holds for any value at this path.
    pub(super) fn any<'a>(&self, body: JsonRef<'a>, test: &mut dyn FnMut(JsonRef<'a>) -> bool) -> bool {
        walk(&self.0, body, test)
    }

    /// The last key, as it stands in a body's text.
    fn last_key(&self) -> Option<String> {
        self.0.iter().rev().find_map(|step| match step {
            Step::Key(key) | Step::AnyDepth(key) => Some(format!("\"{}\":", json_spelling(key))),
            Step::Index(_) => None,
        })
    }
}

fn walk<'a>(steps: &[Step], node: JsonRef<'a>, test: &mut dyn FnMut(JsonRef<'a>) -> bool) -> bool {
    match steps {
        [] => test(node),
        [Step::Index(index), rest @ ..] => node.items().nth(*index).is_some_and(|item| walk(rest, item, test)),
        [Step::Key(_), ..] if node.json_type() == JsonType::Array => node.items().any(|item| walk(steps, item, test)),
        [Step::Key(key), rest @ ..] => node.get(key).is_some_and(|value| walk(rest, value, test)),
        [Step::AnyDepth(key), rest @ ..] => node.descendants(key).any(|value| walk(rest, value, test)),
    }
}

#[derive(Clone, Debug)]
pub(super) struct Test {
    comparison: Operator,
    text: String,
    number: Option<Decimal>,
    /// Every value that equals it starts with one of these, so that the index can look for them.
    starts: Vec<String>,
}

impl Test {
    pub(super) fn new(comparison: Operator, text: String) -> Result<Self, String> {
        let number = Decimal::parse(&text);
        let start = match &number {
            Some(_) if text.contains(['e', 'E']) => String::new(),
            Some(_) if text.contains('.') => text.trim_end_matches('0').trim_end_matches('.').into(),
            Some(_) => text.clone(),
            None if matches!(comparison, Operator::Equal | Operator::Unequal) => json_spelling(&text),
            None => return Err(format!("{text:?} is not a number")),
        };
        let mut starts = number.as_ref().map(Decimal::scientific_prefixes).unwrap_or_default();
        starts.retain(|other| !other.starts_with(&start));
        starts.insert(0, start);
        Ok(Self { comparison, text, number, starts })
    }

    /// Looks through arrays.
    pub(super) fn holds(&self, value: JsonRef) -> bool {
        if value.json_type() == JsonType::Array && value.text() != "[]" {
            return value.items().any(|item| self.holds(item));
        }
        let found = value.scalar_text().unwrap_or(value.text().into());
        let order = || Some(Decimal::parse(&found)?.compare(self.number.as_ref()?));
        let starts_right = || self.starts.iter().any(|start| found.starts_with(start));
        let is_equal = || found == self.text || (starts_right() && order().is_some_and(|order| order.is_eq()));
        match self.comparison {
            Operator::Equal => is_equal(),
            Operator::Unequal => !is_equal(),
            comparison => order().is_some_and(|order| comparison.accepts(order)),
        }
    }

    /// Whether it asks for one value, which a text must then hold.
    fn is_traceable(&self) -> bool {
        // An object is compared by its text, which is not spelled as a string's is.
        self.comparison == Operator::Equal && !self.text.starts_with('{')
    }
}

/// What a text must hold for a path, and a value that it is to equal, to be in it.
#[derive(Clone, Debug)]
pub(super) struct Traces {
    /// With its quotes and colon.
    pub(super) key: Option<String>,
    pub(super) need: IndexQuery,
    key_finder: Finder<'static>,
    value_finders: Vec<Finder<'static>>,
}

impl Traces {
    pub(super) fn of(path: &Path, test: Option<&Test>) -> Self {
        let (key, anything) = (path.last_key(), [String::new()]);
        let starts = test.filter(|test| test.is_traceable()).map_or(&anything[..], |test| &test.starts);
        Self {
            need: IndexQuery::Any(starts.iter().map(|start| value_at(key.as_deref(), start)).collect()),
            key_finder: Finder::new(key.as_deref().unwrap_or_default()).into_owned(),
            value_finders: starts.iter().map(|start| Finder::new(start).into_owned()).collect(),
            key,
        }
    }

    pub(super) fn are_in(&self, text: &[u8]) -> bool {
        self.value_finders.iter().any(|finder| finder.find(text).is_some()) && self.key_finder.find(text).is_some()
    }
}

/// What a block has if a value that starts so is at that key: right after it, or in an array.
fn value_at(key: Option<&str>, start: &str) -> IndexQuery {
    let text = |parts: &[&str]| IndexQuery::Text(parts.concat().into());
    let Some(key) = key.filter(|_| !start.is_empty()) else { return text(&[key.unwrap_or(start)]) };
    let array = IndexQuery::Tag(IndexTag::ArrayKey, key.rsplit('"').nth(1).unwrap_or_default().into());
    let element = IndexQuery::Any(["[", ",", "\""].map(|before| text(&[before, start])).into());
    let places = vec![text(&[key, start]), text(&[key, "\"", start]), IndexQuery::All(vec![array, element])];
    IndexQuery::All(vec![text(&[start]), IndexQuery::Any(places)])
}
