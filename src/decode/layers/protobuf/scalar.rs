//! Converts protobuf's numbers, booleans and enums between their bits on the wire and JSON.

use std::ops::RangeInclusive;

use prost_reflect::Kind;

use super::{guess_field_type, wire::WireType};
use crate::model::{Json, JsonRef, JsonType};

/// The tags that show a fixed-width field with no schema, each with its wire type and the kind that it is read as.
pub(super) static FIXED_TAGS: [(&str, WireType, Kind); 4] = [
    ("$float32", WireType::Fixed32, Kind::Float),
    ("$fixed32", WireType::Fixed32, Kind::Fixed32),
    ("$float64", WireType::Fixed64, Kind::Double),
    ("$fixed64", WireType::Fixed64, Kind::Fixed64),
];

const INT32: RangeInclusive<i128> = i32::MIN as i128..=i32::MAX as i128;
const INT64: RangeInclusive<i128> = i64::MIN as i128..=i64::MAX as i128;
const UINT32: RangeInclusive<i128> = 0..=u32::MAX as i128;
const UINT64: RangeInclusive<i128> = 0..=u64::MAX as i128;

/// Returns the entry of [`FIXED_TAGS`] that best shows the bits of a fixed-width field.
pub(super) fn guess_fixed_tag(bits: u64, wire_type: WireType) -> &'static (&'static str, WireType, Kind) {
    let [float32, fixed32, float64, fixed64] = &FIXED_TAGS;
    match wire_type {
        WireType::Fixed32 if guess_field_type::is_likely_float(f32::from_bits(bits as u32).into()) => float32,
        WireType::Fixed32 => fixed32,
        _ if guess_field_type::is_likely_float(f64::from_bits(bits)) => float64,
        _ => fixed64,
    }
}

/// Appends the JSON of a value of that kind. Bits that the kind has no room for are shown, and not cut off.
pub(super) fn write_json(bits: u64, kind: &Kind, out: &mut Vec<u8>) {
    let int32 = u32::try_from(bits).map_or(bits as i64, |bits| i64::from(bits as i32));
    let integer: i128 = match kind {
        Kind::Float => return write_float(f32::from_bits(bits as u32), out),
        Kind::Double => return write_float(f64::from_bits(bits), out),
        Kind::Bool if bits == 0 => return out.extend(b"false"),
        Kind::Bool if bits == 1 => return out.extend(b"true"),
        Kind::Enum(values) => match i32::try_from(int32).ok().and_then(|number| values.get_value(number)) {
            Some(value) => return Json::write_string(value.name(), out),
            None => int32.into(),
        },
        Kind::Int32 | Kind::Sfixed32 => int32.into(),
        Kind::Int64 | Kind::Sfixed64 => (bits as i64).into(),
        Kind::Sint32 | Kind::Sint64 => ((bits >> 1) as i64 ^ -((bits & 1) as i64)).into(),
        _ => bits.into(),
    };
    out.extend(itoa::Buffer::new().format(integer).as_bytes());
}

fn write_float(float: impl Into<f64> + serde::Serialize + Copy, out: &mut Vec<u8>) {
    let wide: f64 = float.into();
    if wide.is_finite() {
        serde_json::to_writer(out, &float).expect("writing to memory cannot fail");
    } else {
        out.extend(format!(r#"{{"$float":"{wide}"}}"#).as_bytes());
    }
}

/// Returns the bits of a JSON value as that kind. A number may be in quotes, as a map's key is.
pub(super) fn to_bits(value: JsonRef, kind: &Kind) -> Result<u64, String> {
    let text = value.get("$float").unwrap_or(value).scalar_text().unwrap_or_default();
    let not_a_number = |_| "it takes a number".to_owned();
    match kind {
        Kind::Float => Ok(text.parse::<f32>().map_err(not_a_number)?.to_bits().into()),
        Kind::Double => Ok(text.parse::<f64>().map_err(not_a_number)?.to_bits()),
        Kind::Bool => Ok(text.parse::<bool>().map_err(|_| "it takes true or false")?.into()),
        Kind::Enum(values) if value.json_type() == JsonType::String => match values.get_value_by_name(&text) {
            Some(value) => Ok(i64::from(value.number()) as u64),
            None => Err(format!("{} has no value of that name", values.full_name())),
        },
        Kind::Enum(_) | Kind::Int32 | Kind::Sfixed32 => Ok(integer_in(&text, INT32)? as u64),
        Kind::Int64 | Kind::Sfixed64 => Ok(integer_in(&text, INT64)? as u64),
        Kind::Sint32 => Ok(zigzag(integer_in(&text, INT32)? as i64)),
        Kind::Sint64 => Ok(zigzag(integer_in(&text, INT64)? as i64)),
        Kind::Uint32 | Kind::Fixed32 => Ok(integer_in(&text, UINT32)? as u64),
        _ => Ok(integer_in(&text, UINT64)? as u64),
    }
}

/// Returns the bits of a varint that has no schema: a boolean, or an integer of either sign.
pub(super) fn to_untyped_varint(value: JsonRef) -> Result<u64, String> {
    if value.json_type() == JsonType::Bool {
        return to_bits(value, &Kind::Bool);
    }
    match integer_in(value.text(), *INT64.start()..=*UINT64.end()) {
        Ok(integer) => Ok(integer as u64),
        Err(_) => Err(r#"a varint takes a 64-bit integer; write a float as {"$float32": …} or {"$float64": …}"#.into()),
    }
}

fn integer_in(text: &str, range: RangeInclusive<i128>) -> Result<i128, String> {
    // jq's arithmetic may spell an integer as `2.0` or `1e3`.
    let from_float = || text.parse::<f64>().ok().filter(|float| float.fract() == 0.0).map(|float| float as i128);
    let integer = text.parse().ok().or_else(from_float).filter(|integer| range.contains(integer));
    integer.ok_or_else(|| format!("it takes an integer from {} to {}", range.start(), range.end()))
}

fn zigzag(integer: i64) -> u64 {
    (integer << 1 ^ integer >> 63) as u64
}
