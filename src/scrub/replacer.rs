//! The visitor of the second pass, which returns a placeholder for each secret that the walker shows it.

use super::{
    base64::{self, MIN_BASE64_BYTES, is_base64_letter},
    index::{KnownSecret, PlaceholderFormat, SecretIndex},
    report::{Omission, ScrubReport},
    secret_class::{SecretClass, TextKind},
    text_predicates::{find_runs, is_number},
    walk::Visitor,
};
use crate::{
    decode::{
        Games,
        layers::{LayerTrace, to_base64},
    },
    model::{Layer, Splice},
};

/// Fewer bytes than this cannot be a game's ciphertext with its key.
const MIN_CIPHERTEXT_BYTES: usize = 40;

/// What stands in place of a text that may or may not be secret.
const WITHHELD_TEXT: &str = "…";

/// Where no key can be trusted, a JSON number of this many digits is taken for an id.
const MIN_ID_DIGITS: usize = 6;

/// A strict scrubber takes this many digits in a row, within a string, for an id.
const MIN_ID_DIGITS_IN_TEXT: usize = 5;

pub(super) struct Replacer<'a> {
    pub(super) secrets: &'a SecretIndex,
    pub(super) games: &'a Games,
    /// Whether to withhold values that no key accounts for, because not all records were collected from.
    pub(super) is_strict: bool,
    pub(super) report: &'a mut ScrubReport,
}

impl Visitor for Replacer<'_> {
    fn visit_secret(&mut self, class: SecretClass, value: &str) -> Option<String> {
        self.report.count_replacement(class);
        Some(match self.secrets.get(value) {
            Some(secret) => secret.placeholder.into(),
            None => PlaceholderFormat::of(class, value).for_uncollected(),
        })
    }

    #[inline]
    fn visit_text(&mut self, text: &str, kind: TextKind) -> Option<String> {
        if self.is_strict && kind.is_value() && !is_date_or_count(text) {
            return Some(WITHHELD_TEXT.into());
        }
        self.replace_known(text, kind)
    }

    fn visit_whole_text(&mut self, text: &str) -> Option<String> {
        let secret = self.secrets.get_distinctive(text)?;
        Some(self.count(secret))
    }

    #[inline]
    fn visit_number(&mut self, number: &str, kind: TextKind) -> Option<String> {
        if let Some(secret) = self.secrets.get_number(number, kind) {
            return Some(self.count(secret));
        }
        let may_be_id = self.is_strict && kind == TextKind::Value && number.len() >= MIN_ID_DIGITS && is_number(number);
        may_be_id.then(|| PlaceholderFormat::of(SecretClass::Id, number).for_uncollected())
    }

    fn visit_unnamed_text(&mut self, text: &str) -> Option<String> {
        if text.is_empty() {
            return None;
        }
        if let Some(placeholder) = self.visit_whole_text(text) {
            return Some(placeholder);
        }
        self.report.count_omission(Omission::Unnamed);
        Some(WITHHELD_TEXT.into())
    }

    fn visit_unnamed_number(&mut self, number: &str) -> Option<String> {
        if number.trim_start_matches('-').len() < MIN_ID_DIGITS {
            return None;
        }
        self.report.count_omission(Omission::Unnamed);
        // Zero fits a field of any width.
        Some("0".into())
    }

    #[inline]
    fn contains_secret(&mut self, text: &str) -> bool {
        self.secrets.replace(text, TextKind::Mention, drop).is_some()
    }

    fn omit(&mut self, omission: Omission) -> bool {
        self.report.count_omission(omission);
        true
    }
}

impl Replacer<'_> {
    /// Replaces the known secrets in a text, and in any base64 within a value. Returns `None` if there are none.
    #[inline]
    pub(super) fn replace_known(&mut self, text: &str, kind: TextKind) -> Option<String> {
        let replaced = self.secrets.replace(text, kind, |class| self.report.count_replacement(class));
        if !kind.is_value() {
            return replaced;
        }
        self.replace_in_base64_words(replaced.as_deref().unwrap_or(text)).or(replaced)
    }

    /// Counts one replacement, and returns its placeholder.
    fn count(&mut self, secret: KnownSecret) -> String {
        self.report.count_replacement(secret.class);
        secret.placeholder.into()
    }

    fn replace_in_base64_words(&mut self, text: &str) -> Option<String> {
        let mut splice = Splice::new(text);
        for letters in find_runs(text, MIN_BASE64_BYTES, |&byte| is_base64_letter(byte)) {
            let max_padding = letters.len().next_multiple_of(4) - letters.len();
            let padding = text[letters.end..].bytes().take(max_padding).take_while(|&byte| byte == b'=').count();
            let word = &text[letters.start..letters.end + padding];
            splice.put(word, self.replace_in_base64(word));
        }
        splice.finish()
    }

    /// Replaces the known secrets in the base64 of text. The base64 of binary data is emptied if it holds one, or if it
    /// is a game's ciphertext.
    fn replace_in_base64(&mut self, word: &str) -> Option<String> {
        let bytes = base64::try_decode(word)?;
        if let Ok(text) = str::from_utf8(&bytes) {
            return Some(to_base64(self.replace_known(text, TextKind::Value)?.as_bytes()));
        }

        let is_ciphertext = bytes.len() >= MIN_CIPHERTEXT_BYTES
            && (self.is_game_ciphertext(word, word.as_bytes()) || self.is_game_ciphertext(word, &bytes));
        if is_ciphertext || self.binary_holds_secret(&bytes) { self.visit_bytes(word) } else { None }
    }

    /// Whether `payload`, which is `word` or its bytes, may be a game's ciphertext. A profile that `--profile` named
    /// claims every payload, so a claim that decrypted nothing counts only if the word looks random.
    fn is_game_ciphertext(&self, word: &str, payload: &[u8]) -> bool {
        self.games.iter().any(|game| {
            let mut trace = LayerTrace::default();
            let Some(result) = game.codec().read_loose(payload, &mut trace) else { return false };
            let hides_content = |&layer: &Layer| layer.is_incompressible() || layer == Layer::Obfuscation;
            (result.is_ok() && trace.layers.iter().any(hides_content)) || base64::looks_random(word)
        })
    }

    fn binary_holds_secret(&self, bytes: &[u8]) -> bool {
        if let Some(content) = base64::try_decompress(bytes) {
            return self.secrets.replace(&String::from_utf8_lossy(&content), TextKind::Vocabulary, drop).is_some();
        }
        // A short name turns up in random bytes by chance. A ticket or a UUID is itself the hex of some bytes.
        self.secrets.contains_long_secret(bytes) || self.secrets.contains_long_secret(hex::encode(bytes).as_bytes())
    }
}

/// Whether a text has no letters and no long number, and so cannot be a secret.
fn is_date_or_count(text: &str) -> bool {
    text.is_ascii()
        && !text.contains(|character: char| character.is_ascii_alphabetic())
        && text.split(|character: char| !character.is_ascii_digit()).all(|digits| digits.len() < MIN_ID_DIGITS_IN_TEXT)
}
