//! Parses, converts and writes jq's numbers.
//!
//! As in jq, a number keeps its spelling until it is computed with, and a whole result is written as an integer.
//! Unlike in jq, integers of any size stay exact.

use std::rc::Rc;

use jaq_json::Num;

/// A float can hold every integer up to this one.
const MAX_EXACT_FLOAT: f64 = (1_u64 << 53) as f64;

/// Parses a number that is valid JSON.
pub(super) fn parse(text: &str) -> Num {
    if text != "-0"
        && let Some(integer) = Num::from_str_radix(text, 10)
    {
        return integer;
    }
    Num::Dec(Rc::new(text.into()))
}

/// Parses a number in a filter or a string, which may have a spelling that JSON lacks, such as `.5` or `007`.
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

/// The value of an integer that fits an `i128`, or `None` for any other number.
pub(super) fn to_integer(number: &Num) -> Option<i128> {
    match number {
        Num::Int(integer) => Some(*integer as i128),
        Num::BigInt(integer) => i128::try_from(&**integer).ok(),
        Num::Float(_) | Num::Dec(_) => None,
    }
}

/// Drops a number's fraction.
pub(super) fn truncated(number: &Num) -> Num {
    match number {
        Num::Int(_) | Num::BigInt(_) => number.clone(),
        Num::Float(_) | Num::Dec(_) => Num::from_integral(to_float(number) as i64),
    }
}

/// Turns the result of a computation into an integer if it is whole.
pub(super) fn normalize_result(number: Num) -> Num {
    match number {
        Num::Float(float) if float.fract() == 0.0 && float.abs() <= MAX_EXACT_FLOAT => Num::from_integral(float as i64),
        _ => number,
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
