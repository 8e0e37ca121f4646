//! The two directions of traffic between a client and a server.

use serde::{Deserialize, Serialize};

/// The direction in which a message travelled.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Dir {
    /// Client to server.
    #[default]
    Up,
    /// Server to client.
    Down,
}

impl Dir {
    pub const BOTH: [Self; 2] = [Self::Up, Self::Down];

    pub fn opposite(self) -> Self {
        if self == Self::Up { Self::Down } else { Self::Up }
    }

    pub fn as_str(self) -> &'static str {
        if self == Self::Up { "up" } else { "down" }
    }

    pub fn arrow(self) -> &'static str {
        if self == Self::Up { "↑" } else { "↓" }
    }
}

/// Lets a direction index an array that has one element for each direction.
impl<T> std::ops::Index<Dir> for [T; 2] {
    type Output = T;

    fn index(&self, dir: Dir) -> &T {
        &self[dir as usize]
    }
}

impl<T> std::ops::IndexMut<Dir> for [T; 2] {
    fn index_mut(&mut self, dir: Dir) -> &mut T {
        &mut self[dir as usize]
    }
}
