//! Compiles a query's words, wildcards and regular expressions. All of them ignore letter case.

use std::ops::Range;

use regex::bytes::{Regex, RegexBuilder};
use regex_syntax::hir::{ClassUnicode, ClassUnicodeRange};

use crate::{model::Glob, store::IndexQuery};

/// A compiled word, wildcard or regular expression.
#[derive(Clone, Debug)]
pub(super) struct TextPattern {
    regex: Regex,
    /// What the store's index must find in a block for one of its texts to match.
    pub(super) index_query: IndexQuery,
    /// Matches a text of many lines whenever `regex` matches one of them. `None` if no regex is sure to.
    lines_regex: Option<Regex>,
}

impl TextPattern {
    /// Matches `word` anywhere in a text, either as it was typed or as JSON spells it inside a string.
    pub(super) fn word(word: &str) -> Result<Self, String> {
        let mut spellings = vec![word.to_owned(), json_spelling(word)];
        spellings.dedup();
        let alternatives: Vec<String> = spellings.iter().map(|spelling| caseless_literal(spelling)).collect();
        let regex = build(&mut RegexBuilder::new(&alternatives.join("|")))?;
        Ok(Self {
            lines_regex: Some(regex.clone()),
            regex,
            index_query: IndexQuery::Any(spellings.iter().map(|spelling| literal_index_query(spelling)).collect()),
        })
    }

    /// Compiles a [`Glob`] to regular expressions, which can ignore letter case and search many lines at once.
    pub(super) fn wildcard(pattern: &str) -> Result<Self, String> {
        let glob = Glob::new(pattern);
        let literals = glob.literals().iter().map(String::as_str);
        let parts: Vec<String> = literals.clone().map(caseless_literal).collect();
        let regex = build(&mut RegexBuilder::new(&format!(r"\A{}\z", parts.join("(?s:.*)"))))?;
        let lines_regex = match parts.iter().max_by_key(|part| part.len()) {
            Some(longest) => Some(build(&mut RegexBuilder::new(longest))?),
            None => None,
        };
        Ok(Self { regex, lines_regex, index_query: IndexQuery::All(literals.map(literal_index_query).collect()) })
    }

    /// Compiles a regular expression that the user wrote.
    pub(super) fn regex(pattern: &str) -> Result<Self, String> {
        let regex = build(RegexBuilder::new(pattern).case_insensitive(true))?;
        // `\A` and `\z` match the ends of one text, but not those of a line among others.
        let syntax = regex_syntax::ParserBuilder::new().multi_line(true).utf8(false).build().parse(pattern);
        let lines_regex = match syntax {
            Ok(syntax) if !syntax.properties().look_set().contains_anchor_haystack() => Some(regex.clone()),
            _ => None,
        };
        Ok(Self { regex, lines_regex, index_query: IndexQuery::Anything })
    }

    pub(super) fn is_match(&self, text: &str) -> bool {
        self.regex.is_match(text.as_bytes())
    }

    /// The first match in `text`, widened to whole characters.
    pub(super) fn find(&self, text: &str) -> Option<Range<usize>> {
        let found = self.regex.find(text.as_bytes())?;
        Some(text.floor_char_boundary(found.start())..text.ceil_char_boundary(found.end()))
    }

    /// Returns `false` only if the pattern matches none of the lines of `text`.
    pub(super) fn may_match_lines(&self, text: &[u8]) -> bool {
        self.lines_regex.as_ref().is_none_or(|regex| regex.is_match(text))
    }
}

/// Spells `text` as it stands between the quotes of a JSON string.
pub(super) fn json_spelling(text: &str) -> String {
    let quoted = serde_json::Value::from(text).to_string();
    quoted[1..quoted.len() - 1].to_owned()
}

/// A regular expression for `text` in any letter case.
///
/// An ASCII letter matches only its two ASCII cases, as in the index. Unicode would add the Kelvin sign to `k`.
fn caseless_literal(text: &str) -> String {
    let mut regex = String::new();
    for character in text.chars() {
        let flags = if character.is_ascii() { "i-u" } else { "i" };
        regex += &format!("(?{flags}:{})", regex::escape(character.encode_utf8(&mut [0; 4])));
    }
    regex
}

/// What the index must find for `text` to occur in any letter case.
///
/// The index folds only ASCII, so other letters that have a case are left out, and the runs between them are required.
fn literal_index_query(text: &str) -> IndexQuery {
    IndexQuery::All(text.split(is_cased_beyond_ascii).map(|run| IndexQuery::Text(run.into())).collect())
}

fn is_cased_beyond_ascii(character: char) -> bool {
    let mut cases = ClassUnicode::new([ClassUnicodeRange::new(character, character)]);
    cases.case_fold_simple();
    !character.is_ascii() && cases.literal().is_none()
}

/// Compiles a regular expression in which `^` and `$` match at line ends. The error is one line for the user.
fn build(builder: &mut RegexBuilder) -> Result<Regex, String> {
    builder.multi_line(true).build().map_err(|error| {
        let report = error.to_string();
        let cause = report.lines().last().unwrap_or_default().trim_start_matches("error: ");
        format!("this is no regular expression: {cause}")
    })
}
