//! The regular-expression builtins that underlie jq's `test`, `match`, `capture`, `scan`, `splits`, `sub` and `gsub`.

use std::{cell::RefCell, rc::Rc};

use regex::{Captures, Regex, RegexBuilder};

use super::value::{Error, Result, Value};
use crate::decode::RecentMap;

thread_local! {
    /// The regular expressions that were used last, by pattern and flags. Compiling costs far more than matching.
    static COMPILED: RefCell<RecentMap<(String, String), Rc<Regex>, 16>> = RefCell::default();
}

pub(super) fn test(text: &Value, pattern: &Value, flags: &Value) -> Result {
    Ok(compile(pattern.as_text()?, flag_letters(flags)?)?.is_match(text.as_text()?).into())
}

/// Cuts a string into an array of the text before each match, jq's object for that match, and the text after the last.
pub(super) fn split_at_matches(text: &Value, pattern: &Value, flags: &Value) -> Result {
    let text = text.as_text()?;
    let flags = flag_letters(flags)?;
    let regex = compile(pattern.as_text()?, flags)?;
    let mut pieces = Vec::new();
    // Where the last match ended, in bytes and in characters.
    let mut end = 0;
    let mut end_offset = 0;
    for captures in regex.captures_iter(text) {
        let whole = captures.get_match();
        if whole.is_empty() && flags.contains('n') {
            continue;
        }
        let before = &text[end..whole.start()];
        let offset = end_offset + before.chars().count();
        pieces.push(before.into());
        pieces.push(match_object(&regex, &captures, offset));
        end = whole.end();
        end_offset = offset + whole.as_str().chars().count();
        if !flags.contains('g') {
            break;
        }
    }
    pieces.push(text[end..].into());
    Ok(Value::array(pieces))
}

/// jq's object for one match. `offset` is where the match starts, in characters.
fn match_object(regex: &Regex, captures: &Captures, offset: usize) -> Value {
    let whole = captures.get_match();
    let mut groups = Vec::new();
    for (group, name) in captures.iter().zip(regex.capture_names()).skip(1) {
        let name = ("name", name.map_or(Value::Null, Value::from));
        groups.push(match group {
            Some(group) => {
                let before = &whole.as_str()[..group.start() - whole.start()];
                Value::object_of([
                    ("offset", (offset + before.chars().count()).into()),
                    ("length", group.as_str().chars().count().into()),
                    ("string", group.as_str().into()),
                    name,
                ])
            }
            None => Value::object_of([
                ("offset", (-1_isize).into()),
                ("string", Value::Null),
                ("length", 0_usize.into()),
                name,
            ]),
        });
    }
    Value::object_of([
        ("offset", offset.into()),
        ("length", whole.as_str().chars().count().into()),
        ("string", whole.as_str().into()),
        ("captures", Value::array(groups)),
    ])
}

fn flag_letters(flags: &Value) -> Result<&str> {
    if *flags == Value::Null { Ok("") } else { flags.as_text() }
}

fn compile(pattern: &str, flags: &str) -> Result<Rc<Regex>> {
    let key = (pattern.to_owned(), flags.to_owned());
    if let Some(regex) = COMPILED.with_borrow(|compiled| compiled.get(&key).cloned()) {
        return Ok(regex);
    }
    if let Some(flag) = flags.chars().find(|flag| !"gnixsmp".contains(*flag)) {
        return Err(Error::str(format_args!("{flag} is not a supported flag of a regular expression")));
    }
    let regex = RegexBuilder::new(pattern)
        .case_insensitive(flags.contains('i'))
        .ignore_whitespace(flags.contains('x'))
        .dot_matches_new_line(flags.contains(['m', 'p']))
        .build()
        .map_err(Error::str)?;
    let regex = Rc::new(regex);
    COMPILED.with_borrow_mut(|compiled| compiled.insert(key, regex.clone()));
    Ok(regex)
}
