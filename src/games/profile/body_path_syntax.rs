//! How a profile spells a path into a body, and a glob.

use std::str::FromStr;

use serde::{Deserialize, Deserializer, de::Error};

use super::toml_reader::deserialize_from_str;
use crate::model::{BodyPath, Glob, PathSegment};

/// A path spelled as keys with dots between them. `*` is any key, and a number is also a position in an array.
struct DottedPath(BodyPath);

impl FromStr for DottedPath {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let keys = text.strip_prefix('.').unwrap_or(text).split('.');
        if text.starts_with('/') || keys.clone().any(str::is_empty) {
            return Err(format!("{text:?} is not a field such as data.user.id"));
        }
        let segment = |key| if key == "*" { PathSegment::any() } else { PathSegment::key_or_index(key) };
        Ok(Self(keys.map(segment).collect()))
    }
}

/// Parses a path that is spelled as keys with dots between them.
pub(super) fn parse_path(text: &str) -> Result<BodyPath, String> {
    text.parse().map(|DottedPath(path)| path)
}

impl<'de> Deserialize<'de> for BodyPath {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let DottedPath(path) = deserialize_from_str(deserializer)?;
        Ok(path)
    }
}

/// A number or a boolean stands for its spelling.
impl<'de> Deserialize<'de> for Glob {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match toml::Value::deserialize(deserializer)? {
            toml::Value::String(text) => Ok(Self::new(&text)),
            value @ (toml::Value::Integer(_) | toml::Value::Boolean(_)) => Ok(Self::new(&value.to_string())),
            _ => Err(D::Error::custom("a text, a whole number, true or false belongs here")),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Json;

    #[test]
    fn paths_look_through_arrays_and_count_into_them() {
        let json = Json::parse(r#"{"a":[{"b":1},{"b":2,"0":3}],"c":{"x":{"b":4}}}"#).unwrap();
        let find = |text: &str| -> String {
            let DottedPath(path) = text.parse().unwrap();
            path.find_all(json.node()).iter().map(|value| value.text()).collect()
        };
        assert_eq!([find("a.b"), find(".a.1.0"), find("c.*.b"), find("a.*.b"), find("b")], ["12", "3", "4", "12", ""]);
    }
}
