//! What a script keeps from one message of a connection to the next.
//!
//! The state is held outside Lua, as plain data. So a connection needs no interpreter of its own, a call that fails
//! changes nothing, and the state can be copied when a client's and a server's part ways.

use std::cell::RefCell;

use mlua::{Lua, Result, Table, Value};
use serde::{Deserialize, Serialize};

use super::lua_value_conversion::Budget;
use crate::model::Dir;

/// The most that a connection's shared table and one direction's may hold together.
const MAX_STATE_BYTES: usize = 128 << 10;

/// The tables `message.state` of both directions, and `message.connection`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ScriptState {
    /// Indexed by [`Dir`].
    directions: [Entries; 2],
    connection: Entries,
}

/// A table's keys and values.
type Entries = Vec<(Datum, Datum)>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
enum Datum {
    Boolean(bool),
    Integer(i64),
    Number(f64),
    Bytes(bytes::Bytes),
    Table(Entries),
}

/// The state of a connection while a chain works on one of its messages. Decoding changes it, and encoding does not.
#[derive(Default)]
pub struct MessageState {
    pub(super) before: ScriptState,
    pub(super) current: RefCell<ScriptState>,
}

impl MessageState {
    pub fn new(before: ScriptState) -> Self {
        Self { current: RefCell::new(before.clone()), before }
    }

    /// Undoes what decoding has changed, for another attempt at the same message.
    pub fn rewind(&self) {
        self.current.borrow_mut().clone_from(&self.before);
    }

    pub fn into_before_and_after(self) -> (ScriptState, ScriptState) {
        (self.before, self.current.into_inner())
    }
}

impl ScriptState {
    pub fn is_empty(&self) -> bool {
        self.connection.is_empty() && self.directions.iter().all(Vec::is_empty)
    }

    /// Whether both states hold the same, in whatever order Lua listed their tables.
    pub fn is_same_as(mut self, mut other: Self) -> bool {
        for state in [&mut self, &mut other] {
            for entries in state.directions.iter_mut().chain([&mut state.connection]) {
                sort(entries);
            }
        }
        // The bytes are compared, so that a NaN equals itself.
        rmp_serde::to_vec(&self).ok() == rmp_serde::to_vec(&other).ok()
    }

    /// Returns a new `message` table that has `state` and `connection`.
    pub(super) fn to_message_table(&self, lua: &Lua, dir: Dir) -> Result<Table> {
        let message = lua.create_table_with_capacity(0, 5)?;
        message.raw_set("state", table_to_lua(lua, &self.directions[dir])?)?;
        message.raw_set("connection", table_to_lua(lua, &self.connection)?)?;
        Ok(message)
    }

    /// Takes over what a call has left in its `message` table. After an error the state is as it was.
    pub(super) fn update(&mut self, message: &Table, dir: Dir) -> Result<()> {
        let mut budget = Budget::new("its state", MAX_STATE_BYTES);
        let direction = table_from_lua(&message.raw_get("state")?, 0, &mut budget)?;
        self.connection = table_from_lua(&message.raw_get("connection")?, 0, &mut budget)?;
        self.directions[dir] = direction;
        Ok(())
    }
}

fn sort(entries: &mut Entries) {
    for (_, value) in entries.iter_mut() {
        if let Datum::Table(inner) = value {
            sort(inner);
        }
    }
    entries.sort_by_cached_key(|(key, _)| rmp_serde::to_vec(key).ok());
}

fn table_to_lua(lua: &Lua, entries: &Entries) -> Result<Table> {
    let table = lua.create_table()?;
    for (key, value) in entries {
        table.raw_set(to_lua(lua, key)?, to_lua(lua, value)?)?;
    }
    Ok(table)
}

fn to_lua(lua: &Lua, datum: &Datum) -> Result<Value> {
    Ok(match datum {
        Datum::Boolean(flag) => Value::Boolean(*flag),
        Datum::Integer(number) => Value::Integer(*number),
        Datum::Number(number) => Value::Number(*number),
        Datum::Bytes(bytes) => Value::String(lua.create_string(bytes)?),
        Datum::Table(entries) => Value::Table(table_to_lua(lua, entries)?),
    })
}

fn table_from_lua(table: &Table, depth: usize, budget: &mut Budget) -> Result<Entries> {
    let mut entries = Vec::new();
    table.for_each(|key: Value, value: Value| {
        entries.push((from_lua(&key, depth, budget)?, from_lua(&value, depth, budget)?));
        Ok(())
    })?;
    Ok(entries)
}

fn from_lua(value: &Value, depth: usize, budget: &mut Budget) -> Result<Datum> {
    budget.spend(value, depth)?;
    Ok(match value {
        Value::Boolean(flag) => Datum::Boolean(*flag),
        Value::Integer(number) => Datum::Integer(*number),
        Value::Number(number) => Datum::Number(*number),
        Value::String(bytes) => Datum::Bytes(bytes.as_bytes().to_vec().into()),
        Value::Table(table) => Datum::Table(table_from_lua(table, depth + 1, budget)?),
        _ => return Err(budget.refuse(value)),
    })
}
