//! Tab completion for queries: field names, the values of fields that have few, and the record names seen.

use crate::{
    model::{Dir, Kind},
    query::{QueryField, RecordState, quote},
};

/// Returns the query term that matches records with this name. Slashes and dots need no quotes in it.
pub(super) fn name_term(name: &str) -> String {
    let without_separators = name.replace(['/', '.'], "_");
    let needs_quotes = quote(&without_separators) != without_separators;
    if needs_quotes { format!("name:{}", quote(name)) } else { format!("name:{name}") }
}

/// Returns the terms that the partly typed `word` may become. `names` are the record names seen in the session.
pub(super) fn completions<'a>(word: &str, names: impl Iterator<Item = &'a str>) -> Vec<String> {
    if word.is_empty() {
        return Vec::new();
    }

    let word = word.to_lowercase();
    let mut completions = match word.split_once(':') {
        Some((field, prefix)) => complete_value(field, prefix, names),
        None => {
            let fields = QueryField::NAMES.iter().map(|(field, _)| *field).filter(|field| has_prefix(field, &word));
            let names = names.filter(|name| has_prefix(name, &word));
            fields.map(|field| format!("{field}:")).chain(names.map(name_term)).collect()
        }
    };
    completions.retain(|completion| completion.to_lowercase() != word);
    completions
}

fn complete_value<'a>(field: &str, prefix: &str, names: impl Iterator<Item = &'a str>) -> Vec<String> {
    let values: &[&str] = match field.parse() {
        Ok(QueryField::Name) => return names.filter(|name| has_prefix(name, prefix)).map(name_term).collect(),
        Ok(QueryField::Is) => &RecordState::NAMES.map(|(name, _)| name),
        Ok(QueryField::Kind) => &Kind::ALL.map(Kind::as_str),
        Ok(QueryField::Dir) => &Dir::BOTH.map(Dir::as_str),
        _ => &[],
    };
    values.iter().filter(|value| has_prefix(value, prefix)).map(|value| format!("{field}:{value}")).collect()
}

/// Returns whether `candidate`, in any letter case, starts with the lowercase `prefix`. An opening quote is ignored.
fn has_prefix(candidate: &str, prefix: &str) -> bool {
    candidate.to_lowercase().starts_with(prefix.trim_start_matches('"'))
}
