//! jq's arithmetic operators, which work on strings, arrays and objects as well as on numbers.

use std::{
    collections::BTreeSet,
    ops::{Add, Div, Mul, Neg, Rem, Sub},
    rc::Rc,
};

use jaq_json::Num;

use super::{
    number::{to_float, to_integer, truncated},
    value::{Error, Map, Result, Value},
};

/// The error for two values that an operator cannot combine. `verb` is a word such as "added".
fn operand_error(left: &Value, right: &Value, verb: &str) -> Error {
    left.error(&format!("and {} cannot be {verb}", right.describe()))
}

impl Add for Value {
    type Output = Result;

    fn add(self, other: Self) -> Result {
        match (self, other) {
            (Self::Null, value) | (value, Self::Null) => Ok(value),
            (Self::Number(left), Self::Number(right)) => Ok(Self::from_computed(left + right)),
            (Self::String(mut left), Self::String(right)) => {
                Rc::make_mut(&mut left).push_str(&right);
                Ok(Self::String(left))
            }
            (Self::Array(left), Self::Array(right)) => {
                let mut items = left.into_members();
                items.extend(right.into_members());
                Ok(Self::array(items))
            }
            (Self::Object(left), Self::Object(right)) => {
                let mut entries = left.into_members();
                entries.extend(right.into_members());
                Ok(Self::object(entries))
            }
            (left, right) => Err(operand_error(&left, &right, "added")),
        }
    }
}

impl Sub for Value {
    type Output = Result;

    fn sub(self, other: Self) -> Result {
        match (self, other) {
            (Self::Number(left), Self::Number(right)) => Ok(Self::from_computed(left - right)),
            (Self::Array(left), Self::Array(right)) => {
                #[allow(clippy::mutable_key_type, reason = "parsing a container late does not change its order")]
                let unwanted: BTreeSet<&Self> = right.members().iter().collect();
                Ok(left.into_members().into_iter().filter(|item| !unwanted.contains(item)).collect())
            }
            (left, right) => Err(operand_error(&left, &right, "subtracted")),
        }
    }
}

impl Mul for Value {
    type Output = Result;

    fn mul(self, other: Self) -> Result {
        match (self, other) {
            (Self::Number(left), Self::Number(right)) => Ok(Self::from_computed(left * right)),
            (Self::String(text), Self::Number(times)) | (Self::Number(times), Self::String(text)) => {
                let times = to_float(&times);
                if times < 0.0 || times.is_nan() {
                    return Ok(Self::Null);
                }
                if text.len() as f64 * times > f64::from(i32::MAX) {
                    return Err(Error::str("the repeated string would be too long"));
                }
                Ok(text.repeat(times as usize).into())
            }
            (Self::Object(left), Self::Object(right)) => Ok(merge(left.into_members(), right.into_members())),
            (left, right) => Err(operand_error(&left, &right, "multiplied")),
        }
    }
}

/// Merges two objects at every depth.
fn merge(mut left: Map, right: Map) -> Value {
    for (key, new) in right {
        let slot = left.entry(key).or_default();
        *slot = match (std::mem::take(slot), new) {
            (Value::Object(old), Value::Object(new)) => merge(old.into_members(), new.into_members()),
            (_, new) => new,
        };
    }
    Value::object(left)
}

impl Div for Value {
    type Output = Result;

    fn div(self, other: Self) -> Result {
        match (&self, &other) {
            (Self::Number(_), Self::Number(divisor)) if to_float(divisor) == 0.0 => {
                Err(operand_error(&self, &other, "divided because the divisor is zero"))
            }
            (Self::Number(dividend), Self::Number(divisor)) => {
                if let (Some(dividend), Some(divisor)) = (to_integer(dividend), to_integer(divisor))
                    && dividend.checked_rem(divisor) == Some(0)
                {
                    return Ok(Self::Number(Num::from_integral(dividend / divisor)));
                }
                Ok((to_float(dividend) / to_float(divisor)).into())
            }
            (Self::String(text), Self::String(_)) if text.is_empty() => Ok(Self::array(Vec::new())),
            (Self::String(text), Self::String(separator)) if separator.is_empty() => {
                Ok(text.chars().map(|character| Self::from(character.to_string())).collect())
            }
            (Self::String(text), Self::String(separator)) => {
                Ok(text.split(separator.as_str()).map(Self::from).collect())
            }
            _ => Err(operand_error(&self, &other, "divided")),
        }
    }
}

impl Rem for Value {
    type Output = Result;

    fn rem(self, other: Self) -> Result {
        let (Self::Number(dividend), Self::Number(divisor)) = (&self, &other) else {
            return Err(operand_error(&self, &other, "divided"));
        };
        let divisor = truncated(divisor);
        if divisor == Num::Int(0) {
            return Err(operand_error(&self, &other, "divided because the divisor is zero"));
        }
        Ok(Self::from_computed(truncated(dividend) % divisor))
    }
}

impl Neg for Value {
    type Output = Result;

    fn neg(self) -> Result {
        match self {
            Self::Number(number) => Ok(Self::Number(-number)),
            _ => Err(self.error("cannot be negated")),
        }
    }
}
