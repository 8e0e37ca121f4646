//! Turns captured keys and message names into C# identifiers and literals.

use std::{fmt, str::FromStr};

use foldhash::{HashMap, HashSet};

/// The longest identifier that is made of captured text, in characters.
const MAX_NAME_LENGTH: usize = 80;

/// The names that the generated file uses itself, in a type or in an attribute.
const USED_NAMES: &str = "Binary Dictionary IgnoreMember IgnoreMemberAttribute JsonExtensionData JsonExtensionDataAttribute JsonIgnore JsonIgnoreAttribute \
    JsonIgnoreCondition JsonPropertyName JsonPropertyNameAttribute KeyAttribute List MessagePackFormatter \
    MessagePackFormatterAttribute MessagePackObject MessagePackObjectAttribute Messages Optional OrEmptyArray \
    RecordFormatter Serialization";

/// More names that a type must not have: they would hide a namespace, an attribute, or a type that most programs use.
const COMMON_TYPE_NAMES: &str = "Action Array Attribute Buffer Console Convert Directory Environment Exception File \
    Index Key Math MessagePack Object Path Queue Random Range Stack Stream String System Task Thread Timer Type Uri Version";

/// The members that every record has.
const RECORD_MEMBERS: &str = "Clone Deconstruct EqualityContract Equals Finalize GetHashCode GetType MemberwiseClone PrintMembers ReferenceEquals ToString";

/// The namespace of the generated types.
#[derive(Clone)]
pub struct CSharpNamespace(String);

impl FromStr for CSharpNamespace {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        // No keyword starts with a capital.
        let is_name = |name: &str| {
            name.starts_with(|first: char| first.is_ascii_uppercase())
                && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
        };
        if !text.split('.').all(is_name) {
            return Err("give names that start with a capital, with dots between them, such as MyServer.Protocol");
        }
        Ok(Self(text.into()))
    }
}

impl fmt::Display for CSharpNamespace {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.0)
    }
}

/// The names that are taken among the types of a file, or among the properties of a record.
pub(super) struct NameScope {
    taken: HashSet<String>,
    /// The last number that was put after each name.
    last_numbers: HashMap<String, u64>,
}

impl NameScope {
    pub(super) fn for_types() -> Self {
        Self::without(&[USED_NAMES, COMMON_TYPE_NAMES, RECORD_MEMBERS])
    }

    /// A property must not have its record's name.
    pub(super) fn for_properties(record_name: &str) -> Self {
        Self::without(&[RECORD_MEMBERS, "JsonIgnoreCondition", record_name])
    }

    fn without(lists: &[&str]) -> Self {
        let taken = lists.iter().flat_map(|list| list.split_whitespace()).map(String::from).collect();
        Self { taken, last_numbers: HashMap::default() }
    }

    /// Takes `wanted` if it is free, or else `fallback`, with a number after it if that is taken too.
    pub(super) fn take(&mut self, wanted: &str, fallback: &str) -> String {
        if self.taken.insert(wanted.into()) {
            return wanted.into();
        }
        let number = self.last_numbers.entry(fallback.into()).or_insert(1);
        let mut name = fallback.to_owned();
        while !self.taken.insert(name.clone()) {
            *number += 1;
            name = format!("{fallback}{number}");
        }
        name
    }
}

/// Joins words into an identifier: `user_info` becomes `UserInfo`. One that would be empty or start with a digit starts
/// with `prefix`. No keyword can come of it, since those are in lower case.
pub(super) fn identifier(words: &str, prefix: &str) -> String {
    let mut name = String::new();
    for word in words.split(|character| !is_letter_or_digit(character)) {
        let mut letters = word.chars();
        name.extend(letters.next().map(|first| first.to_ascii_uppercase()));
        name.extend(letters);
    }
    if name.chars().next().is_none_or(|first| first.is_ascii_digit()) {
        name.insert_str(0, prefix);
    }
    name.chars().take(MAX_NAME_LENGTH).collect()
}

/// Whether every C# compiler allows a character in an identifier: ASCII, and the letters of some common scripts.
fn is_letter_or_digit(character: char) -> bool {
    character.is_ascii_alphanumeric()
        || matches!(character, 'À'..='Ö' | 'Ø'..='ö' | 'ø'..='ž' | 'А'..='я' | 'ぁ'..='ゖ' | 'ァ'..='ヺ' | 'ー' | '一'..='龥' | '가'..='힣')
}

/// The name for an item of a list: `CardList` and `Cards` become `Card`.
pub(super) fn singular(name: &str) -> String {
    if let Some(stem) = name.strip_suffix("List").filter(|stem| !stem.is_empty()) {
        return stem.into();
    }
    if let Some(stem) = name.strip_suffix("ies").filter(|stem| !stem.is_empty()) {
        return format!("{stem}y");
    }
    match name.strip_suffix('s') {
        Some(stem) if !stem.is_empty() && !stem.ends_with(['s', 'u', 'i']) => stem.into(),
        _ => format!("{name}Item"),
    }
}

/// A string literal, in which all that could end a line or hide from a reader is escaped.
pub(super) fn literal(text: &str) -> String {
    let mut literal = String::from('"');
    for character in text.chars() {
        if matches!(character, '"' | '\\') {
            literal.extend(['\\', character]);
        } else if matches!(character, ' '..='~') || is_letter_or_digit(character) {
            literal.push(character);
        } else {
            for unit in character.encode_utf16(&mut [0; 2]) {
                literal += &format!("\\u{unit:04x}");
            }
        }
    }
    literal + "\""
}

/// Captured text as it may stand in a documentation comment, which is XML.
pub(super) fn comment_text(text: &str) -> String {
    let literal = literal(text);
    literal[1..literal.len() - 1].replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}
