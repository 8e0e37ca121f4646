//! jq's builtins that are written in Rust. `builtins.jq` has those written in jq, and jaq supplies the rest.

use jaq_core::{
    Bind, Cv, RunPtr, ValX,
    box_iter::box_once,
    data::JustLut,
    native::{self, Fun, bome, unary, v as variables},
};
use jaq_std::ValT as _;

use super::{
    number, paths, regexp,
    value::{Result, Value},
};
use crate::model::Json;

/// Tells jaq that filters work on our [`Value`], and need no other data.
pub(super) type Data = JustLut<Value>;

/// Each builtin that is written in Rust, with its name and its parameters.
pub(super) fn natives() -> impl Iterator<Item = Fun<Data>> {
    let filters = |count: usize| vec![Bind::Fun(()); count].into_boxed_slice();
    let natives: Vec<native::Filter<RunPtr<Data>>> = vec![
        ("_update", filters(2), |call| box_once(update(call))),
        ("_last_or_null", filters(1), |(mut context, input)| {
            let (filter, context) = context.pop_fun();
            box_once(filter.run((context, input)).try_fold(Value::Null, |_, output| output))
        }),
        ("_test", variables(2), |call| {
            bome(with_two_arguments(call, |text, pattern, flags| regexp::test(&text, pattern, flags)))
        }),
        ("_cut", variables(2), |call| {
            bome(with_two_arguments(call, |text, pattern, flags| regexp::split_at_matches(&text, pattern, flags)))
        }),
        ("setpath", variables(2), |call| bome(with_two_arguments(call, set_path))),
        ("delpaths", variables(1), |call| unary(call, delete_paths)),
        ("null", variables(0), |_| bome(Ok(Value::Null))),
        ("nan", variables(0), |_| bome(Ok(f64::NAN.into()))),
        ("infinite", variables(0), |_| bome(Ok(f64::INFINITY.into()))),
        ("type", variables(0), |(_, input)| bome(Ok(input.type_name().into()))),
        ("length", variables(0), |(_, input)| bome(length(input))),
        ("tojson", variables(0), |(_, input)| bome(Ok(input.to_string().into()))),
        ("fromjson", variables(0), |(_, input)| bome(from_json(&input))),
        ("tonumber", variables(0), |(_, input)| bome(to_number(input))),
        ("has", variables(1), |call| unary(call, has)),
        ("contains", variables(1), |call| unary(call, contains)),
        ("indices", variables(1), |call| unary(call, indices)),
        ("bsearch", variables(1), |call| unary(call, binary_search)),
        ("decode_base64", variables(0), |(_, input)| bome(decode_base64(&input))),
    ];
    natives.into_iter().map(native::run::<Data>)
}

/// Calls a builtin that takes two arguments besides its input.
fn with_two_arguments((mut context, input): Cv<Data>, function: impl Fn(Value, &Value, &Value) -> Result) -> Result {
    let second = context.pop_var();
    let first = context.pop_var();
    function(input, &first, &second)
}

/// Runs `targets |= change`: each target becomes the first output of `change`, or is deleted if there is none.
fn update<'a>((mut context, mut value): Cv<'a, Data>) -> ValX<'a, Value> {
    let (change, change_context) = context.pop_fun();
    let (targets, targets_context) = context.pop_fun();
    let mut paths = Vec::new();
    for target in targets.paths((targets_context, (value.clone(), Default::default()))) {
        let (_, steps) = target?;
        let mut path: Vec<Value> = steps.iter().cloned().collect();
        path.reverse();
        paths.push(path);
    }
    let mut deleted = Vec::new();
    for path in &paths {
        let old = value.get_path(path)?;
        // While `value` shares it, `change` would have to copy it, which makes `.list += [$x]` in a loop quadratic.
        let is_built = matches!(old, Value::Array(_) | Value::Object(_)) && old.source_text().is_none();
        if is_built && !matches!(path.last(), Some(Value::Object(_))) {
            value.set_path(path, Value::Null)?;
        }
        match change.run((change_context.clone(), old)).next() {
            Some(new) => {
                value.set_path(path, new?)?;
            }
            None => deleted.push(path.as_slice()),
        }
    }
    value.delete_paths(&deleted)?;
    Ok(value)
}

