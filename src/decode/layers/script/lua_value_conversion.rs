//! Converts what a script's functions take and return: bytes, and a body's JSON.

use mlua::{Error, Lua, Result, Table, Value};
use serde::Serialize;
use serde_json::{Value as JsonValue, json};

use crate::model::{Json, limits};

/// What each value counts towards a size limit, besides its text.
const BYTES_PER_VALUE: usize = 16;

/// How much longer JSON makes a control character, as in `\u0001`.
const MAX_ESCAPE_GROWTH: usize = 5;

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
        self.spend_bytes(BYTES_PER_VALUE + value.as_string().map_or(0, |text| text.as_bytes().len()))?;
        if depth >= limits::MAX_NESTING_DEPTH - 1 {
            return Err(Error::runtime(format!("{} holds itself, or is nested too deeply", self.subject)));
        }
        Ok(())
    }

    fn spend_bytes(&mut self, bytes: usize) -> Result<()> {
        self.used += bytes;
        if self.used > self.limit {
            return Err(Error::runtime(format!("{} is larger than {} KiB", self.subject, self.limit >> 10)));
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
    budget.spend(value, 0)?;
    // The text is written directly, since a tree of it would take many times the memory that the budget counts.
    let mut writer = JsonWriter { text: Vec::new(), budget };
    writer.write_value(value, 0)?;
    Json::parse(writer.text).map_err(Error::runtime)
}

struct JsonWriter {
    text: Vec<u8>,
    budget: Budget,
}

impl JsonWriter {
    /// Writes a value that the budget has already counted.
    fn write_value(&mut self, value: &Value, depth: usize) -> Result<()> {
        match value {
            _ if value.is_null() => self.write(&()),
            Value::Boolean(flag) => self.write(flag),
            Value::Integer(number) => self.write(number),
            Value::Number(number) if number.is_finite() => self.write(number),
            Value::Number(number) => self.write(&json!({"$float": number.to_string()})),
            Value::String(text) => {
                let bytes = text.as_bytes();
                let Ok(text) = str::from_utf8(&bytes) else {
                    self.text.extend_from_slice(Json::binary(&bytes).as_bytes());
                    return Ok(());
                };
                self.write_string(text)
            }
            Value::Table(table) => self.write_table(table, depth + 1),
            _ => Err(self.budget.refuse(value)),
        }
    }

    /// A table whose keys are 1 to n is an array. Any other is an object with its keys sorted, since Lua keeps no order.
    fn write_table(&mut self, table: &Table, depth: usize) -> Result<()> {
        let mut numbers: Vec<i64> = Vec::new();
        let mut names: Vec<String> = Vec::new();
        table.for_each(|key: Value, member: Value| {
            self.budget.spend(&member, depth)?;
            match &key {
                Value::Integer(number) => numbers.push(*number),
                Value::String(name) => {
                    self.budget.spend(&key, depth)?;
                    names.push(name.to_str()?.to_owned());
                }
                _ => return Err(Error::runtime(format!("its result has a {} as a key", key.type_name()))),
            }
            Ok(())
        })?;
        numbers.sort_unstable();
        names.sort_unstable();

        let is_array = names.is_empty() && numbers.iter().zip(1..).all(|(number, expected)| *number == expected);
        self.text.push(if is_array { b'[' } else { b'{' });
        for number in numbers {
            if !is_array {
                let name = number.to_string();
                // The keys 1 and "1" would be the same key twice.
                if names.binary_search(&name).is_ok() {
                    continue;
                }
                self.write_key(&name)?;
            }
            self.write_member(&table.raw_get(number)?, depth)?;
        }
        for name in &names {
            self.write_key(name)?;
            self.write_member(&table.raw_get(name.as_str())?, depth)?;
        }
        self.text.pop_if(|last| *last == b',');
        self.text.push(if is_array { b']' } else { b'}' });
        Ok(())
    }

    fn write_key(&mut self, name: &str) -> Result<()> {
        self.write_string(name)?;
        self.text.push(b':');
        Ok(())
    }

    fn write_member(&mut self, member: &Value, depth: usize) -> Result<()> {
        self.write_value(member, depth)?;
        self.text.push(b',');
        Ok(())
    }

    fn write_string(&mut self, text: &str) -> Result<()> {
        self.budget.spend_bytes(text.bytes().filter(|&byte| byte < b' ').count() * MAX_ESCAPE_GROWTH)?;
        self.write(text)
    }

    fn write(&mut self, value: &(impl Serialize + ?Sized)) -> Result<()> {
        serde_json::to_writer(&mut self.text, value).map_err(Error::runtime)
    }
}
