//! The cryptographic algorithms that every TLS client and server in the program uses.

use std::sync::Arc;

use rustls::{
    CipherSuite, NamedGroup,
    crypto::{CryptoProvider, aws_lc_rs},
};

/// Returns rustls's algorithms, with the cheapest first. rustls's own order (ML-KEM, P-384, SHA-384) makes each
/// handshake cost much more CPU.
pub fn crypto_provider() -> Arc<CryptoProvider> {
    let mut provider = aws_lc_rs::default_provider();
    provider.kx_groups.sort_by_key(|group| match group.name() {
        NamedGroup::X25519 => 0,
        NamedGroup::secp256r1 => 1,
        _ => 2,
    });
    provider.cipher_suites.sort_by_key(|suite| suite.suite() != CipherSuite::TLS13_AES_128_GCM_SHA256);
    provider.into()
}