fn set_path(mut value: Value, path: &Value, new: &Value) -> Result {
    value.set_path(path.as_items()?, new.clone())?;
    Ok(value)
}

fn delete_paths(mut value: Value, paths: Value) -> Result {
    let paths = paths.as_items()?.iter().map(Value::as_items).collect::<Result<Vec<_>>>()?;
    value.delete_paths(&paths)?;
    Ok(value)
}

fn length(value: Value) -> Result {
    match &value {
        Value::Null => Ok(0_usize.into()),
        Value::Bool(_) => Err(value.error("has no length")),
        Value::Number(_) if value < 0_usize.into() => -value,
        Value::Number(_) => Ok(value),
        Value::String(text) => Ok(text.chars().count().into()),
        Value::Array(array) => Ok(array.members().len().into()),
        Value::Object(object) => Ok(object.members().len().into()),
    }
}

fn from_json(text: &Value) -> Result {
    match Json::parse(text.as_text()?.to_owned()) {
        Ok(json) => Ok(Value::from_json(json)),
        Err(why) => Err(text.error(&format!("is not JSON: {why}"))),
    }
}

fn to_number(value: Value) -> Result {
    let number = match &value {
        Value::Number(_) => return Ok(value),
        Value::String(text) => number::parse_literal(text),
        _ => None,
    };
    number.map(Value::Number).ok_or_else(|| value.error("cannot be parsed as a number"))
}

fn has(value: Value, key: Value) -> Result {
    match (&value, &key, key.as_f64()) {
        (Value::Null, ..) => Ok(false.into()),
        (Value::Object(object), Value::String(key), _) => Ok(object.members().contains_key(key).into()),
        (Value::Array(array), _, Some(index)) => Ok((0.0..array.members().len() as f64).contains(&index).into()),
        _ => Err(value.error(&format!("cannot have the key {}", key.describe()))),
    }
}

fn contains(whole: Value, part: Value) -> Result {
    if whole.type_name() != part.type_name() {
        return Err(whole.error(&format!("cannot contain {}", part.describe())));
    }
    Ok(is_within(&part, &whole).into())
}

fn is_within(part: &Value, whole: &Value) -> bool {
    match (part, whole) {
        (Value::String(part), Value::String(whole)) => whole.contains(part.as_str()),
        (Value::Array(part), Value::Array(whole)) => {
            part.members().iter().all(|wanted| whole.members().iter().any(|item| is_within(wanted, item)))
        }
        (Value::Object(part), Value::Object(whole)) => {
            let whole = whole.members();
            part.members().iter().all(|(key, wanted)| whole.get(key).is_some_and(|value| is_within(wanted, value)))
        }
        _ => part == whole,
    }
}

fn indices(value: Value, wanted: Value) -> Result {
    match (&value, &wanted) {
        (Value::String(text), Value::String(wanted)) => {
            let text: Vec<char> = text.chars().collect();
            let wanted: Vec<char> = wanted.chars().collect();
            Ok(paths::occurrences(&text, &wanted))
        }
        (Value::Array(_), Value::Array(_)) => value.get(&wanted),
        (Value::Array(array), _) => Ok(paths::occurrences(array.members(), &[wanted])),
        _ => value.get(&wanted),
    }
}

fn binary_search(sorted: Value, wanted: Value) -> Result {
    Ok(match sorted.as_items()?.binary_search(&wanted) {
        Ok(position) => position.into(),
        Err(gap) => (-1 - gap as isize).into(),
    })
}

/// Decodes base64. Unlike jaq's builtin, this accepts base64 without its padding.
fn decode_base64(text: &Value) -> Result {
    match base64_simd::forgiving_decode_to_vec(text.as_text()?.as_bytes()) {
        Ok(bytes) => Ok(Value::from_utf8_bytes(bytes)),
        Err(_) => Err(text.error("is not base64")),
    }
}
