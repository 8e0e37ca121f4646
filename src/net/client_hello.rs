//! A client's first TLS message, and the handshake that answers it.

use anyhow::{Result, bail};
use rustls::{CipherSuite, server::Acceptor};
use tokio_rustls::TlsAcceptor;

use super::{MaybeTlsStream, PeekableSocket, client_handshake_error::ClientHandshakeError};
use crate::{
    ca::{KeyKind, LeafCertificates},
    model::Authority,
};

const HANDSHAKE_RECORD: u8 = 0x16;
const CLIENT_HELLO: u8 = 1;
const TLS_1_2: u16 = 0x0303;

pub struct ClientHello {
    /// Its SNI.
    pub host: Option<String>,
    key: KeyKind,
    suites: Vec<CipherSuite>,
}

impl ClientHello {
    /// Whether a stream starts as TLS does. `None` until there is enough to tell.
    pub fn starts_stream(start: &[u8]) -> Option<bool> {
        match start {
            [] | [HANDSHAKE_RECORD] => None,
            // The rest of a hello in SSLv2's format is not waited for: a short message of any protocol may start so.
            start => Some(start.starts_with(&[HANDSHAKE_RECORD, 0x03]) || ssl2_hello_version(start).is_some()),
        }
    }

    /// Reads it without taking it from the socket, in however many pieces it comes.
    pub async fn peek(socket: &mut PeekableSocket) -> Result<Self> {
        if let Some(version) = ssl2_hello_version(socket.ahead()) {
            bail!(ClientHandshakeError::Ssl2Format(version));
        }
        let mut acceptor = Acceptor::default();
        let mut fed = 0;
        loop {
            if fed == socket.ahead().len() && !socket.peek_more().await? {
                bail!(ClientHandshakeError::HungUp);
            }
            fed += acceptor.read_tls(&mut &socket.ahead()[fed..])?;
            match acceptor.accept() {
                Ok(None) => {}
                Ok(Some(accepted)) => {
                    let hello = accepted.client_hello();
                    let host = hello.server_name().map(|name| Authority::new(name, None).host);
                    return Ok(Self { host, key: KeyKind::for_client(&hello), suites: hello.cipher_suites().into() });
                }
                Err((error, _)) => {
                    bail!(old_version(socket.ahead()).unwrap_or_else(|| ClientHandshakeError::in_hello(error, &[])))
                }
            }
        }
    }

    /// Answers as its SNI, or else as `host`. A failure says what the user can do about it.
    pub async fn accept(
        &self,
        socket: PeekableSocket,
        host: &str,
        leaves: &LeafCertificates,
    ) -> Result<MaybeTlsStream> {
        self.accept_as_any(socket, &[host], leaves).await
    }

    /// Answers as its SNI, or else as all of `hosts` that the CA may sign for, since the client may expect any.
    pub async fn accept_as_any(
        &self,
        socket: PeekableSocket,
        hosts: &[&str],
        leaves: &LeafCertificates,
    ) -> Result<MaybeTlsStream> {
        let config = match &self.host {
            Some(host) => leaves.server_config(&[host], self.key)?,
            None => leaves.server_config(hosts, self.key)?,
        };
        let old_version = old_version(socket.ahead());
        let error = match TlsAcceptor::from(config).accept(socket).await {
            Ok(tls) => return Ok(MaybeTlsStream::Tls(Box::new(tls.into()))),
            Err(error) => error,
        };
        let cause =
            old_version.unwrap_or_else(|| ClientHandshakeError::in_handshake(error, &self.suites, leaves.ca().path()));
        if self.host.is_none()
            && cause.may_concern_name()
            && let Some(uncovered) = hosts.iter().find_map(|host| leaves.ca().check_covers(host).err())
        {
            bail!("{cause}. If it does trust the CA: it sent no SNI, and {uncovered}");
        }
        bail!(cause)
    }
}

/// The failure that a hello must end in, if its version is below TLS 1.2.
fn old_version(start: &[u8]) -> Option<ClientHandshakeError> {
    const THROUGH_VERSION: u16 = 6;
    let &[HANDSHAKE_RECORD, _, _, length_high, length_low, CLIENT_HELLO, _, _, _, major, minor, ..] = start else {
        return None;
    };
    let version = u16::from_be_bytes([major, minor]);
    let is_in_first_record = u16::from_be_bytes([length_high, length_low]) >= THROUGH_VERSION;
    (is_in_first_record && version < TLS_1_2).then_some(ClientHandshakeError::OldVersion(version))
}

/// The highest version that a hello in SSLv2's format offers (RFC 5246, appendix E.2), if `start` begins with one.
fn ssl2_hello_version(start: &[u8]) -> Option<u16> {
    const TWO_BYTE_HEADER: usize = 0x8000;
    const FIXED_FIELDS: usize = 9;
    let header: &[u8; 11] = start.first_chunk()?;
    let field = |at: usize| u16::from_be_bytes([header[at], header[at + 1]]);
    let version = field(3);
    // The cipher list, the session id and the challenge fill the record exactly.
    let length = FIXED_FIELDS + usize::from(field(5)) + usize::from(field(7)) + usize::from(field(9));
    let is_hello = header[2] == CLIENT_HELLO && usize::from(field(0)) == TWO_BYTE_HEADER + length;
    (is_hello && matches!(version, 0x0002 | 0x0300..=0x0304)).then_some(version)
}
