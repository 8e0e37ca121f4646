//! The script layer: a profile's Lua functions as a byte layer or a value layer, for what no setting can say.

mod cumulative_time_limit;
mod deadline;
mod lua_string_patterns;
mod lua_value_conversion;
pub(super) mod per_connection_state;
mod sandbox;

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use mlua::{Lua, Value};
use parking_lot::Mutex;

use self::{
    cumulative_time_limit::Overtime,
    sandbox::{Sandbox, ScriptFailure},
};
pub use self::{
    per_connection_state::{MessageState, ScriptState},
    sandbox::ScriptError,
};
use super::{Buffer, ByteLayer, LayerTrace, MessageContext, MessageValues, ValueLayer};
use crate::{
    decode::DecodeError,
    model::{Dir, Json, Layer},
};

/// Past this [`Overtime`], a function is not called again, so that it cannot hold up the traffic.
const MAX_FUNCTION_OVERTIME: Duration = Duration::from_secs(3);

/// Past this [`Overtime`] of all its functions together, none of a script's is called again.
const MAX_SCRIPT_OVERTIME: Duration = Duration::from_secs(10);

/// A profile's script, which returns a table of layers by name.
pub struct Script {
    /// The source, after as many empty lines as precede it in the profile, so that Lua counts the profile's lines.
    source: String,
    /// Interpreters that have loaded the script. There are as many as threads have used at once.
    idle: Mutex<Vec<Sandbox>>,
    overtime: Overtime,
}

impl Script {
    /// Takes the source of a script that starts at `first_line` of its profile. Nothing runs until it is needed.
    pub fn new(source: &str, first_line: usize) -> Arc<Self> {
        Arc::new(Self {
            source: "\n".repeat(first_line.saturating_sub(1)) + source,
            idle: Mutex::default(),
            overtime: Overtime::default(),
        })
    }

    /// Loads the script, and returns the names of its layers. Fails if one of them lacks a function.
    pub fn layer_names(&self) -> Result<Vec<String>, ScriptError> {
        self.with_sandbox(Sandbox::layer_names)
    }

    /// Runs `work` in an interpreter that has loaded the script. One that passed a limit is not used again.
    fn with_sandbox<T>(&self, work: impl FnOnce(&Sandbox) -> Result<T, ScriptError>) -> Result<T, ScriptError> {
        let idle = self.idle.lock().pop();
        let sandbox = match idle {
            Some(sandbox) => sandbox,
            None => Sandbox::load(&self.source)?,
        };
        let result = work(&sandbox);
        if !matches!(&result, Err(error) if error.failure != ScriptFailure::Mistake) {
            self.idle.lock().push(sandbox);
        }
        result
    }
}

/// One of a script's layers: a table with the functions `decode` and `encode`.
pub struct ScriptLayer {
    script: Arc<Script>,
    name: String,
    /// Indexed by [`Operation`].
    overtimes: [Overtime; 2],
}

/// Which of a layer's functions to call.
#[derive(Clone, Copy, PartialEq)]
pub enum Operation {
    Decode,
    Encode,
}

/// What a script is told about a message, as its functions' second argument.
pub struct ScriptMessage<'a> {
    pub dir: Dir,
    /// The frame's header, for the cipher of a TCP stream.
    pub header: Option<&'a [u8]>,
    pub values: Option<&'a dyn MessageValues>,
    /// The state of the message's connection. A call that fails leaves it as it was.
    pub state: &'a mut ScriptState,
}

impl ScriptLayer {
    /// Returns the layer of that name. An empty name stands for the script's only layer.
    pub fn new(script: &Arc<Script>, name: &str) -> Self {
        Self { script: script.clone(), name: name.into(), overtimes: Default::default() }
    }

    /// Calls a function that turns bytes into bytes.
    pub fn transform(
        &self,
        operation: Operation,
        bytes: &[u8],
        message: ScriptMessage,
    ) -> Result<Vec<u8>, DecodeError> {
        self.call(
            operation,
            bytes.len(),
            message,
            |lua| lua_value_conversion::bytes_to_lua(lua, bytes),
            lua_value_conversion::bytes_from_lua,
        )
    }

