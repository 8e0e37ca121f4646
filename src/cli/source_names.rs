//! Short names for sources, by which a finding says which file each of its records is in.

use std::path::is_separator;

use indexmap::{IndexMap, IndexSet};

/// The short name of each source, by the argument that the user typed for it.
pub(super) struct SourceNames<'a>(IndexMap<&'a str, String>);

impl<'a> SourceNames<'a> {
    /// Names each source by the least of its path that tells it from the others. A single source keeps its whole path.
    pub(super) fn new(sources: impl IntoIterator<Item = &'a str>) -> Self {
        let sources: IndexSet<&str> = sources.into_iter().collect();
        let paths: Vec<Vec<&str>> =
            sources.iter().map(|source| source.split(is_separator).filter(|part| !part.is_empty()).collect()).collect();
        let longest = if paths.len() > 1 { paths.iter().map(Vec::len).max().unwrap_or_default() } else { 0 };

        // Two players' files often have one name, and then the folder that differs is what names them.
        let shared =
            (0..longest).take_while(|&depth| paths.iter().all(|path| is_shared(path, &paths[0], depth))).count();
        for length in 1..=longest.saturating_sub(shared) {
            let names: IndexSet<String> = paths.iter().map(|path| part_of_path(path, shared, length)).collect();
            if names.len() == sources.len() && !names.contains("") {
                return Self(sources.into_iter().zip(names).collect());
            }
        }
        Self(sources.into_iter().map(|source| (source, source.to_owned())).collect())
    }

    pub(super) fn are_several(&self) -> bool {
        self.0.len() > 1
    }

    pub(super) fn short_name<'b>(&'b self, source: &'b str) -> &'b str {
        self.0.get(source).map_or(source, String::as_str)
    }
}

/// Returns whether two paths have the same part at `depth`, counted from their ends.
fn is_shared(left: &[&str], right: &[&str], depth: usize) -> bool {
    left.iter().rev().nth(depth) == right.iter().rev().nth(depth)
}

/// Joins the `length` parts of a path that come before its last `skipped` ones.
fn part_of_path(path: &[&str], skipped: usize, length: usize) -> String {
    let end = path.len().saturating_sub(skipped);
    path[end.saturating_sub(length)..end].join("/")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_source_is_named_by_the_part_of_its_path_that_differs() {
        let cases: [(&[&str], &[&str]); 6] = [
            (&["logs/a.ndjson"], &["logs/a.ndjson"]),
            (&["logs/a.ndjson", "logs/old/b.ndjson", "evening"], &["a.ndjson", "b.ndjson", "evening"]),
            (&["/logs/ann/battle.ndjson", "/logs/bob/battle.ndjson"], &["ann", "bob"]),
            (&["ann/logs/battle.ndjson", "bob/logs/battle.ndjson"], &["ann", "bob"]),
            (&["x/ann/battle", "x/ann/api", "x/bob/battle"], &["ann/battle", "ann/api", "bob/battle"]),
            (&["battle", "bob/battle"], &["battle", "bob/battle"]),
        ];
        for (sources, expected) in cases {
            let names = SourceNames::new(sources.iter().copied());
            assert_eq!(sources.iter().map(|source| names.short_name(source)).collect::<Vec<_>>(), expected);
        }
    }
}
