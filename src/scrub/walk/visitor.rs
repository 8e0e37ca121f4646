//! The trait by which a walk hands values to the pass that collects secrets or to the one that replaces them.

use crate::scrub::{
    report::Omission,
    secret_class::{SecretClass, TextKind},
};

/// Receives the values of a record. Each `visit_` method returns what to put in the value's place, or `None` to leave it.
pub(crate) trait Visitor {
    /// Whether the visitor only collects secrets, and replaces nothing.
    const IS_COLLECTING: bool = false;

    /// Receives a value that its key or its form shows to be secret.
    fn visit_secret(&mut self, class: SecretClass, value: &str) -> Option<String>;

    /// Receives any other text, which may still have known secrets in it.
    fn visit_text(&mut self, _text: &str, _kind: TextKind) -> Option<String> {
        None
    }

    /// Receives a text that is to be replaced only if all of it is one known secret.
    fn visit_whole_text(&mut self, _text: &str) -> Option<String> {
        None
    }

    /// Receives a JSON number whose key does not show it to be secret.
    fn visit_number(&mut self, _number: &str, _kind: TextKind) -> Option<String> {
        None
    }

    /// Receives a string that holds binary data which no decoder read. It is emptied if [`Self::omit`] agrees.
    fn visit_bytes(&mut self, encoded: &str) -> Option<String> {
        (!encoded.is_empty() && self.omit(Omission::Bytes)).then(String::new)
    }

    /// Receives a string of which nothing says what it is.
    fn visit_unnamed_text(&mut self, _text: &str) -> Option<String> {
        None
    }

    /// Receives a number of which nothing says what it is, and which is no known secret.
    fn visit_unnamed_number(&mut self, _number: &str) -> Option<String> {
        None
    }

    /// Whether a text has a known secret in it, in any spelling.
    fn contains_secret(&mut self, _text: &str) -> bool {
        false
    }

    /// Is told of a value that cannot be checked. Returns `true` if the walker is to leave that value out.
    fn omit(&mut self, _omission: Omission) -> bool {
        false
    }
}
