//! Converts what a script's functions take and return: bytes, and a body's JSON.

use mlua::{Error, Lua, Result, Table, Value};
use serde_json::{Map, Value as JsonValue, json};

use crate::model::{Json, limits};

/// What each value counts towards a size limit, besides its text.
const BYTES_PER_VALUE: usize = 16;

/// What is left of the size and the depth that a script's result may have. A table may hold itself, or hold another
/// many times over, so its size in Lua limits neither.
pub(super) struct Budget {
    /// What is being converted, for errors.
    subject: &'static str,
    limit: usize,
    used: usize,
}

impl Budget {
    pub(super) fn new(subject: &'static str, limit: usize) -> Self {
        Self { subject, limit, used: 0 }
    }

    /// Counts a value that is within `depth` tables.
    pub(super) fn spend(&mut self, value: &Value, depth: usize) -> Result<()> {
        self.used += BYTES_PER_VALUE + value.as_string().map_or(0, |text| text.as_bytes().len());
        if self.used > self.limit {
            return Err(Error::runtime(format!("{} is larger than {} KiB", self.subject, self.limit >> 10)));
        }
        if depth >= limits::MAX_NESTING_DEPTH - 1 {
            return Err(Error::runtime(format!("{} holds itself, or is nested too deeply", self.subject)));
        }
        Ok(())
    }

    /// The error for a value that is no data, such as a function.
    pub(super) fn refuse(&self, value: &Value) -> Error {
        Error::runtime(format!("{} cannot hold a {}", self.subject, value.type_name()))
    }
}

pub(super) fn bytes_to_lua(lua: &Lua, bytes: &[u8]) -> Result<Value> {
    lua.create_string(bytes).map(Value::String)
}

pub(super) fn bytes_from_lua(value: &Value) -> Result<Vec<u8>> {
    let Value::String(bytes) = value else {
        return Err(Error::runtime(format!("it must return a string, and returned {}", value.type_name())));
    };
    Budget::new("its result", limits::MAX_INFLATED_BYTES).spend(value, 0)?;
    Ok(bytes.as_bytes().to_vec())
}

/// Converts a body. Tagged bytes become a string, and `null` becomes the script's `null`.
pub(super) fn json_to_lua(lua: &Lua, value: &JsonValue) -> Result<Value> {
    Ok(match value {
        JsonValue::Null => Value::NULL,
        JsonValue::Bool(flag) => Value::Boolean(*flag),
        JsonValue::Number(number) => match number.as_i64().or(number.as_u64().map(u64::cast_signed)) {
            Some(integer) => Value::Integer(integer),
            None => Value::Number(number.as_f64().unwrap_or_default()),
        },
        JsonValue::String(text) => bytes_to_lua(lua, text.as_bytes())?,
        JsonValue::Array(items) => {
            let table = lua.create_table_with_capacity(items.len(), 0)?;
            for item in items {
                table.raw_push(json_to_lua(lua, item)?)?;
            }
            Value::Table(table)
        }
        JsonValue::Object(members) => {
            if let Some(bytes) = Json::untag_binary(value) {
                return bytes_to_lua(lua, &bytes);
            }
            if let Some(number) = value["$float"].as_str().and_then(|text| text.parse().ok()) {
                return Ok(Value::Number(number));
            }
            let table = lua.create_table_with_capacity(0, members.len())?;
            for (key, member) in members {
                table.raw_set(key.as_str(), json_to_lua(lua, member)?)?;
            }
            Value::Table(table)
        }
    })
}

/// Converts what a value layer's `decode` returned.
pub(super) fn json_from_lua(value: &Value) -> Result<Json> {
    if value.is_nil() {
        return Err(Error::runtime("it returned nothing"));
    }
    let mut budget = Budget::new("its result", limits::MAX_INFLATED_BYTES);
    Ok(Json::from_serialize(&to_json(value, 0, &mut budget)?))
}

fn to_json(value: &Value, depth: usize, budget: &mut Budget) -> Result<JsonValue> {
    budget.spend(value, depth)?;
    Ok(match value {
        _ if value.is_null() => JsonValue::Null,
        Value::Boolean(flag) => (*flag).into(),
        Value::Integer(number) => (*number).into(),
        Value::Number(number) if number.is_finite() => (*number).into(),
        Value::Number(number) => json!({"$float": number.to_string()}),
        Value::String(text) => {
            let bytes = text.as_bytes();
            str::from_utf8(&bytes).map_or_else(|_| Json::binary(&bytes).value(), JsonValue::from)
        }
        Value::Table(table) => table_to_json(table, depth + 1, budget)?,
        _ => return Err(budget.refuse(value)),
    })
}

/// A table whose keys are 1 to n is an array. Any other is an object with its keys sorted, since Lua keeps no order.
fn table_to_json(table: &Table, depth: usize, budget: &mut Budget) -> Result<JsonValue> {
    let mut numbered: Vec<(i64, JsonValue)> = Vec::new();
    let mut named: Vec<(String, JsonValue)> = Vec::new();
    table.for_each(|key: Value, member: Value| {
        let member = to_json(&member, depth, budget)?;
        match &key {
            Value::Integer(number) => numbered.push((*number, member)),
            Value::String(name) => {
                budget.spend(&key, depth)?;
                named.push((name.to_str()?.to_owned(), member));
            }
            _ => return Err(Error::runtime(format!("its result has a {} as a key", key.type_name()))),
        }
        Ok(())
    })?;
    numbered.sort_by_key(|(number, _)| *number);
    named.sort_by(|(one, _), (other, _)| one.cmp(other));

    if named.is_empty() && numbered.iter().zip(1..).all(|((number, _), expected)| *number == expected) {
        return Ok(numbered.into_iter().map(|(_, item)| item).collect());
    }
    let members = numbered.into_iter().map(|(number, member)| (number.to_string(), member)).chain(named);
    Ok(Map::from_iter(members).into())
}
