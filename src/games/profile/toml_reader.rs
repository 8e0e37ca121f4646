//! Deserializes TOML into a profile's types, with errors that a profile's author can act on.
//!
//! toml's own deserializer gives its errors only as text, and that text may quote a value which is a key.

use std::{fmt, marker::PhantomData, str::FromStr};

use serde::de::{
    self, DeserializeSeed, Deserializer, Expected, IntoDeserializer, MapAccess, SeqAccess, Unexpected, Visitor,
};
use serde_spanned::de::{SpannedDeserializer, is_spanned};
use toml::{
    Spanned,
    de::{DeTable, DeValue},
};

use crate::model::text;

/// A mistake in a profile's file, or in a `--key` argument for it.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub(super) struct ProfileError {
    location: Location,
    message: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Location {
    /// The mistake is in the file, and the table or list around it has yet to say where.
    Unknown,
    /// The byte of the file at which the mistake is.
    Offset(usize),
    Argument,
}

impl ProfileError {
    /// Returns an error that points at a value of the file.
    pub(super) fn at<T>(value: &Spanned<T>, message: impl Into<String>) -> Self {
        Self { location: Location::Offset(value.span().start), message: message.into() }
    }

    /// Returns an error about a `--key` argument.
    pub(super) fn in_argument(message: String) -> Self {
        Self { location: Location::Argument, message }
    }

    /// Returns the line of `text` that has the mistake, counting from 1, or `None` if it is not in the file.
    pub(super) fn line_in(&self, text: &str) -> Option<usize> {
        let offset = match self.location {
            Location::Unknown => 0,
            Location::Offset(offset) => offset,
            Location::Argument => return None,
        };
        Some(text[..text.floor_char_boundary(offset)].matches('\n').count() + 1)
    }
}

impl de::Error for ProfileError {
    fn custom<T: fmt::Display>(message: T) -> Self {
        Self { location: Location::Unknown, message: message.to_string() }
    }

    fn invalid_type(_: Unexpected, expected: &dyn Expected) -> Self {
        Self::custom(format_args!("{expected} belongs here"))
    }

    fn missing_field(field: &'static str) -> Self {
        Self::custom(format_args!("`{field}` is missing"))
    }

    fn unknown_field(wrong: &str, known: &'static [&'static str]) -> Self {
        Self::custom(match text::closest_match(wrong, known.iter().copied()) {
            Some(nearest) => format!("there is no setting {wrong:?}; did you mean {nearest}?"),
            None => format!("there is no such setting here; there are {}", known.join(", ")),
        })
    }
}

/// Parses TOML text into `T`.
pub(super) fn from_toml<'de, T: de::Deserialize<'de>>(text: &'de str) -> Result<T, ProfileError> {
    // The parser's full message would quote the line, which may hold a key.
    let table = DeTable::parse(text).map_err(|error| ProfileError {
        location: error.span().map_or(Location::Unknown, |span| Location::Offset(span.start)),
        message: error.message().into(),
    })?;
    T::deserialize(TomlValue(Spanned::new(table.span(), DeValue::Table(table.into_inner()))))
}

/// Deserializes a string and parses it as `T`. The parsing is done inside the visitor, so that a mistake in a list is
/// reported at the item's line and not at the list's.
pub(super) fn deserialize_from_str<'de, D, T>(deserializer: D) -> Result<T, D::Error>
where
    D: Deserializer<'de>,
    T: FromStr<Err = String>,
{
    struct FromStrVisitor<T>(PhantomData<T>);

    impl<T: FromStr<Err = String>> Visitor<'_> for FromStrVisitor<T> {
        type Value = T;

        fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
            out.write_str("a text in quotes")
        }

        fn visit_str<E: de::Error>(self, text: &str) -> Result<T, E> {
            text.parse().map_err(E::custom)
        }
    }

    deserializer.deserialize_str(FromStrVisitor(PhantomData))
}

/// The items of a list, or a table's keys and values in turn. An error gets the offset of the member that caused it.
struct Members<I>(I);

impl<'de, I: Iterator<Item = TomlValue<'de>>> SeqAccess<'de> for Members<I> {
    type Error = ProfileError;

    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, ProfileError> {
        let Some(member) = self.0.next() else { return Ok(None) };
        let start = member.0.span().start;
        match seed.deserialize(member) {
            Ok(value) => Ok(Some(value)),
            Err(error) if error.location == Location::Unknown => {
                Err(ProfileError { location: Location::Offset(start), ..error })
            }
            Err(error) => Err(error),
        }
    }
}

impl<'de, I: Iterator<Item = TomlValue<'de>>> MapAccess<'de> for Members<I> {
    type Error = ProfileError;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, ProfileError> {
        self.next_element_seed(seed)
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, ProfileError> {
        Ok(self.next_element_seed(seed)?.expect("a value follows each key"))
    }
}

/// A TOML value with its position in the file, as a serde deserializer.
struct TomlValue<'de>(Spanned<DeValue<'de>>);

impl<'de> IntoDeserializer<'de, ProfileError> for TomlValue<'de> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

impl<'de> Deserializer<'de> for TomlValue<'de> {
    type Error = ProfileError;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ProfileError> {
        let bad_number = || de::Error::custom("this number is too large");
        match self.0.into_inner() {
            DeValue::String(text) => visitor.visit_str(&text),
            DeValue::Boolean(flag) => visitor.visit_bool(flag),
            DeValue::Integer(number) => match i64::from_str_radix(number.as_str(), number.radix()) {
                Ok(number) => visitor.visit_i64(number),
                Err(_) => Err(bad_number()),
            },
            DeValue::Float(number) => match number.as_str().parse() {
                Ok(number) => visitor.visit_f64(number),
                Err(_) => Err(bad_number()),
            },
            DeValue::Datetime(_) => Err(de::Error::custom("a date needs quotes here")),
            DeValue::Array(items) => visitor.visit_seq(Members(items.into_iter().map(TomlValue))),
            DeValue::Table(table) => {
                let keys_and_values = table.into_iter().flat_map(|(key, value)| {
                    [TomlValue(Spanned::new(key.span(), DeValue::String(key.into_inner()))), TomlValue(value)]
                });
                visitor.visit_map(Members(keys_and_values))
            }
        }
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ProfileError> {
        visitor.visit_some(self)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        visitor: V,
    ) -> Result<V::Value, ProfileError> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ProfileError> {
        if !self.0.get_ref().is_array() {
            return Err(ProfileError::at(&self.0, "a list belongs here, such as [\"a\", \"b\"]"));
        }
        self.deserialize_any(visitor)
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ProfileError> {
        if !self.0.get_ref().is_table() {
            return Err(ProfileError::at(&self.0, "a table belongs here"));
        }
        self.deserialize_any(visitor)
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, ProfileError> {
        if is_spanned(name) {
            let span = self.0.span();
            return visitor.visit_map(SpannedDeserializer::new(self, span));
        }
        self.deserialize_map(visitor)
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf unit unit_struct tuple
        tuple_struct enum identifier ignored_any
    }
}
