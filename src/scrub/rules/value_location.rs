//! Where a value is within a document: its key, the keys above it, and the other members of its object.

use std::{borrow::Cow, cell::OnceCell};

use foldhash::HashMap;

use super::rpc_credentials::{is_login_method, is_method_key};
use crate::{
    model::{JsonRef, JsonScanner, JsonToken, JsonType},
    scrub::secret_class::SecretClass,
};

/// An array or object of more JSON tokens than this is taken for a message's payload, and not for one setting's value.
const MAX_SETTING_TOKENS: usize = 64;

/// A value's key, linked to the keys above it. The links live on the stack, so a walk allocates nothing for them.
#[derive(Clone, Copy)]
pub(crate) struct KeyChain<'a> {
    pub(crate) key: &'a str,
    pub(crate) parent: Option<&'a KeyChain<'a>>,
    /// All members of the object that has the key.
    pub(crate) siblings: Option<&'a Siblings<'a>>,
    /// If the value is a JSON array or object, a scanner that is just past its opening bracket.
    pub(crate) contents: Option<&'a JsonScanner<'a>>,
}

impl<'a> KeyChain<'a> {
    /// A key that has nothing above or beside it.
    pub(crate) fn root(key: &'a str) -> Self {
        Self { key, parent: None, siblings: None, contents: None }
    }

    /// The key of one of `siblings`.
    pub(crate) fn member(key: &'a str, parent: Option<&'a Self>, siblings: &'a Siblings<'a>) -> Self {
        Self { key, parent, siblings: Some(siblings), contents: None }
    }

    /// The keys above the value's own, innermost first.
    pub(super) fn ancestors(&self) -> impl Iterator<Item = &str> {
        std::iter::successors(self.parent, |path| path.parent).map(|path| path.key)
    }

    /// Whether the value is a JSON array or object that is too large to be one setting.
    pub(super) fn holds_payload(&self) -> bool {
        let Some(&contents) = self.contents else { return false };
        let mut depth = 1;
        for token in contents.take(MAX_SETTING_TOKENS) {
            match token {
                JsonToken::Open(_) => depth += 1,
                JsonToken::Close if depth == 1 => return false,
                JsonToken::Close => depth -= 1,
                JsonToken::Scalar(_) => {}
            }
        }
        true
    }
}

/// A name and its value, as a form, a multipart body or an XML element has them.
pub(crate) type NamedValue<'a> = (Cow<'a, str>, Cow<'a, str>);

/// The class of each column of a table, or `None` for a column that is not secret.
pub(crate) type ColumnClasses = Vec<Option<SecretClass>>;

/// The members of one object, form or element. They are read only if a rule asks about them, and each answer is cached.
pub(crate) struct Siblings<'a> {
    members: Members<'a>,
    /// The indexes of the `key+sibling` patterns whose sibling is among the members.
    pub(super) satisfied_patterns: OnceCell<Vec<usize>>,
    /// For each member such as `"name": "password"`, the class that it gives its pair's value, by its key's prefix.
    pub(super) pair_classes: OnceCell<HashMap<String, SecretClass>>,
    /// The columns of a table whose headings are one of the members, if any of them is secret.
    pub(crate) columns: OnceCell<Option<ColumnClasses>>,
    pub(crate) key_counts: OnceCell<KeyCounts>,
    holds_only_objects: OnceCell<bool>,
    is_login_call: OnceCell<bool>,
}

enum Members<'a> {
    /// A scanner that is just past an object's opening brace.
    Json(JsonScanner<'a>),
    Fields(&'a [NamedValue<'a>]),
}

/// How many of an object's keys contain a known secret, and how the others start.
#[derive(Clone, Copy, Default)]
pub(crate) struct KeyCounts {
    pub(crate) with_secret: usize,
    pub(crate) capitalised: usize,
    pub(crate) other: usize,
}

impl<'a> Siblings<'a> {
    /// `scanner` must be just past the object's opening brace.
    pub(crate) fn from_json(scanner: JsonScanner<'a>) -> Self {
        Self::new(Members::Json(scanner))
    }

    pub(crate) fn from_fields(fields: &'a [NamedValue<'a>]) -> Self {
        Self::new(Members::Fields(fields))
    }

    fn new(members: Members<'a>) -> Self {
        Self {
            members,
            satisfied_patterns: OnceCell::new(),
            pair_classes: OnceCell::new(),
            columns: OnceCell::new(),
            key_counts: OnceCell::new(),
            holds_only_objects: OnceCell::new(),
            is_login_call: OnceCell::new(),
        }
    }

    /// Calls `visit` with each key, and with its value if that is a string. JSON's escapes are still in the value.
    pub(crate) fn visit_members(&self, mut visit: impl FnMut(&str, Option<&str>)) {
        match self.members {
            Members::Json(scanner) => {
                for (key, value) in scanner.entries() {
                    let string = value.text().strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
                    visit(&key.as_str().unwrap_or_default(), string);
                }
            }
            Members::Fields(fields) => {
                for (name, value) in fields {
                    visit(name, Some(value));
                }
            }
        }
    }

    /// The keys and values of a JSON object. Returns `None` for the other formats.
    pub(crate) fn json_members(&self) -> Option<impl Iterator<Item = (JsonRef<'a>, JsonRef<'a>)>> {
        match self.members {
            Members::Json(scanner) => Some(scanner.entries()),
            Members::Fields(_) => None,
        }
    }

    /// Whether this is a JSON object whose values are all objects, as those of a map of players are.
    pub(crate) fn holds_only_objects(&self) -> bool {
        let Some(mut members) = self.json_members() else { return false };
        *self.holds_only_objects.get_or_init(|| members.all(|(_, value)| value.json_type() == JsonType::Object))
    }

    /// Whether one of the members is the name of a method that logs in.
    pub(super) fn is_login_call(&self) -> bool {
        *self.is_login_call.get_or_init(|| {
            let mut is_login_call = false;
            self.visit_members(|key, value| is_login_call |= is_method_key(key) && value.is_some_and(is_login_method));
            is_login_call
        })
    }
}
