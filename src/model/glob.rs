//! Patterns in which `*` stands for any text.

/// A pattern that must match a whole text. `*` matches any run of characters, and nothing else is special.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Glob {
    /// The text before, between and after the stars. There is always at least one.
    literals: Vec<String>,
}

impl Glob {
    pub fn new(pattern: &str) -> Self {
        Self { literals: pattern.split('*').map(String::from).collect() }
    }

    /// The text before, between and after the pattern's stars. A pattern without a star has one.
    pub fn literals(&self) -> &[String] {
        &self.literals
    }

    /// Whether the pattern matches all of `text`. Letter case counts.
    pub fn matches(&self, text: &str) -> bool {
        let [first, middle @ .., last] = &self.literals[..] else {
            return self.literals[0] == text;
        };
        // Comparing with an empty `String` is slow where `memcmp` reads past its dangling pointer with a masked load.
        let rest = if first.is_empty() { Some(text) } else { text.strip_prefix(first) };
        let rest = if last.is_empty() { rest } else { rest.and_then(|rest| rest.strip_suffix(last)) };
        let Some(mut rest) = rest else { return false };
        for literal in middle {
            let Some((_, after)) = rest.split_once(literal) else { return false };
            rest = after;
        }
        true
    }

    /// Whether any of `globs` matches all of `text`.
    pub fn any_matches(globs: &[Self], text: &str) -> bool {
        globs.iter().any(|glob| glob.matches(text))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_glob_covers_the_whole_text() {
        let matches = |pattern: &str, text| Glob::new(pattern).matches(text);
        assert!(matches("/api/*", "/api/") && matches("a*b*c", "a-b-c") && matches("*", ""));
        assert!(!matches("/api", "/api/x") && !matches("ab*ba", "aba") && !matches("a*b*c", "a-c"));
        assert!(matches("a?[b]", "a?[b]") && !matches("a?", "ab"));
    }
}
