//! The names by which `--key` gives Supercell's NaCl keys.

/// The secret half of the key pair whose public half the client has built in.
pub(super) const SERVER_SECRET: &str = "supercell.server_secret";

/// The upstream server's public key, if that server has another key pair than the one that the client trusts.
pub(super) const UPSTREAM_PUBLIC: &str = "supercell.upstream_public";
