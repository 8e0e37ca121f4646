//! How a profile points at values, and at paths and names.

use serde::{Deserialize, Deserializer};

use crate::model::{JsonRef, JsonType};

/// Keys joined by dots. `*` is any key, a number is also a position, and other arrays are looked through.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct FieldPath(Vec<String>);

impl<'de> Deserialize<'de> for FieldPath {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        super::file::deserialize_from_str(from)
    }
}

impl std::str::FromStr for FieldPath {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let keys: Vec<String> = text.strip_prefix('.').unwrap_or(text).split('.').map(Into::into).collect();
        if keys.iter().any(String::is_empty) || text.starts_with('/') {
            return Err(format!("{text:?} is not a field such as data.user.id"));
        }
        Ok(Self(keys))
    }
}

impl std::fmt::Display for FieldPath {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.write_str(&self.0.join("."))
    }
}

impl FieldPath {
    /// In text order.
    pub(super) fn find<'a>(&self, body: JsonRef<'a>) -> Vec<JsonRef<'a>> {
        let mut found = Vec::new();
        descend(&self.0, body, &mut found);
        found
    }

    pub(super) fn first<'a>(&self, body: JsonRef<'a>) -> Option<JsonRef<'a>> {
        self.find(body).into_iter().next()
    }

    pub(super) fn keys(&self) -> Vec<&str> {
        self.0.iter().map(String::as_str).collect()
    }

    /// How many of its keys are not `*`, if it names the end of `keys`.
    pub(super) fn fit(&self, keys: &[&str]) -> Option<usize> {
        let end = &keys[keys.len().checked_sub(self.0.len())?..];
        let fits = self.0.iter().zip(end).all(|(wanted, key)| wanted == "*" || wanted == key);
        fits.then(|| self.0.iter().filter(|&key| key != "*").count())
    }
}

fn descend<'a>(keys: &[String], node: JsonRef<'a>, found: &mut Vec<JsonRef<'a>>) {
    let Some((key, rest)) = keys.split_first() else { return found.push(node) };
    match (node.json_type(), key.parse::<usize>()) {
        (JsonType::Array, Ok(position)) => {
            node.items().nth(position).into_iter().for_each(|item| descend(rest, item, found))
        }
        (JsonType::Array, _) => {
            node.items().for_each(|item| descend(if key == "*" { rest } else { keys }, item, found))
        }
        _ if key == "*" => node.entries().for_each(|(_, value)| descend(rest, value, found)),
        _ => node.get(key).into_iter().for_each(|value| descend(rest, value, found)),
    }
}

/// A whole text, with `*` for anything. A number or a boolean stands for its spelling.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "toml::Value")]
pub(super) struct Wildcard(String);

impl TryFrom<toml::Value> for Wildcard {
    type Error = &'static str;

    fn try_from(value: toml::Value) -> Result<Self, Self::Error> {
        match value {
            toml::Value::String(text) => Ok(Self(text)),
            toml::Value::Integer(_) | toml::Value::Boolean(_) => Ok(Self(value.to_string())),
            _ => Err("a text, a whole number, true or false belongs here"),
        }
    }
}

/// A key as the patterns of secrets compare it.
pub(super) fn fold(key: &str) -> String {
    key.replace(['_', '-'], "").to_ascii_lowercase()
}

impl Wildcard {
    /// The key that a pattern of `[secrets]` ends in, folded.
    pub(super) fn of_secret(pattern: &str) -> Self {
        let path = pattern.split('+').next().unwrap_or_default();
        Self(fold(path.rsplit(['.', ':']).next().unwrap_or_default()))
    }

    pub(super) fn as_str(&self) -> &str {
        &self.0
    }

    pub(super) fn matches(&self, text: &str) -> bool {
        let Some((first, rest)) = self.0.split_once('*') else { return self.0 == text };
        let (middle, last) = rest.rsplit_once('*').unwrap_or(("", rest));
        let between = text.strip_prefix(first).and_then(|text| text.strip_suffix(last));
        between.and_then(|text| middle.split('*').try_fold(text, |text, part| Some(text.split_once(part)?.1))).is_some()
    }

    pub(super) fn any(patterns: &[Self], text: &str) -> bool {
        patterns.iter().any(|pattern| pattern.matches(text))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Json;

    #[test]
    fn paths_look_through_arrays_and_count_into_them() {
        let json = Json::parse(r#"{"a":[{"b":1},{"b":2,"0":3}],"c":{"x":{"b":4}}}"#).unwrap();
        let find = |path: &str| {
            path.parse::<FieldPath>().unwrap().find(json.node()).iter().map(|node| node.text()).collect::<String>()
        };
        assert_eq!([find("a.b"), find(".a.1.0"), find("c.*.b"), find("a.*.b"), find("b")], ["12", "3", "4", "12", ""]);
    }

    #[test]
    fn a_wildcard_covers_the_whole_text() {
        let matches = |pattern: &str, text| Wildcard(pattern.into()).matches(text);
        assert!(matches("/api/*", "/api/") && matches("a*b*c", "a-b-c") && matches("*", ""));
        assert!(!matches("/api", "/api/x") && !matches("ab*ba", "aba") && !matches("a*b*c", "a-c"));
    }
}
