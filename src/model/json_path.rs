//! Paths to values within a JSON body.
//!
//! Users spell a path in four ways. Each has its own parser, and all parse to [`BodyPath`].
//!
//! | Where | Example | Used to |
//! |---|---|---|
//! | A query | `.data.list[0]..cardId` | walk a body |
//! | A profile | `data.items.*.id` | walk a body, or match the end of a value's location |
//! | A list of secrets | `*friend*.name` | match the end of a value's location |
//! | `--ignore` | `/data/*/rank` | match the start of a finding's location |

use std::fmt;

use super::{Glob, JsonRef, JsonType};

/// A path to any number of values within a JSON body.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct BodyPath(Vec<PathSegment>);

/// One level of a [`BodyPath`].
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct PathSegment {
    /// The key, number or pattern as the user wrote it.
    text: String,
    kind: SegmentKind,
}

/// What a segment selects. [`PathSegment`]'s constructors describe each kind.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum SegmentKind {
    Key,
    KeyAtAnyDepth,
    Index(usize),
    KeyOrIndex(usize),
    Any,
    KeyPattern(Glob),
}

/// Lower-cases a key and removes `_`, `-` and brackets, so that `userPin`, `user_pin` and `user[pin]` are equal.
pub fn fold_key(key: &str) -> String {
    let mut folded = key.to_ascii_lowercase();
    folded.retain(|character| !matches!(character, '_' | '-' | '[' | ']'));
    folded
}

impl PathSegment {
    fn new(text: &str, kind: SegmentKind) -> Self {
        Self { text: text.into(), kind }
    }

    /// Selects the value of exactly this key. In an array, it selects that value of each item.
    pub fn key(key: &str) -> Self {
        Self::new(key, SegmentKind::Key)
    }

    /// Selects the values of exactly this key, however deep they are.
    pub fn key_at_any_depth(key: &str) -> Self {
        Self::new(key, SegmentKind::KeyAtAnyDepth)
    }

    /// Selects the array item whose position `digits` spells. Returns `None` if it is not a number.
    pub fn index(digits: &str) -> Option<Self> {
        let index = digits.parse().ok()?;
        Some(Self::new(digits, SegmentKind::Index(index)))
    }

    /// Selects the value of this key. If the key is a number, it also selects the array item at that position.
    pub fn key_or_index(key: &str) -> Self {
        Self::new(key, key.parse().map_or(SegmentKind::Key, SegmentKind::KeyOrIndex))
    }

    /// Selects every value of an object, or every item of an array.
    pub fn any() -> Self {
        Self::new("*", SegmentKind::Any)
    }

    /// Selects the values of the keys that match a [`Glob`], once both have been through [`fold_key`].
    pub fn key_pattern(pattern: &str) -> Self {
        Self::new(pattern, SegmentKind::KeyPattern(Glob::new(&fold_key(pattern))))
    }

    /// The key, number or pattern as the user wrote it.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// The one object key that the segment selects. Returns `None` for an index or a wildcard.
    pub fn exact_key(&self) -> Option<&str> {
        match self.kind {
            SegmentKind::Key | SegmentKind::KeyAtAnyDepth | SegmentKind::KeyOrIndex(_) => Some(&self.text),
            SegmentKind::Index(_) | SegmentKind::Any | SegmentKind::KeyPattern(_) => None,
        }
    }

    /// Whether the segment matches one key of a location. A location has `*` for an array item of any position.
    #[inline]
    pub fn matches(&self, key: &str) -> bool {
        match &self.kind {
            SegmentKind::Key | SegmentKind::KeyAtAnyDepth | SegmentKind::KeyOrIndex(_) => key == self.text,
            SegmentKind::Index(_) => key == self.text || key == "*",
            SegmentKind::Any => true,
            SegmentKind::KeyPattern(glob) => glob.matches(&fold_key(key)),
        }
    }
}

impl FromIterator<PathSegment> for BodyPath {
    fn from_iter<I: IntoIterator<Item = PathSegment>>(segments: I) -> Self {
        Self(segments.into_iter().collect())
    }
}

/// Prints the segments with dots between them, as a profile spells them.
impl fmt::Display for BodyPath {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.keys().join("."))
    }
}

impl BodyPath {
    /// The path's segments, outermost first.
    pub fn segments(&self) -> &[PathSegment] {
        &self.0
    }

    /// The text of each segment, outermost first.
    pub fn keys(&self) -> Vec<&str> {
        self.0.iter().map(PathSegment::text).collect()
    }

    /// Calls `test` with each value at this path, in text order. Stops and returns `true` as soon as `test` does.
    pub fn any_value<'a>(&self, body: JsonRef<'a>, test: &mut dyn FnMut(JsonRef<'a>) -> bool) -> bool {
        walk(&self.0, body, test)
    }

