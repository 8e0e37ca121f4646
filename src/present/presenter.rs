//! The trait by which a game describes its messages, and what is shown where it has nothing to add.

use std::borrow::Cow;

use super::battle::{Battle, CardNames};
use crate::{
    decode::{DecodeError, Games},
    model::{Body, Json, JsonRef, Kind, Record},
};

/// Describes one game's decoded messages for people. Every method is optional.
pub trait Presenter: Send + Sync {
    /// Returns one line about a message, for a list of records, or `None` to show its body as it is.
    fn summary(&self, _record: &Record) -> Option<String> {
        None
    }

    /// Returns what a value in the body means, if the game knows. `path` is the keys that lead to the value, without
    /// array positions.
    fn explain(&self, _record: &Record, _path: &[&str], _value: JsonRef) -> Option<String> {
        None
    }

    /// Decodes a field that is too large to decode with its message, when the user opens it. Returns `None` for any
    /// other field.
    fn unpack(&self, _path: &[&str], _value: JsonRef) -> Option<Result<Json, DecodeError>> {
        None
    }

    /// Returns the plain value of a header that the game obfuscates, or `None` for any other header.
    fn reveal_header(&self, _name: &str, _value: &str) -> Option<String> {
        None
    }

    /// Describes the records of one battle id: as one battle, or as several if the id was used again.
    fn battles(&self, _records: &[Record], _names: &CardNames) -> Vec<Battle> {
        Vec::new()
    }
}

/// Returns one line about a record. It may be as long as the body, and is not yet safe to print on a terminal.
pub fn summary<'a>(games: &Games, record: &'a Record) -> Cow<'a, str> {
    if let Some(presenter) = games.extension_for::<dyn Presenter>(record)
        && let Some(summary) = presenter.summary(record)
    {
        return summary.into();
    }
    match &record.body {
        Body::Json(json) => json.as_str().into(),
        Body::Bytes => record.header("content-type").unwrap_or("bytes").into(),
        Body::None => record.all_notes().next().unwrap_or_default().into(),
    }
}

/// Returns the plain value of a header that one of the games obfuscates, or `None` for any other header.
pub fn reveal_header(games: &Games, name: &str, value: &str) -> Option<String> {
    games.extensions::<dyn Presenter>().find_map(|presenter| presenter.reveal_header(name, value))
}

/// Returns whether `record` is of the kind that [`battles`] describes: a game's event, other than a heartbeat.
pub fn is_battle_message(games: &Games, record: &Record) -> bool {
    record.kind == Kind::Event && !record.heartbeat && games.of(record).is_some()
}

/// Returns the battles that the games find in the records of one battle id.
pub fn battles(games: &Games, records: &[Record], names: &CardNames) -> Vec<Battle> {
    games.extensions::<dyn Presenter>().flat_map(|presenter| presenter.battles(records, names)).collect()
}
