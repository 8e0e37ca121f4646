//! Implements the traits through which jaq's interpreter and standard library use our [`Value`].

use jaq_core::{ValX, box_iter::BoxIter, path::Opt, val};
use jaq_json::Num;

use super::{
    number,
    value::{Error, Map, Result, Value},
};

impl jaq_core::ValT for Value {
    fn from_num(literal: &str) -> Result {
        let number = number::parse_literal(literal).ok_or_else(|| Self::from(literal).error("is not a number"))?;
        Ok(Self::Number(number))
    }

    fn from_map<I: IntoIterator<Item = (Self, Self)>>(entries: I) -> Result {
        let mut map = Map::default();
        for (key, value) in entries {
            let Self::String(key) = key else { return Err(key.error("cannot be an object's key")) };
            map.insert(key, value);
        }
        Ok(Self::object(map))
    }

    fn key_values(self) -> BoxIter<'static, Result<(Self, Self)>> {
        match self {
            Self::Array(array) => {
                Box::new(array.into_members().into_iter().enumerate().map(|(index, item)| Ok((index.into(), item))))
            }
            Self::Object(object) => {
                Box::new(object.into_members().into_iter().map(|(key, value)| Ok((Self::String(key), value))))
            }
            _ => Box::new(std::iter::once(Err(self.error("cannot be iterated over")))),
        }
    }

    fn values(self) -> Box<dyn Iterator<Item = Result>> {
        match self {
            // Items are taken by position, so that `first(.[])` and `any` do not copy a long array.
            Self::Array(array) => Box::new((0..array.members().len()).map(move |at| Ok(array.members()[at].clone()))),
            _ => Box::new(self.key_values().map(|entry| Ok(entry?.1))),
        }
    }

    fn index(self, key: &Self) -> Result {
        self.get(key)
    }

    fn range(self, range: val::Range<&Self>) -> Result {
        self.get(&Self::from(range.start.cloned()..range.end.cloned()))
    }

    fn map_values<'a, I: Iterator<Item = ValX<'a, Self>>>(self, _: Opt, _: impl Fn(Self) -> I) -> ValX<'a, Self> {
        not_desugared()
    }

    fn map_index<'a, I: Iterator<Item = ValX<'a, Self>>>(
        self,
        _: &Self,
        _: Opt,
        _: impl Fn(Self) -> I,
    ) -> ValX<'a, Self> {
        not_desugared()
    }

    fn map_range<'a, I: Iterator<Item = ValX<'a, Self>>>(
        self,
        _: val::Range<&Self>,
        _: Opt,
        _: impl Fn(Self) -> I,
    ) -> ValX<'a, Self> {
        not_desugared()
    }

    fn as_bool(&self) -> bool {
        !matches!(self, Self::Null | Self::Bool(false))
    }

    fn into_string(self) -> Self {
        match self {
            Self::String(_) => self,
            _ => self.to_string().into(),
        }
    }
}

/// The error of the `map_` methods. jaq calls those only for its own assignment operators, which `desugar` replaces.
fn not_desugared<'a>() -> ValX<'a, Value> {
    Err(Error::str("an assignment was not translated, which is a bug in shadowtap").into())
}

impl jaq_std::ValT for Value {
    fn into_seq<S: FromIterator<Self>>(self) -> std::result::Result<S, Self> {
        match self {
            Self::Array(array) => Ok(array.into_members().into_iter().collect()),
            _ => Err(self),
        }
    }

    fn is_int(&self) -> bool {
        matches!(self, Self::Number(Num::Int(_) | Num::BigInt(_)))
    }

    fn as_isize(&self) -> Option<isize> {
        if let Self::Number(number) = self { number.as_isize() } else { None }
    }

    fn as_f64(&self) -> Option<f64> {
        if let Self::Number(number) = self { Some(number::to_float(number)) } else { None }
    }

    fn is_utf8_str(&self) -> bool {
        matches!(self, Self::String(_))
    }

    fn as_bytes(&self) -> Option<&[u8]> {
        if let Self::String(text) = self { Some(text.as_bytes()) } else { None }
    }

    fn as_sub_str(&self, part: &[u8]) -> Self {
        String::from_utf8_lossy(part).into_owned().into()
    }

    fn from_utf8_bytes(bytes: impl AsRef<[u8]> + Send + 'static) -> Self {
        String::from_utf8_lossy(bytes.as_ref()).into_owned().into()
    }
}