    /// Every value at this path, in text order.
    pub fn find_all<'a>(&self, body: JsonRef<'a>) -> Vec<JsonRef<'a>> {
        let mut values = Vec::new();
        self.any_value(body, &mut |value| {
            values.push(value);
            false
        });
        values
    }

    /// The first value at this path, if the body has one.
    pub fn find_first<'a>(&self, body: JsonRef<'a>) -> Option<JsonRef<'a>> {
        let mut first = None;
        self.any_value(body, &mut |value| {
            first = Some(value);
            true
        });
        first
    }

    /// Whether the path matches the first keys of a location, which are given outermost first.
    pub fn matches_start<'k>(&self, keys: impl Iterator<Item = &'k str>) -> bool {
        all_match(self.0.iter(), keys)
    }

    /// Whether the path matches the last keys of a location, which are given innermost first.
    #[inline]
    pub fn matches_end<'k>(&self, keys_innermost_first: impl Iterator<Item = &'k str>) -> bool {
        all_match(self.0.iter().rev(), keys_innermost_first)
    }

    /// How many segments name one key. Of several paths that match a location, the highest count is the closest fit.
    pub fn specificity(&self) -> usize {
        self.0.iter().filter_map(PathSegment::exact_key).count()
    }
}

/// Whether there is a key for each segment, and each segment matches its key.
#[inline]
fn all_match<'s, 'k>(
    mut segments: impl Iterator<Item = &'s PathSegment>,
    mut keys: impl Iterator<Item = &'k str>,
) -> bool {
    segments.all(|segment| keys.next().is_some_and(|key| segment.matches(key)))
}

fn walk<'a>(segments: &[PathSegment], value: JsonRef<'a>, test: &mut dyn FnMut(JsonRef<'a>) -> bool) -> bool {
    let Some((segment, rest)) = segments.split_first() else {
        return test(value);
    };
    match (&segment.kind, value.json_type()) {
        (SegmentKind::KeyAtAnyDepth, _) => value.descendants(&segment.text).any(|child| walk(rest, child, test)),
        (SegmentKind::Index(index), _) | (SegmentKind::KeyOrIndex(index), JsonType::Array) => {
            value.items().nth(*index).is_some_and(|item| walk(rest, item, test))
        }
        (SegmentKind::Any, JsonType::Array) => value.items().any(|item| walk(rest, item, test)),
        // A key looks through an array, and applies to each of its items.
        (_, JsonType::Array) => value.items().any(|item| walk(segments, item, test)),
        (SegmentKind::Key | SegmentKind::KeyOrIndex(_), _) => {
            value.get(&segment.text).is_some_and(|child| walk(rest, child, test))
        }
        (SegmentKind::Any | SegmentKind::KeyPattern(_), _) => {
            value.entries().any(|(key, child)| segment.matches(&key) && walk(rest, child, test))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Json;

    #[test]
    fn each_kind_of_segment_selects_its_values() {
        let json = Json::parse(r#"{"a":[{"b":1},{"b":2,"0":3}],"c":{"User_Id":{"b":4}}}"#).unwrap();
        let find = |segments: &[PathSegment]| -> String {
            let path: BodyPath = segments.iter().cloned().collect();
            path.find_all(json.node()).iter().map(|value| value.text()).collect()
        };
        let key = PathSegment::key;
        let index = |digits| PathSegment::index(digits).unwrap();

        assert_eq!(find(&[key("a"), key("b")]), "12");
        assert_eq!(find(&[key("a"), key("0")]), "3");
        assert_eq!(find(&[key("a"), index("1"), index("0")]), "");
        assert_eq!(find(&[key("a"), PathSegment::key_or_index("1"), PathSegment::key_or_index("0")]), "3");
        assert_eq!(find(&[PathSegment::key_at_any_depth("b")]), "124");
        assert_eq!(find(&[PathSegment::any(), PathSegment::any(), key("b")]), "124");
        assert_eq!(find(&[key("c"), PathSegment::key_pattern("*r-id"), key("b")]), "4");
    }

    #[test]
    fn a_path_matches_either_end_of_a_location() {
        let path = BodyPath::from_iter([PathSegment::key("list"), PathSegment::index("0").unwrap()]);

        assert!(path.matches_start(["list", "*", "id"].into_iter()));
        assert!(!path.matches_start(["list"].into_iter()));
        assert!(!path.matches_start(["data", "list", "0"].into_iter()));
        assert!(path.matches_end(["data", "list", "0"].into_iter().rev()));
        assert!(!path.matches_end(["list", "1"].into_iter().rev()));
    }
}
