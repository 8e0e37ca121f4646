//! How a query spells a path into a body (`.data.room_id`, `..cardId`, `.list[0]`, `."odd key"`) and a quoted text.

use crate::model::{BodyPath, Json, PathSegment};

/// Returns a key or a value as a query must spell it: in quotes, unless it is a plain word.
pub fn quote(text: &str) -> String {
    let is_word_character = |character: char| character.is_alphanumeric() || "_-$".contains(character);
    if !text.is_empty() && text.chars().all(is_word_character) {
        return text.to_owned();
    }
    Json::from_serialize(text).to_string()
}

/// Parses the quoted text at the start of `text`, and returns it with what follows. Returns `None` if `text` does not
/// start with a quote. A backslash stands for itself unless JSON gives it a meaning.
pub(super) fn unquote(text: &str) -> Option<Result<(String, &str), String>> {
    let quote = text.chars().next().filter(|first| matches!(first, '"' | '\''))?;
    let mut is_escaped = false;
    for (position, character) in text.char_indices().skip(1) {
        if character == quote && !is_escaped {
            let as_json = serde_json::from_str(&text[..=position]);
            let content = as_json.unwrap_or_else(|_| text[1..position].replace("\\\"", "\""));
            return Some(Ok((content, &text[position + 1..])));
        }
        is_escaped = character == '\\' && !is_escaped && quote == '"';
    }
    Some(Err("this quote is never closed".into()))
}

/// Parses a path that is a whole argument: `.data.packs` as in a query, or `/data/packs` as in a finding. The first dot
/// or slash may be left out, and one alone is the whole body. `*` is any key, and a number is a key or a position.
pub fn parse_path_argument(text: &str) -> Result<BodyPath, String> {
    let segment = |key: &str| if key == "*" { PathSegment::any() } else { PathSegment::key_or_index(key) };
    let text = text.trim();
    if text.is_empty() {
        return Err("give a path such as .data.packs or /data/packs".into());
    }
    let is_dotted = text.starts_with(['.', '[']);
    if text == "." {
        return Ok(BodyPath::from_iter([]));
    }
    if !is_dotted && text.contains('/') {
        let keys = text.split('/').filter(|key| !key.is_empty());
        return Ok(keys.map(|key| segment(&key.replace("~1", "/").replace("~0", "~"))).collect());
    }

    let dotted = if is_dotted { text.to_owned() } else { format!(".{text}") };
    let (path, rest) = parse_path(&dotted)?;
    if !rest.is_empty() {
        return Err(format!("{rest:?} is no part of a path; put an unusual key in double quotes"));
    }
    let widen = |plain: &PathSegment| {
        if *plain == PathSegment::key(plain.text()) { segment(plain.text()) } else { plain.clone() }
    };
    Ok(path.segments().iter().map(widen).collect())
}

/// Parses the path at the start of `text`, and returns it with what follows.
pub(super) fn parse_path(mut text: &str) -> Result<(BodyPath, &str), String> {
    let mut segments = Vec::new();
    loop {
        if let Some(inside) = text.strip_prefix(".[").or_else(|| text.strip_prefix('[')) {
            let (index, rest) = inside.split_once(']').ok_or("this [ is never closed")?;
            // Keys look through arrays anyway, so `[]` and `[*]` add nothing.
            if !matches!(index, "" | "*") {
                let segment = PathSegment::index(index);
                segments.push(segment.ok_or_else(|| format!("{index:?} is not a position in an array"))?);
            }
            text = rest;
        } else if let Some(after_dots) = text.strip_prefix("..") {
            let (key, rest) = parse_key(after_dots)?;
            segments.push(PathSegment::key_at_any_depth(&key));
            text = rest;
        } else if let Some(after_dot) = text.strip_prefix('.') {
            let (key, rest) = parse_key(after_dot)?;
            segments.push(PathSegment::key(&key));
            text = rest;
        } else {
            return Ok((BodyPath::from_iter(segments), text));
        }
    }
}

/// Parses the quoted or bare key at the start of `text`, and returns it with what follows.
fn parse_key(text: &str) -> Result<(String, &str), String> {
    if let Some(quoted) = unquote(text) {
        return quoted;
    }

    let end = text.find(|character: char| character.is_whitespace() || ".[=!<>()".contains(character));
    let (key, rest) = text.split_at(end.unwrap_or(text.len()));
    if key.is_empty() {
        return Err("a key must follow the dot, as in .data.room_id".into());
    }
    if key.contains(':') {
        return Err("a field is compared with =, as in .data.room_id=12345".into());
    }
    Ok((key.into(), rest))
}
