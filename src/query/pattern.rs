//! Words, wildcards and regular expressions, all blind to letter case.

use regex::bytes::{Regex, RegexBuilder};

use crate::{model::Glob, store::IndexQuery};

#[derive(Clone, Debug)]
pub(super) struct TextPattern {
    pub(super) regex: Regex,
    /// What a text must hold for it to match.
    pub(super) need: IndexQuery,
    /// Finds it in a text of many lines. `None` where no such search is sure to.
    in_lines: Option<Regex>,
}

impl TextPattern {
    /// Anywhere in a text: as it was typed, or as JSON spells it inside a string.
    pub(super) fn word(word: &str) -> Result<Self, String> {
        let mut spellings = vec![word.to_owned(), json_spelling(word)];
        spellings.dedup();
        let regex: Vec<String> = spellings.iter().map(|spelling| caseless(spelling)).collect();
        let regex = build(&regex.join("|"), false)?;
        Ok(Self {
            in_lines: Some(regex.clone()),
            regex,
            need: IndexQuery::Any(spellings.iter().map(|spelling| need(spelling)).collect()),
        })
    }

    /// Compiles a [`Glob`] to regular expressions, which can ignore letter case and search many lines at once.
    pub(super) fn wildcard(pattern: &str) -> Result<Self, String> {
        let glob = Glob::new(pattern);
        let literals = glob.literals().iter().map(String::as_str);
        let parts: Vec<String> = literals.clone().map(caseless).collect();
        let regex = build(&format!(r"\A{}\z", parts.join("(?s:.*)")), false)?;
        let in_lines = parts.iter().max_by_key(|part| part.len()).map(|part| build(part, false)).transpose()?;
        Ok(Self { regex, in_lines, need: IndexQuery::All(literals.map(need).collect()) })
    }

    pub(super) fn regex(pattern: &str) -> Result<Self, String> {
        let regex = build(pattern, true)?;
        let syntax = regex_syntax::ParserBuilder::new().multi_line(true).utf8(false).build().parse(pattern);
        let is_tied_to_ends =
            syntax.ok().is_none_or(|syntax| syntax.properties().look_set().contains_anchor_haystack());
        Ok(Self { in_lines: (!is_tied_to_ends).then(|| regex.clone()), regex, need: IndexQuery::Anything })
    }

    pub(super) fn is_match(&self, text: &str) -> bool {
        self.regex.is_match(text.as_bytes())
    }

    /// Whether it could match one of the lines of `text`.
    pub(super) fn may_match_lines(&self, text: &[u8]) -> bool {
        self.in_lines.as_ref().is_none_or(|regex| regex.is_match(text))
    }
}

/// `text` as it stands between the quotes of a JSON string.
pub(super) fn json_spelling(text: &str) -> String {
    let quoted = serde_json::Value::from(text).to_string();
    quoted[1..quoted.len() - 1].to_owned()
}

/// An ASCII letter matches its two cases only, as in the index. Unicode would add the Kelvin sign to `k`.
fn caseless(text: &str) -> String {
    let each = |character: char| match regex::escape(character.encode_utf8(&mut [0; 4])) {
        escaped if character.is_ascii() => format!("(?i-u:{escaped})"),
        escaped => format!("(?i:{escaped})"),
    };
    text.chars().map(each).collect()
}

/// The index folds ASCII only, so it cannot vouch for other letters that have a case.
fn need(text: &str) -> IndexQuery {
    let has_other_cases = |character: char| {
        let mut class =
            regex_syntax::hir::ClassUnicode::new([regex_syntax::hir::ClassUnicodeRange::new(character, character)]);
        class.case_fold_simple();
        !character.is_ascii() && class.literal().is_none()
    };
    IndexQuery::All(text.split(has_other_cases).map(|run| IndexQuery::Text(run.into())).collect())
}

fn build(pattern: &str, any_case: bool) -> Result<Regex, String> {
    RegexBuilder::new(pattern).case_insensitive(any_case).multi_line(true).build().map_err(|error| {
        let cause = error.to_string().lines().last().unwrap_or_default().trim_start_matches("error: ").to_owned();
        format!("this is no regular expression: {cause}")
    })
}
