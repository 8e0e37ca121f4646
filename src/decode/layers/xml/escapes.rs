//! Reads and writes XML's predefined entities and character references.

/// The longest reference between its `&` and its `;`, with a few zeros in front of its number.
const MAX_REFERENCE_BYTES: usize = 12;

/// Appends what `escaped` stands for. Any other entity stays as it is written.
pub(super) fn unescape(escaped: &str, out: &mut String) {
    let mut pieces = escaped.split('&');
    out.push_str(pieces.next().unwrap_or_default());
    for piece in pieces {
        let end = piece.bytes().take(MAX_REFERENCE_BYTES + 1).position(|byte| byte == b';');
        if let Some(end) = end
            && let Some(character) = parse_reference(&piece[..end])
        {
            out.push(character);
            out.push_str(&piece[end + 1..]);
        } else {
            out.push('&');
            out.push_str(piece);
        }
    }
}

fn parse_reference(name: &str) -> Option<char> {
    match name {
        "lt" => Some('<'),
        "gt" => Some('>'),
        "amp" => Some('&'),
        "quot" => Some('"'),
        "apos" => Some('\''),
        _ => match name.strip_prefix("#x") {
            Some(digits) => char::from_u32(u32::from_str_radix(digits, 16).ok()?),
            None => char::from_u32(name.strip_prefix('#')?.parse().ok()?),
        },
    }
}

/// Appends `text` as an element's text, or as the value of an attribute that is within `quote`s.
pub(super) fn escape(text: &str, quote: Option<char>, out: &mut String) {
    for character in text.chars() {
        match character {
            '<' => out.push_str("&lt;"),
            '>' => out.push_str("&gt;"),
            '&' => out.push_str("&amp;"),
            '"' if quote == Some('"') => out.push_str("&quot;"),
            '\'' if quote == Some('\'') => out.push_str("&apos;"),
            '\t' | '\n' if quote.is_none() => out.push(character),
            // A parser would drop a carriage return, and make a space of the others in an attribute.
            '\0'..' ' => out.push_str(&format!("&#{};", u32::from(character))),
            _ => out.push(character),
        }
    }
}
