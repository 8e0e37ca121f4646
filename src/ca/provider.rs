use std::sync::Arc;

use rustls::{
    CipherSuite, NamedGroup,
    crypto::{CryptoProvider, aws_lc_rs},
};

/// rustls's algorithms, cheapest first. Its own order (ML-KEM, P-384, SHA-384) makes each handshake much dearer.
pub fn crypto_provider() -> Arc<CryptoProvider> {
    let mut provider = aws_lc_rs::default_provider();
    provider.kx_groups.sort_by_key(|group| (group.name() != NamedGroup::X25519, group.name() != NamedGroup::secp256r1));
    provider.cipher_suites.sort_by_key(|suite| suite.suite() != CipherSuite::TLS13_AES_128_GCM_SHA256);
    provider.into()
}