    /// Calls a function with what `input` makes, and converts its result with `output`. The limits grow with
    /// `input_bytes`.
    fn call<T>(
        &self,
        operation: Operation,
        input_bytes: usize,
        message: ScriptMessage,
        input: impl FnOnce(&Lua) -> mlua::Result<Value>,
        output: impl FnOnce(&Value) -> mlua::Result<T>,
    ) -> Result<T, DecodeError> {
        let function = if operation == Operation::Decode { "decode" } else { "encode" };
        let error = |why: &dyn std::fmt::Display| {
            DecodeError::new(Layer::Script, format!("{}.{function}: {why}", self.name).trim_start_matches('.'))
        };
        let overtime = &self.overtimes[operation as usize];
        if overtime.exceeds(MAX_FUNCTION_OVERTIME) || self.script.overtime.exceeds(MAX_SCRIPT_OVERTIME) {
            return Err(error(&"it is stopped, because earlier calls took too long"));
        }

        let started = Instant::now();
        let mut missing_value = None;
        let result = self.script.with_sandbox(|sandbox| {
            sandbox.run(input_bytes, |lua| {
                let table = message.state.to_message_table(lua, message.dir)?;
                table.raw_set("dir", message.dir.as_str())?;
                table.raw_set("header", message.header.map(|header| lua.create_string(header)).transpose()?)?;
                let result: Value = lua.scope(|scope| {
                    let value = scope.create_function_mut(|lua, name: String| {
                        let values = message.values.ok_or_else(|| mlua::Error::runtime("there are no values here"))?;
                        match values.named(&name, Layer::Script) {
                            Ok(bytes) => lua.create_string(bytes),
                            Err(error) => Err(mlua::Error::runtime(&missing_value.insert(error).why)),
                        }
                    })?;
                    table.raw_set("value", value)?;
                    sandbox.function(&self.name, function)?.call((input(lua)?, &table))
                })?;
                let converted = output(&result)?;
                message.state.update(&table, message.dir)?;
                Ok(converted)
            })
        });

        // One call counts no more than its limit, since the machine may have slept meanwhile.
        let took = started.elapsed().min(sandbox::time_limit(input_bytes));
        overtime.add_call(took, input_bytes);
        self.script.overtime.add_call(took, input_bytes);
        result.map_err(|failed| missing_value.filter(|missing| missing.needs_key).unwrap_or_else(|| error(&failed)))
    }
}

/// Runs `call` with what a chain's context says of the message. Only decoding changes the connection's state.
fn with_message<T>(context: &MessageContext, operation: Operation, call: impl FnOnce(ScriptMessage) -> T) -> T {
    let dir = context.values.map(MessageValues::dir).unwrap_or_default();
    let call_with = |state: &mut ScriptState| call(ScriptMessage { dir, header: None, values: context.values, state });
    match (context.script_state, operation) {
        (Some(state), Operation::Decode) => call_with(&mut state.current.borrow_mut()),
        (Some(state), Operation::Encode) => call_with(&mut state.before.clone()),
        (None, _) => call_with(&mut ScriptState::default()),
    }
}

impl ByteLayer for ScriptLayer {
    fn id(&self) -> Layer {
        Layer::Script
    }

    fn decode<'a>(
        &self,
        encoded: Buffer<'a>,
        context: &MessageContext,
        trace: &mut LayerTrace,
    ) -> Result<Buffer<'a>, DecodeError> {
        let content =
            with_message(context, Operation::Decode, |message| self.transform(Operation::Decode, &encoded, message))?;
        trace.push(Layer::Script, &content);
        Ok(content.into())
    }

    fn encode(&self, content: &[u8], _: &[u8], context: &MessageContext) -> Result<Vec<u8>, DecodeError> {
        with_message(context, Operation::Encode, |message| self.transform(Operation::Encode, content, message))
    }

    /// The original may hold anything that the script leaves out of its content.
    fn can_reuse(&self, _: &[u8], _: &MessageContext) -> bool {
        false
    }
}

impl ValueLayer for ScriptLayer {
    fn id(&self) -> Layer {
        Layer::Script
    }

    fn decode(&self, encoded: Buffer, context: &MessageContext, trace: &mut LayerTrace) -> Result<Json, DecodeError> {
        let input = |lua: &Lua| lua_value_conversion::bytes_to_lua(lua, &encoded);
        let value = with_message(context, Operation::Decode, |message| {
            self.call(Operation::Decode, encoded.len(), message, input, lua_value_conversion::json_from_lua)
        })?;
        trace.push(Layer::Script, value.as_bytes());
        Ok(value)
    }

    fn encode(&self, value: &Json, _: &[u8], context: &MessageContext) -> Result<Vec<u8>, DecodeError> {
        let input = |lua: &Lua| lua_value_conversion::json_to_lua(lua, &value.value());
        with_message(context, Operation::Encode, |message| {
            self.call(Operation::Encode, value.as_bytes().len(), message, input, lua_value_conversion::bytes_from_lua)
        })
    }
}

#[cfg(test)]
mod tests;
