//! A `Content-Type` or `Content-Disposition` value, with its parameters.

use std::borrow::Cow;

/// A header value of the form `type/subtype; name=value; name="value"`.
///
/// Games send values that a strict parser refuses, such as an unquoted boundary with `=` in it, so nothing is refused.
#[derive(Clone, Copy, Debug)]
pub struct MediaType<'a> {
    essence: &'a str,
    parameters: &'a str,
}

impl<'a> MediaType<'a> {
    pub fn new(header_value: &'a str) -> Self {
        let (essence, parameters) = header_value.split_once(';').unwrap_or((header_value, ""));
        Self { essence: essence.trim(), parameters }
    }

    /// The part before the parameters, such as `text/html`, in the case that it was sent in.
    pub fn essence(&self) -> &'a str {
        self.essence
    }

    /// Whether the part before the parameters is `essence`, in any letter case.
    pub fn is(&self, essence: &str) -> bool {
        self.essence.eq_ignore_ascii_case(essence)
    }

    /// The value of the first parameter with the `wanted` name, in any letter case, without its quotes.
    pub fn parameter(&self, wanted: &str) -> Option<Cow<'a, str>> {
        let mut rest = self.parameters;
        while let Some((before, after)) = rest.split_once('=') {
            // Anything up to a `;` was a parameter with no value.
            let name = before.rsplit(';').next().unwrap_or(before).trim();
            let (value, remainder) = split_value(after.trim_start());
            if name.eq_ignore_ascii_case(wanted) {
                return Some(value);
            }
            rest = remainder;
        }
        None
    }
}

/// The parameter value that `text` starts with, and what follows it.
fn split_value(text: &str) -> (Cow<'_, str>, &str) {
    let Some(quoted) = text.strip_prefix('"') else {
        let (value, rest) = text.split_once(';').unwrap_or((text, ""));
        return (value.trim_end().into(), rest);
    };
    let mut value = String::new();
    let mut characters = quoted.chars();
    while let Some(character) = characters.next() {
        match character {
            '"' => break,
            // Windows clients send paths with bare backslashes, so only a quote or a backslash counts as escaped.
            '\\' if characters.as_str().starts_with(['"', '\\']) => value.extend(characters.next()),
            _ => value.push(character),
        }
    }
    (value.into(), characters.as_str())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parameters_are_found_quoted_or_not() {
        let media = MediaType::new(r#"Form-Data ; flag; filename="C:\a; name=\"b\""; NAME = save ;boundary==_x="#);
        assert!(media.is("form-data"));
        assert_eq!(media.parameter("filename").unwrap(), r#"C:\a; name="b""#);
        assert_eq!(media.parameter("name").unwrap(), "save");
        assert_eq!(media.parameter("boundary").unwrap(), "=_x=");
        assert_eq!(media.parameter("flag"), None);
    }
}
