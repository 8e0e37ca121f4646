//! The way that a search or a movement goes through a list or a text.

/// Towards the end of a list or text, or towards its start.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ListDirection {
    Forward,
    Backward,
}

impl ListDirection {
    /// Returns what one step in this direction adds to a position: 1 or -1.
    pub fn offset(self) -> isize {
        match self {
            Self::Forward => 1,
            Self::Backward => -1,
        }
    }
}
