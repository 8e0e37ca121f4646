//! Peeks at a client's TLS ClientHello, and completes the handshake with a certificate that suits it.

use std::sync::Arc;

use anyhow::{Result, bail};
use rustls::{CipherSuite, ServerConfig, server::Acceptor};
use tokio_rustls::TlsAcceptor;

use super::{MaybeTlsStream, PeekableSocket, client_handshake_error::ClientHandshakeError};
use crate::{
    ca::{KeyKind, LeafCertificates},
    model::Authority,
};

const HANDSHAKE_RECORD: u8 = 0x16;
const CLIENT_HELLO: u8 = 1;
const TLS_MAJOR_VERSION: u8 = 3;
const TLS_1_2: u16 = 0x0303;

/// What shadowtap needs from the first message of a TLS client.
pub struct ClientHello {
    /// The server name (SNI), in lower case. `None` if the client sent none.
    pub host: Option<String>,
    /// The protocols that the client offers by ALPN, the one that it prefers first.
    pub protocols: Vec<Vec<u8>>,
    /// The protocols that the handshake may settle on. With `None` they are those of HTTP/1.
    chosen: Option<Vec<Vec<u8>>>,
    key_kind: KeyKind,
    cipher_suites: Vec<CipherSuite>,
}

impl ClientHello {
    /// Returns whether the first bytes of a stream start a TLS handshake, or `None` until there are enough to tell.
    pub fn starts_stream(start: &[u8]) -> Option<bool> {
        match start {
            [] | [HANDSHAKE_RECORD] => None,
            // The rest of a hello in SSLv2's format is not waited for: a short message of any protocol may start so.
            start => {
                Some(start.starts_with(&[HANDSHAKE_RECORD, TLS_MAJOR_VERSION]) || ssl2_hello_version(start).is_some())
            }
        }
    }

    /// Waits for the whole ClientHello and parses it. Its bytes stay in the socket, to be read again.
    pub async fn peek(socket: &mut PeekableSocket) -> Result<Self> {
        if let Some(version) = ssl2_hello_version(socket.peeked()) {
            bail!(ClientHandshakeError::Ssl2Format(version).logged());
        }

        let mut acceptor = Acceptor::default();
        let mut parsed_bytes = 0;
        loop {
            if parsed_bytes == socket.peeked().len() && !socket.peek_more().await? {
                bail!(ClientHandshakeError::HungUp.logged());
            }
            parsed_bytes += acceptor.read_tls(&mut &socket.peeked()[parsed_bytes..])?;
            match acceptor.accept() {
                Ok(None) => {}
                Ok(Some(accepted)) => {
                    let hello = accepted.client_hello();
                    let host = hello.server_name().map(|name| Authority::new(name, None).host);
                    return Ok(Self {
                        host,
                        protocols: hello.alpn().into_iter().flatten().map(<[u8]>::to_vec).collect(),
                        chosen: None,
                        key_kind: KeyKind::for_client(&hello),
                        cipher_suites: hello.cipher_suites().into(),
                    });
                }
                Err((error, _)) => {
                    let cause = old_version_error(socket.peeked())
                        .unwrap_or_else(|| ClientHandshakeError::in_hello(error, &[]));
                    bail!(cause.logged());
                }
            }
        }
    }

    /// Returns whether the client offers that protocol by ALPN.
    pub fn offers(&self, protocol: &[u8]) -> bool {
        self.protocols.iter().any(|offered| offered == protocol)
    }

    /// Makes the handshake settle on one of the protocols that the client offers, or on none.
    pub fn choosing(self, protocol: Option<&[u8]>) -> Self {
        Self { chosen: Some(protocol.into_iter().map(<[u8]>::to_vec).collect()), ..self }
    }

    /// Completes the handshake with a certificate for the client's SNI, or for `host` if it sent none. An error says
    /// what the user can do about it.
    pub async fn accept(
        &self,
        socket: PeekableSocket,
        host: &str,
        certificates: &LeafCertificates,
    ) -> Result<MaybeTlsStream> {
        self.accept_as_any(socket, &[host], certificates).await
    }

    /// Completes the handshake with a certificate for the client's SNI. Without SNI the client may expect any of
    /// `hosts`, so the certificate names all of them that the CA may sign for.
    pub async fn accept_as_any(
        &self,
        socket: PeekableSocket,
        hosts: &[&str],
        certificates: &LeafCertificates,
    ) -> Result<MaybeTlsStream> {
        let own_ip = socket.local_addr()?.ip();
        let mut config = match &self.host {
            Some(host) => certificates.server_config(&[host], self.key_kind, own_ip)?,
            None => certificates.server_config(hosts, self.key_kind, own_ip)?,
        };
        if let Some(chosen) = &self.chosen {
            let mut choosing = ServerConfig::clone(&config);
            choosing.alpn_protocols.clone_from(chosen);
            config = Arc::new(choosing);
        }

        let old_version = old_version_error(socket.peeked());
        let error = match TlsAcceptor::from(config).accept(socket).await {
            Ok(tls) => return Ok(MaybeTlsStream::Tls(Box::new(tls.into()))),
            Err(error) => error,
        };

        let cause = old_version.unwrap_or_else(|| {
            ClientHandshakeError::in_handshake(error, &self.cipher_suites, certificates.ca().path())
        });
        let cause = cause.logged();
        if self.host.is_none() && cause.may_concern_name() {
            if let Some(uncovered) = hosts.iter().find_map(|host| certificates.ca().check_covers(host).err()) {
                bail!("{cause}. If it does trust the CA: it sent no SNI, and {uncovered}");
            }
            // BoringSSL cannot check an IP address against the CA's name constraints, and so refuses the certificate.
            bail!(
                "{cause}. If it does trust the CA: it sent no SNI, and some clients, such as gRPC's, refuse this CA's \
                 certificates for an IP address. Have it dial a name, such as localhost"
            );
        }
        bail!(cause)
    }
}

/// Returns the error that the handshake must end in, if `start` begins a ClientHello for a version below TLS 1.2.
fn old_version_error(start: &[u8]) -> Option<ClientHandshakeError> {
    const BYTES_THROUGH_VERSION: u16 = 6;
    let &[HANDSHAKE_RECORD, _, _, length_high, length_low, CLIENT_HELLO, _, _, _, major, minor, ..] = start else {
        return None;
    };
    let version = u16::from_be_bytes([major, minor]);
    let is_in_first_record = u16::from_be_bytes([length_high, length_low]) >= BYTES_THROUGH_VERSION;
    if is_in_first_record && version < TLS_1_2 { Some(ClientHandshakeError::OldVersion(version)) } else { None }
}

/// Returns the highest version that a hello in SSLv2's format offers (RFC 5246, appendix E.2), or `None` if `start`
/// does not begin with such a hello.
fn ssl2_hello_version(start: &[u8]) -> Option<u16> {
    const TWO_BYTE_HEADER_FLAG: usize = 0x8000;
    const FIXED_FIELD_BYTES: usize = 9;
    let header: &[u8; 11] = start.first_chunk()?;
    let field = |at: usize| u16::from_be_bytes([header[at], header[at + 1]]);
    let version = field(3);
    // The cipher list, the session id and the challenge fill the record exactly.
    let length = FIXED_FIELD_BYTES + usize::from(field(5)) + usize::from(field(7)) + usize::from(field(9));
    let is_hello = header[2] == CLIENT_HELLO && usize::from(field(0)) == TWO_BYTE_HEADER_FLAG + length;
    let is_known_version = matches!(version, 0x0002 | 0x0300..=0x0304);
    if is_hello && is_known_version { Some(version) } else { None }
}
