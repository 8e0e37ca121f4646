//! The server that a connection is for, which completes the URLs of its requests.

use crate::model::Authority;

/// The server as the client addressed it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Origin {
    pub authority: Authority,
    /// Whether the client spoke TLS, which makes a URL's scheme `https`.
    pub secure: bool,
}
