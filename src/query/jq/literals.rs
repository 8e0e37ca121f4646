//! Rewrites two spellings that jq reads and jaq's lexer does not: `.5`, and a surrogate pair in a string.

use super::filter_text_scanner::{Region, SourceScanner};

/// The length of a character that is written as two `\u` escapes.
const PAIR_LENGTH: usize = r"\ud83c\udfb4".len();

/// Returns `code` with `.5` written as `0.5`, and each escaped surrogate pair as its character.
pub(super) fn normalize_literals(code: &str) -> String {
    let mut normalized = String::new();
    let mut scanner = SourceScanner::new(code);
    loop {
        if scanner.is_in_string()
            && let Some(character) = surrogate_pair(scanner.rest)
        {
            normalized.push(character);
            scanner.rest = &scanner.rest[PAIR_LENGTH..];
            continue;
        }

        let Some((region, piece)) = scanner.next_piece() else { return normalized };
        if region == Region::Code && piece == "." {
            let follows_word = normalized.ends_with(|before: char| before.is_alphanumeric() || before == '.');
            if !follows_word && scanner.rest.starts_with(|next: char| next.is_ascii_digit()) {
                normalized.push('0');
            }
        }
        normalized.push_str(piece);
    }
}

/// The character that `text` starts with, if that is written as two `\u` escapes.
fn surrogate_pair(text: &str) -> Option<char> {
    let escapes = text.get(..PAIR_LENGTH).filter(|escapes| escapes.starts_with(r"\u"))?;
    serde_json::from_str(&format!("\"{escapes}\"")).ok()
}
