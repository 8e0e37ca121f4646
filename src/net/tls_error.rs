//! Recovers the rustls error that `tokio-rustls` wraps in an I/O error.

use std::io;

/// Returns the TLS error inside `error`, or `None` if the socket itself failed.
pub(super) fn as_tls_error(error: &io::Error) -> Option<&rustls::Error> {
    error.get_ref()?.downcast_ref()
}
