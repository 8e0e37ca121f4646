//! The name of the protocol that a record belongs to.

use std::{borrow::Cow, fmt};

use serde::{Deserialize, Serialize};

/// A protocol's name, such as `http`. It is no enum, because each game and each user's profile names its own.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Protocol(Cow<'static, str>);

impl Protocol {
    pub const HTTP: Self = Self::from_static("http");
    pub const WEBSOCKET: Self = Self::from_static("websocket");
    pub const SOCKETIO: Self = Self::from_static("socketio");
    pub const GRPC: Self = Self::from_static("grpc");
    pub const TCP: Self = Self::from_static("tcp");

    pub const fn from_static(name: &'static str) -> Self {
        Self(Cow::Borrowed(name))
    }

    /// Whether this is a generic protocol, which means that no game's codec has claimed the record.
    pub fn is_transport(&self) -> bool {
        [Self::HTTP, Self::WEBSOCKET, Self::SOCKETIO, Self::GRPC, Self::TCP].contains(self)
    }

    pub fn named(name: &str) -> Self {
        Self(Cow::Owned(name.into()))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl Default for Protocol {
    fn default() -> Self {
        Self::TCP
    }
}

impl fmt::Display for Protocol {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.pad(&self.0)
    }
}
