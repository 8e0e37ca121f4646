//! Finds the secrets in free text that need no key to be recognised: JWTs, bearer tokens, a URL's password and e-mail
//! addresses.

use std::sync::LazyLock;

use regex::Regex;

use super::{visitor::Visitor, walker::Walker};
use crate::{
    model::Splice,
    scrub::{
        base64::MIN_BASE64_BYTES,
        secret_class::{SecretClass, TextKind},
        text_predicates::{advance_past, static_regex},
    },
};

/// Any of those secrets. Each alternative captures just the secret.
static EVIDENT_SECRET: LazyLock<Regex> = LazyLock::new(|| {
    let jwt = r"(eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*)";
    let bearer_token = r"Bearer ([\w.~+/=-]*\d[\w.~+/=-]*)";
    let url_password = r"://[\w.%+-]*:([\w.%+~!$*=-]+)@";
    static_regex(&format!("(?-u){jwt}|{bearer_token}|{url_password}|{}", email_pattern()))
});

/// A word in which percent-encoding hides a separator, a quote, an `@` or more percent-encoding.
static PERCENT_ENCODED_WORD: LazyLock<Regex> =
    LazyLock::new(|| static_regex(r"(?-u)[\w.~+*!%-]*%(?i:3A|3D|3E|40|25|22)[\w.~+*!%-]*(?:[:,]%22[\w.~+*!%-]*)*"));

/// The regular expression for an e-mail address in any script.
fn email_pattern() -> String {
    // Any character outside ASCII but for spaces and punctuation, and the ways to escape one.
    let non_ascii = r"(?u:[^\x00-\x7F\s\p{P}])";
    let escaped = concat!(
        r"(?i:%[89a-f]\w|\\u(?:00[89a-f]|0[1-9a-f]\w|[1-9a-f]\w\w)\w",
        r"|&#\d{3,5};|&\w(?:acute|grave|circ|uml|tilde|cedil);)"
    );
    let word = format!(r"(?:[\w.+-]|{non_ascii}|{escaped})+");
    // A domain starts with a letter, unlike the end of `icon@2x.png`, or is a number such as that of `163.com`.
    let domain = format!(r"(?:[a-zA-Z]|{non_ascii})(?:[\w.-]|{non_ascii})*|\d{{3}}");
    let top_level_domain = format!(r"[a-zA-Z]{{2,}}|{non_ascii}{{2,}}");
    // The `u'` and `b'` of Python's strings are no part of an address, as the `o'` of `o'brien` is.
    format!(r"(?:\b[ub]')?({word}(?:(?u:['’・]){word})*@(?:{domain})\.(?:{top_level_domain}))")
}

impl<V: Visitor> Walker<'_, V> {
    /// Walks a stretch of free text in which no key names a secret.
    pub(super) fn walk_unlabelled(&mut self, text: &str, kind: TextKind) -> Option<String> {
        if !self.is_parsing || !text.contains('%') {
            return self.walk_evident_secrets(text, kind);
        }

        let mut splice = Splice::new(text);
        let mut rest = text;
        for word in PERCENT_ENCODED_WORD.find_iter(text).map(|found| found.as_str()) {
            // A word that stays is searched with its neighbours, since a secret may continue into them.
            if let Some(scrubbed) = self.walk_percent_encoded(None, word) {
                let before = advance_past(&mut rest, word);
                splice.put(before, self.walk_evident_secrets(before, kind));
                splice.put(word, Some(scrubbed));
            }
        }
        splice.put(rest, self.walk_evident_secrets(rest, kind));
        splice.finish()
    }

    /// Takes each match of [`EVIDENT_SECRET`] for a token, and searches the text between them.
    fn walk_evident_secrets(&mut self, text: &str, kind: TextKind) -> Option<String> {
        let may_have_token = || text.len() >= MIN_BASE64_BYTES && (text.contains("eyJ") || text.contains("Bearer "));
        if !text.contains('@') && !may_have_token() {
            return self.visitor.visit_text(text, kind);
        }

        let mut splice = Splice::new(text);
        let mut rest = text;
        for captures in EVIDENT_SECRET.captures_iter(text) {
            let Some(secret) = captures.iter().skip(1).flatten().next() else { continue };
            let before = advance_past(&mut rest, secret.as_str());
            splice.put(before, self.walk_base64_words(before, kind));
            splice.put(secret.as_str(), self.visitor.visit_secret(SecretClass::Token, secret.as_str()));
        }
        splice.put(rest, self.walk_base64_words(rest, kind));
        splice.finish()
    }
}
