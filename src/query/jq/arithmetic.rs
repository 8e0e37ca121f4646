//! jq's numbers and its arithmetic operators.
//!
//! As in jq, a number keeps its spelling until it is computed with, and a whole result is written as an integer.
//! Unlike in jq, integers of any size stay exact.

use std::{
    collections::BTreeSet,
    ops::{Add, Div, Mul, Neg, Rem, Sub},
    rc::Rc,
};

use jaq_json::Num;

use super::value::{Error, Map, Result, Value};

/// Up to here, a float can hold every integer.
const MAX_EXACT_FLOAT: f64 = (1_u64 << 53) as f64;

/// Reads a number of valid JSON.
pub(super) fn parse(text: &str) -> Num {
    if text != "-0"
        && let Some(integer) = Num::from_str_radix(text, 10)
    {
        return integer;
    }
    Num::Dec(Rc::new(text.into()))
}

/// Reads a number in a filter or a string, which may have a spelling that JSON lacks, such as `.5` or `007`.
pub(super) fn parse_literal(text: &str) -> Option<Num> {
    let float: f64 = text.parse().ok()?;
    if serde_json::from_str::<serde_json::Number>(text).is_ok() {
        return Some(parse(text));
    }
    Some(Num::from_str_radix(text, 10).unwrap_or(Num::Float(float)))
}

pub(super) fn to_float(number: &Num) -> f64 {
    match number {
        Num::Int(integer) => *integer as f64,
        Num::Float(float) => *float,
        Num::Dec(text) => text.parse().unwrap_or(f64::NAN),
        Num::BigInt(integer) => integer.to_string().parse().unwrap_or(f64::NAN),
    }
}

fn to_integer(number: &Num) -> Option<i128> {
    match number {
        Num::Int(integer) => Some(*integer as i128),
        Num::BigInt(integer) => i128::try_from(&**integer).ok(),
        Num::Float(_) | Num::Dec(_) => None,
    }
}

/// The result of a computation, as an integer if it is whole.
pub(super) fn normalize_result(number: Num) -> Value {
    match number {
        Num::Float(float) if float.fract() == 0.0 && float.abs() <= MAX_EXACT_FLOAT => {
            Value::Number(Num::from_integral(float as i64))
        }
        _ => Value::Number(number),
    }
}

/// Appends a number as JSON, which has neither NaN nor infinity.
pub(super) fn write(number: &Num, out: &mut Vec<u8>) {
    match number {
        Num::Int(integer) => out.extend_from_slice(itoa::Buffer::new().format(*integer).as_bytes()),
        Num::Float(float) => {
            serde_json::to_writer(out, &float.clamp(f64::MIN, f64::MAX)).expect("writing to memory cannot fail");
        }
        Num::BigInt(_) | Num::Dec(_) => out.extend_from_slice(number.to_string().as_bytes()),
    }
}

fn operand_error(left: &Value, right: &Value, verb: &str) -> Error {
    left.error(&format!("and {} cannot be {verb}", right.describe()))
}

impl Add for Value {
    type Output = Result;

    fn add(self, other: Self) -> Result {
        match (self, other) {
            (Self::Null, value) | (value, Self::Null) => Ok(value),
            (Self::Number(left), Self::Number(right)) => Ok(normalize_result(left + right)),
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
            (Self::Number(left), Self::Number(right)) => Ok(normalize_result(left - right)),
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
            (Self::Number(left), Self::Number(right)) => Ok(normalize_result(left * right)),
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
        Ok(normalize_result(truncated(dividend) % divisor))
    }
}

fn truncated(number: &Num) -> Num {
    match number {
        Num::Int(_) | Num::BigInt(_) => number.clone(),
        Num::Float(_) | Num::Dec(_) => Num::from_integral(to_float(number) as i64),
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
