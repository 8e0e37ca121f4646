//! The fields of a record that a query can name, as in `host:…` or `is:failed`, and the keys that `--count-by` groups by.

use std::{borrow::Cow, str::FromStr};

use super::body_path_syntax::parse_path;
use crate::{
    model::{BodyPath, JsonRef, JsonType, Record, text},
    store::IndexTag,
};

/// What stands before the colon in a term such as `name:deck/info`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum QueryField {
    Name,
    Kind,
    Dir,
    Protocol,
    Event,
    Host,
    Method,
    Url,
    Header,
    Battle,
    Player,
    Conn,
    Session,
    Note,
    Comment,
    Status,
    Size,
    Took,
    Id,
    After,
    Before,
    Is,
}

impl QueryField {
    pub const NAMES: [(&str, Self); 23] = [
        ("name", Self::Name),
        ("uri", Self::Name),
        ("kind", Self::Kind),
        ("dir", Self::Dir),
        ("protocol", Self::Protocol),
        ("event", Self::Event),
        ("host", Self::Host),
        ("method", Self::Method),
        ("url", Self::Url),
        ("header", Self::Header),
        ("battle", Self::Battle),
        ("player", Self::Player),
        ("conn", Self::Conn),
        ("session", Self::Session),
        ("note", Self::Note),
        ("comment", Self::Comment),
        ("status", Self::Status),
        ("size", Self::Size),
        ("took", Self::Took),
        ("id", Self::Id),
        ("after", Self::After),
        ("before", Self::Before),
        ("is", Self::Is),
    ];

    /// Whether `test` holds for any value that `record` has in this field. Most fields have one value or none.
    pub(super) fn any_value(self, record: &Record, test: &mut dyn FnMut(&str) -> bool) -> bool {
        let value: Option<Cow<str>> = match self {
            Self::Name => Some(record.name.as_str().into()),
            Self::Kind => Some(record.kind.as_str().into()),
            Self::Dir => Some(record.dir.as_str().into()),
            Self::Protocol => Some(record.protocol.as_str().into()),
            Self::Event => record.event.as_deref().map(Into::into),
            Self::Host => Some(record.host.as_str().into()),
            Self::Method => record.http.as_ref().map(|http| http.method.as_str().into()),
            Self::Url => record.http.as_ref().map(|http| http.url.as_str().into()),
            Self::Battle => record.battle.as_deref().map(Into::into),
            Self::Player => record.player.as_deref().map(Into::into),
            Self::Session => record.session.as_deref().map(Into::into),
            Self::Comment => record.comment.as_deref().map(Into::into),
            Self::Conn | Self::Status | Self::Size | Self::Id => {
                self.number(record).map(|number| number.to_string().into())
            }
            Self::Took => record.took.map(|took| text::format_duration(took).into()),
            Self::After | Self::Before => None,
            Self::Note => return record.all_notes().any(|note| test(&note)),
            Self::Is => return RecordState::NAMES.iter().any(|(name, state)| state.applies_to(record) && test(name)),
            Self::Header => {
                let Some(http) = &record.http else { return false };
                return http.headers().any(|(name, value)| test(&format!("{name}: {value}")));
            }
        };
        value.is_some_and(|value| test(&value))
    }

    /// The record's value in a numeric field, or `None` if it has none. Times and durations are in nanoseconds.
    pub(super) fn number(self, record: &Record) -> Option<i128> {
        match self {
            Self::Conn => Some(record.conn.into()),
            Self::Status => record.status().map(Into::into),
            Self::Size => Some(record.size.into()),
            Self::Id => Some(record.id.into()),
            Self::Took => record.took.map(|took| took.as_nanos() as i128),
            Self::After | Self::Before => Some(record.time.nanos().into()),
            _ => None,
        }
    }

    /// The tag under which the store's index lists this field's values, or `None` if it does not list them.
    pub(super) fn index_tag(self) -> Option<IndexTag> {
        Some(match self {
            Self::Name => IndexTag::Name,
            Self::Kind => IndexTag::Kind,
            Self::Protocol => IndexTag::Protocol,
            Self::Event => IndexTag::Event,
            Self::Host => IndexTag::Host,
            Self::Battle => IndexTag::Battle,
            Self::Player => IndexTag::Player,
            Self::Conn => IndexTag::Conn,
            _ => return None,
        })
    }
}

impl FromStr for QueryField {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        text::parse_choice("field", name, &Self::NAMES)
    }
}

/// What follows `is:` in a query.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum RecordState {
    Failed,
    Undecoded,
    Heartbeat,
    Marked,
    Edited,
}

impl RecordState {
    pub const NAMES: [(&str, Self); 5] = [
        ("failed", Self::Failed),
        ("undecoded", Self::Undecoded),
        ("heartbeat", Self::Heartbeat),
        ("marked", Self::Marked),
        ("edited", Self::Edited),
    ];

    pub(super) fn applies_to(self, record: &Record) -> bool {
        match self {
            Self::Failed => record.failure.is_some(),
            Self::Undecoded => record.undecoded.is_some(),
            Self::Heartbeat => record.heartbeat,
            Self::Marked => record.marked,
            Self::Edited => record.delivered.is_some(),
        }
    }
}

/// What `--count-by` counts: a field, or a path in the body.
#[derive(Clone, Debug)]
pub enum GroupKey {
    Field(QueryField),
    Path(BodyPath),
}

impl GroupKey {
    /// The distinct values that `record` has for this key, sorted.
    pub fn values(&self, record: &Record) -> Vec<String> {
        let mut values = Vec::new();
        // A test that never holds is given every value.
        match self {
            Self::Field(field) => field.any_value(record, &mut |value| {
                values.push(value.into());
                false
            }),
            Self::Path(path) => path.any_value(record.node(), &mut |value| {
                add_flattened(value, &mut values);
                false
            }),
        };
        values.sort_unstable();
        values.dedup();
        values
    }
}

/// Adds a value's text, or for an array that of each item.
fn add_flattened(value: JsonRef, values: &mut Vec<String>) {
    if value.json_type() == JsonType::Array {
        for item in value.items() {
            add_flattened(item, values);
        }
    } else {
        values.push(value.scalar_text().unwrap_or(value.text().into()).into());
    }
}

impl FromStr for GroupKey {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if !text.starts_with('.') {
            return text.parse().map(Self::Field);
        }
        match parse_path(text)? {
            (path, "") => Ok(Self::Path(path)),
            (_, rest) => Err(format!("{rest:?} is no part of a path")),
        }
    }
}
