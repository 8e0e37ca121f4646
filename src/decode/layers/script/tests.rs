//! Tests what a script can and cannot do, and compares the replaced library functions with Lua's own.

use proptest::prelude::*;

use super::*;
use crate::testing::{any_json, seeded};

/// Returns a layer whose `decode` has this body, which starts on line 2.
fn layer(body: &str) -> ScriptLayer {
    let source = format!(
        "local function decode(bytes, message)\n{body}\nend\n\
         return {{ a = {{ decode = decode, encode = decode }} }}"
    );
    ScriptLayer::new(&Script::new(&source, 1), "a")
}

fn decode(layer: &ScriptLayer, bytes: &[u8]) -> Result<String, String> {
    let value = ValueLayer::decode(layer, bytes.into(), &MessageContext::default(), &mut LayerTrace::default());
    value.map(|json| json.as_str().into()).map_err(|error| error.why)
}

fn run(body: &str) -> Result<String, String> {
    decode(&layer(body), b"")
}

#[test]
fn a_script_has_only_these_globals() {
    let names = "local names = {} for name in pairs(_G) do names[#names + 1] = name end table.sort(names)";
    assert_eq!(
        run(&format!("{names} return table.concat(names, ' ') .. ' ' .. tostring(string.dump or ('').dump)")).unwrap(),
        "\"_G _VERSION assert error ipairs math next null pairs pcall rawequal rawget rawlen rawset select string \
         table tonumber tostring type utf8 xpcall nil\""
    );
}

#[test]
fn bytecode_is_not_loaded() {
    let error = Script::new("\x1bLuaT", 1).layer_names().unwrap_err();
    assert!(error.message.contains("binary chunk"), "{error}");
}

#[test]
fn whatever_would_run_for_ever_is_stopped() {
    let endless = [
        "while true do end",
        "while true do pcall(function() while true do end end) end",
        "while true do xpcall(function() while true do end end, function() while true do end end) end",
        "return ('a'):rep(60):find(('a*'):rep(30) .. 'b')",
        "return ('a'):rep(1 << 20):gsub('.-b', '')",
        "return ('('):rep(1 << 20):match('%b()')",
        "local long, list = ('a'):rep(1 << 20), {} for i = 1, 1 << 19 do list[i] = long end table.sort(list)",
    ];
    std::thread::scope(|scope| {
        for body in endless {
            scope.spawn(move || {
                let error = run(body).unwrap_err();
                assert!(error.contains("it ran for longer than"), "{body}: {error}");
            });
        }
    });
}

#[test]
fn what_would_take_too_much_is_refused() {
    let holes = "local list = {} for bit = 60, 0, -1 do list[1 << bit] = true end";
    for (body, expected) in [
        ("return ('a'):rep(1 << 30)", "more than 32 MiB"),
        ("local text = 'a' while true do text = text .. text end", "more than 32 MiB"),
        ("return table.move({}, 1, 1 << 60, 2)", "too long"),
        (&format!("{holes} assert(#list > 1 << 40, 'too long') table.insert(list, 1, 0)"), "too long"),
        ("local list = {} list[1] = list return list", "holds itself"),
        ("message.state.log = ('a'):rep(1 << 20) return 1", "its state is larger than 128 KiB"),
        (&format!("return a{}", " or a".repeat(30_000)), "it is longer than 128 KiB"),
        ("message.state.call = error return 1", "its state cannot hold a function"),
    ] {
        let error = run(body).unwrap_err();
        assert!(error.contains(expected), "{body}: {error}");
    }
    assert_eq!(run("return (''):rep(1 << 60)").unwrap(), "\"\"");
}

#[test]
fn a_result_that_is_small_only_in_lua_is_refused() {
    // A large input raises the time limit, which a debug build might otherwise reach first.
    let input = vec![0; 24 << 20];
    for body in [
        "local list = { ('a'):rep(1 << 20) } for _ = 1, 60 do list = { list, list } end return list",
        "return ('\\1'):rep(8 << 20)",
    ] {
        let error = decode(&layer(body), &input).unwrap_err();
        assert!(error.contains("larger than"), "{body}: {error}");
    }
}

