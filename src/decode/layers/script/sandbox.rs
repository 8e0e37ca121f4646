//! A Lua interpreter that can reach nothing outside itself, and whose time and memory are limited.
//!
//! A hook reads the clock between instructions. `prelude.lua` removes or bounds whatever could run for long without one.

use std::{fmt, sync::LazyLock, time::Duration};

use mlua::{Function, HookTriggers, Lua, LuaOptions, MultiValue, StdLib, Table, Value, VmState, chunk::ChunkMode};
use regex::Regex;

use super::{deadline::Deadline, lua_string_patterns};
use crate::model::text;

const PRELUDE: &str = include_str!("prelude.lua");

/// The time that one call may take, and again for each whole MiB of its input.
const TIME_LIMIT: Duration = Duration::from_secs(1);

/// The memory that an interpreter may hold, besides [`MEMORY_PER_INPUT_BYTE`].
const MEMORY_LIMIT: usize = 32 << 20;

/// What a list with a number for each byte of the input takes.
const MEMORY_PER_INPUT_BYTE: usize = 16;

/// The clock is read this often. One instruction may copy or compare all of the memory, so the count must be small.
const INSTRUCTIONS_PER_CHECK: u32 = 100;

/// Compiling cannot be interrupted, and its time can grow with the square of the length, as for a long chain of `or`.
const MAX_SOURCE_BYTES: usize = 128 << 10;

const MAX_MESSAGE_CHARS: usize = 200;

/// Why a script did not load, or one of its functions did not return.
#[derive(Debug)]
pub struct ScriptError {
    pub(super) failure: ScriptFailure,
    /// The profile's line at which the script was, if that is known.
    pub line: Option<usize>,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum ScriptFailure {
    Mistake,
    OutOfTime,
    OutOfMemory,
}

impl fmt::Display for ScriptError {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self.line {
            Some(line) => write!(out, "line {line}: {}", self.message),
            None => out.write_str(&self.message),
        }
    }
}

/// An interpreter that has loaded one script.
pub(super) struct Sandbox {
    lua: Lua,
    deadline: Deadline,
    /// What the script returned.
    layers: Table,
}

impl Sandbox {
    /// Compiles a script and runs its top level, within the same limits as any call.
    pub(super) fn load(source: &str) -> Result<Self, ScriptError> {
        let mut sandbox = Self::new().map_err(|error| describe(&error))?;
        sandbox.layers = sandbox.run(0, |lua| {
            if source.trim_start_matches('\n').len() > MAX_SOURCE_BYTES {
                return Err(mlua::Error::runtime(format!("it is longer than {} KiB", MAX_SOURCE_BYTES >> 10)));
            }
            let Value::Table(layers) = lua.load(source).set_name("=script").set_mode(ChunkMode::Text).call(())? else {
                return Err(mlua::Error::runtime("it must end by returning a table of its layers"));
            };
            forbid_new_globals(lua)?;
            Ok(layers)
        })?;
        Ok(sandbox)
    }

    fn new() -> mlua::Result<Self> {
        let lua = Lua::new_with(StdLib::STRING | StdLib::TABLE | StdLib::MATH | StdLib::UTF8, LuaOptions::default())?;
        let deadline = Deadline::after(TIME_LIMIT);

        let for_pcall = deadline.clone();
        let check_time = lua.create_function(move |_, ()| for_pcall.check())?;
        let for_search = deadline.clone();
        let search =
            lua.create_function(move |lua, request| lua_string_patterns::search_for_lua(lua, request, &for_search))?;
        lua.load(PRELUDE).set_name("=prelude").call::<()>((check_time, search))?;
        lua.globals().raw_set("null", Value::NULL)?;

        let for_hook = deadline.clone();
        let triggers = HookTriggers::new().every_nth_instruction(INSTRUCTIONS_PER_CHECK);
        lua.set_hook(triggers, move |_, place| {
            if for_hook.check().is_ok() {
                return Ok(VmState::Continue);
            }
            let chunk = place.source().short_src.unwrap_or_default();
            Err(mlua::Error::runtime(format!("{chunk}:{}: its time is up", place.current_line().unwrap_or_default())))
        })?;
        Ok(Self { layers: lua.create_table()?, lua, deadline })
    }

