//! Rewrites two spellings that jq reads and jaq's lexer does not: `.5`, and a surrogate pair in a string.

/// Returns `code` with `.5` written as `0.5`, and each escaped surrogate pair as its character.
pub(super) fn normalize_literals(code: &str) -> String {
    let mut normalized = String::new();
    // What is open: `"` for a string, `#` for a comment, and `(` for code in parentheses or in a string's `\(`.
    let mut open = Vec::new();
    let mut rest = code;
    while let Some(character) = rest.chars().next() {
        let mut length = character.len_utf8();
        match (open.last().copied(), character) {
            (Some('"'), '\\') => {
                if let Some(joined) = surrogate_pair(rest) {
                    normalized.push(joined);
                    rest = &rest[PAIR_LENGTH..];
                    continue;
                }
                if rest[1..].starts_with('(') {
                    open.push('(');
                }
                length += rest[1..].chars().next().map_or(0, char::len_utf8);
            }
            (Some('"'), '"') | (Some('#'), '\n') | (Some('('), ')') => open.truncate(open.len() - 1),
            (Some('"' | '#'), _) => {}
            (_, '"' | '#' | '(') => open.push(character),
            (_, '.') => {
                let follows_word = normalized.ends_with(|before: char| before.is_alphanumeric() || before == '.');
                if !follows_word && rest[1..].starts_with(|next: char| next.is_ascii_digit()) {
                    normalized.push('0');
                }
            }
            _ => {}
        }
        normalized.push_str(&rest[..length]);
        rest = &rest[length..];
    }
    normalized
}

const PAIR_LENGTH: usize = r"\ud83c\udfb4".len();

/// The character that `text` starts with, if that is written as two `\u` escapes.
fn surrogate_pair(text: &str) -> Option<char> {
    let escapes = text.get(..PAIR_LENGTH)?;
    serde_json::from_str(&format!("\"{escapes}\"")).ok()
}