#[test]
fn a_table_with_numbers_and_names_has_each_key_once() {
    let body = "return { [2] = {}, [1] = 'number', ['1'] = 'name', a = { 1.5, null, '\\255', 1/0 } }";
    assert_eq!(run(body).unwrap(), r#"{"2":[],"1":"name","a":[1.5,null,{"$bin":"/w=="},{"$float":"inf"}]}"#);
}

#[test]
fn a_function_that_keeps_running_out_of_time_is_not_called_again() {
    let layer = layer("while bytes == '' do end return 1");
    for _ in 0..4 {
        assert!(decode(&layer, b"").unwrap_err().starts_with("a.decode: line 2: it ran for longer than"));
    }
    assert!(decode(&layer, b"fine").unwrap_err().contains("it is stopped"));
}

#[test]
fn a_mistake_is_reported_with_its_line() {
    for (body, expected) in [
        ("\nreturn bytes.a.b", "a.decode: line 3: attempt to index a nil value (field 'a')"),
        (
            "local found = bytes:match('[a')\nreturn found",
            "a.decode: line 2: the pattern is malformed: it ends within a class",
        ),
        ("table.insert({}, 5, 1)", "a.decode: line 2: bad argument #2 to 'insert' (position out of bounds)"),
        ("count = 1", "a.decode: line 2: count is not declared: make it local, or keep it in message.state"),
        ("", "a.decode: it returned nothing"),
    ] {
        assert_eq!(run(body).unwrap_err(), expected);
    }
    assert_eq!(Script::new("local a\nlocal = 1", 7).layer_names().unwrap_err().line, Some(8));
    let error = Script::new("return { a = { decode = error } }", 1).layer_names().unwrap_err();
    assert_eq!(error.message, "the layer a needs a function called encode");
}

#[test]
fn state_is_kept_by_direction_and_a_failed_call_leaves_it_alone() {
    let layer = layer(
        "local own, shared = message.state, message.connection
         own.count, shared.log = (own.count or 0) + 1, (shared.log or '') .. message.dir:sub(1, 1)
         assert(bytes ~= 'bad')
         return own.count .. shared.log",
    );
    let mut state = ScriptState::default();
    let mut call = |dir, bytes: &str| {
        let message = ScriptMessage { dir, header: None, values: None, state: &mut state };
        layer
            .transform(Operation::Decode, bytes.as_bytes(), message)
            .ok()
            .map(|bytes| String::from_utf8(bytes).unwrap())
    };
    let results = [call(Dir::Up, ""), call(Dir::Up, "bad"), call(Dir::Down, ""), call(Dir::Up, "")];
    assert_eq!(results.each_ref().map(Option::as_deref), [Some("1u"), None, Some("1ud"), Some("2udu")]);
}

#[test]
fn values_become_json() {
    assert_eq!(
        run("return { b = { 1, 2.0, null }, a = '\\xff', [10] = {}, [9] = 1 / 0, c = -1 << 63 }").unwrap(),
        r#"{"9":{"$float":"inf"},"10":[],"a":{"$bin":"/w=="},"b":[1,2.0,null],"c":-9223372036854775808}"#
    );
}

/// Calls every pattern function, and joins all that they return.
const PATTERN_CALLS: &str = "local subject, pattern, start = ...
    local results = {}
    local function try(call)
        local returned = table.pack(pcall(call))
        for i = 1, returned[1] and returned.n or 1 do results[#results + 1] = tostring(returned[i]) end
    end
    try(function() return subject:find(pattern, start) end)
    try(function() return subject:find(pattern, start, true) end)
    try(function() return subject:match(pattern, start) end)
    try(function() return subject:gsub(pattern, '<%0%%%1>') end)
    try(function() return subject:gsub(pattern, function(first) return first ~= 'a' and '!' end, 2) end)
    try(function() return subject:gsub(pattern, { a = 'A' }) end)
    try(function() for first, second in subject:gmatch(pattern, start) do try(function() return first, second end) end end)
    return table.concat(results, '|')";

proptest! {
    #![proptest_config(ProptestConfig { cases: 1500, ..seeded() })]

    /// No pattern leaves a capture open. That is always an error here, and in Lua only if the capture is used.
    #[test]
    fn patterns_match_as_in_lua_itself(
        subject in "[aab1 ()^-]{0,8}",
        pattern in r"\^?((a|b|\.|%d|%A|%s|%-|\[ab\]|\[\^a-b\]|\[%d-\]|\[\]a\])[*+?-]?|\(a*\)|\(\.-\)|\(\)|%b\(\)|%f\[%w\]|%1|[)\[%$]){0,4}\$?",
        start in -10..10_i64,
    ) {
        let call = |lua: &Lua| lua.load(PATTERN_CALLS).call::<String>((&*subject, &*pattern, start));
        let ours = Sandbox::load("return {}").unwrap().run(0, call).unwrap();
        prop_assert_eq!(ours, call(&Lua::new()).unwrap());
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_body_that_came_from_a_script_goes_back_unchanged(value in any_json()) {
        let lua = Lua::new();
        let through_lua = |value| lua_value_conversion::json_from_lua(&lua_value_conversion::json_to_lua(&lua, &value).unwrap()).unwrap();
        let once = through_lua(value);
        prop_assert_eq!(through_lua(once.value()), once);
    }
}