    /// Runs `work` within the limits for an input of that size.
    pub(super) fn run<T>(
        &self,
        input_bytes: usize,
        work: impl FnOnce(&Lua) -> mlua::Result<T>,
    ) -> Result<T, ScriptError> {
        let time_limit = time_limit(input_bytes);
        let memory_limit = MEMORY_LIMIT + input_bytes * MEMORY_PER_INPUT_BYTE;
        self.deadline.restart(time_limit);

        self.lua.set_memory_limit(memory_limit).and_then(|_| work(&self.lua)).map_err(|error| {
            let mut error = describe(&error);
            if self.deadline.check().is_err() {
                error.failure = ScriptFailure::OutOfTime;
                error.message = format!("it ran for longer than {}", text::format_duration(time_limit));
            } else if error.failure == ScriptFailure::OutOfMemory {
                error.message = format!("it needs more than {} MiB of memory", memory_limit >> 20);
            }
            error
        })
    }

    /// Returns a layer's `decode` or `encode`.
    pub(super) fn function(&self, layer: &str, function: &str) -> mlua::Result<Function> {
        let mut functions = self.layers.raw_get(layer)?;
        if layer.is_empty()
            && let Some(only) = self.layers.pairs::<Value, Value>().next()
        {
            (_, functions) = only?;
        }
        if let Value::Table(functions) = functions
            && let Value::Function(found) = functions.raw_get(function)?
        {
            return Ok(found);
        }
        Err(mlua::Error::runtime(format!("the layer {layer} needs a function called {function}")))
    }

    /// Returns the names of the script's layers, sorted. Fails if one lacks a function.
    pub(super) fn layer_names(&self) -> Result<Vec<String>, ScriptError> {
        self.run(0, |_| {
            let mut names = Vec::new();
            self.layers.for_each(|name: String, _: Value| {
                self.function(&name, "decode")?;
                self.function(&name, "encode")?;
                names.push(name);
                Ok(())
            })?;
            names.sort();
            Ok(names)
        })
    }
}

/// Returns the time that a call with an input of that size may take.
pub(super) fn time_limit(input_bytes: usize) -> Duration {
    TIME_LIMIT * (1 + (input_bytes >> 20) as u32)
}

/// Makes it an error to create a global variable, which all connections would share.
fn forbid_new_globals(lua: &Lua) -> mlua::Result<()> {
    let refuse = lua.create_function(|_, (_, name, _): (Value, String, MultiValue)| -> mlua::Result<()> {
        Err(mlua::Error::runtime(format!("{name} is not declared: make it local, or keep it in message.state")))
    })?;
    lua.globals().set_metatable(Some(lua.create_table_from([("__newindex", refuse)])?))
}

/// Finds what went wrong in Lua's error, and the innermost line of the script that its message or traceback names.
fn describe(error: &mlua::Error) -> ScriptError {
    static PLACE: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\b(script|prelude):(\d+): ?").expect("it is valid"));

    let (message, line) = match error {
        mlua::Error::CallbackError { traceback, cause } => {
            let inner = describe(cause);
            let outer = describe(&mlua::Error::runtime(traceback));
            return ScriptError { line: inner.line.or(outer.line), ..inner };
        }
        mlua::Error::MemoryError(message) => {
            return ScriptError { failure: ScriptFailure::OutOfMemory, line: None, message: message.clone() };
        }
        mlua::Error::RuntimeError(message) | mlua::Error::SyntaxError { message, .. } => {
            let place = PLACE.captures_iter(message).find(|place| &place[1] == "script");
            (message.clone(), place.and_then(|place| place[2].parse().ok()))
        }
        other => (other.to_string(), None),
    };
    let first_line = PLACE.replace_all(message.lines().next().unwrap_or_default(), "");
    ScriptError { failure: ScriptFailure::Mistake, line, message: text::clip(&first_line, MAX_MESSAGE_CHARS) }
}
