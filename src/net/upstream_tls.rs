//! Performs the TLS handshake with an upstream server, and explains why one failed.

use std::{cell::Cell, io, sync::Arc, time::Duration};

use futures_util::FutureExt;
use rustls::{
    AlertDescription, CertificateError, ClientConfig, InvalidMessage, PeerIncompatible, PeerMisbehaved,
    ProtocolVersion, SignatureScheme, client::ResolvesClientCert, pki_types::ServerName, sign::CertifiedKey,
};
use tokio::{io::AsyncBufReadExt, time};
use tokio_rustls::{TlsConnector, client::TlsStream};

use super::{MaybeTlsStream, PeekableSocket, server_verifier::UnsupportedCertificate, tls_error::as_tls_error};
use crate::log;

/// How long a TLS 1.3 server gets to refuse a client that has no certificate.
const CLIENT_CERTIFICATE_REFUSAL_TIMEOUT: Duration = Duration::from_secs(1);

/// How long a TLS 1.3 server gets to refuse a client's certificate. It is short, because every connection to a server
/// that accepts it in silence waits this long.
const GIVEN_CERTIFICATE_REFUSAL_TIMEOUT: Duration = Duration::from_millis(200);

const WITHOUT_DECRYPTING: &str = "A tcp:// route records the traffic without decrypting";

/// Why a TLS handshake with an upstream failed. Each message is worded to follow "TLS with the upstream HOST failed: ".
#[derive(Debug, thiserror::Error)]
pub enum ServerHandshakeError {
    #[error("its certificate is not for {host} ({why}). Use a name that it has, with --resolve NAME=ADDR if need be")]
    WrongName { host: String, why: CertificateError },
    #[error("its certificate has expired ({0}). Give the server a new one, and name that with --upstream-ca FILE")]
    Expired(CertificateError),
    #[error("its certificate is not valid yet ({0}). Check the clocks of both machines")]
    NotValidYet(CertificateError),
    #[error("its certificate is untrusted ({0}). If the server is yours, name its certificate with --upstream-ca FILE")]
    Untrusted(CertificateError),
    #[error(
        "its certificate cannot be used ({0}). Give the server an X.509 v3 one, with an ECDSA key or an RSA key of 2048 bits or more"
    )]
    UnsupportedCertificate(rustls::Error),
    #[error("it requires a client certificate, and shadowtap has none to give. Name one with --client-cert HOST=FILE")]
    ClientCertificateRequired,
    #[error("it refused the certificate of --client-cert; its own log should say why")]
    ClientCertificateRefused,
    #[error("its TLS version is too old; it must speak TLS 1.2 or 1.3. {WITHOUT_DECRYPTING}")]
    OldVersion,
    #[error(
        "it has no cipher or curve in common with shadowtap, which needs ECDHE with AES-GCM or ChaCha20, and so TLS 1.2 or 1.3. {WITHOUT_DECRYPTING}"
    )]
    NoCommonCipher,
    #[error("it does not serve that name. Use one that it has, with --resolve NAME=ADDR if need be")]
    UnknownName,
    #[error(
        "it speaks none of the protocols that the client offered by ALPN, and shadowtap does not translate between HTTP/1 and HTTP/2"
    )]
    NoCommonProtocol,
    #[error("its answer is not TLS. If it speaks plain HTTP, use --route ADDR=http://…")]
    NotTls,
    #[error("it did not answer the hello in time. If it speaks plain HTTP, use --route ADDR=http://…")]
    TimedOut,
    #[error(
        "it hung up without giving a reason ({0}). Some servers do so when they have no TLS version or cipher in common with shadowtap, or speak no TLS; its own log should say"
    )]
    HungUp(io::Error),
    #[error("{0}")]
    Other(rustls::Error),
}

/// Opens TLS connections to upstreams.
pub struct UpstreamTlsConnector(TlsConnector);

tokio::task_local! {
    /// Whether the server asked for a client certificate in the handshake that this task is in.
    static CERTIFICATE_REQUESTED: Cell<bool>;

    /// The certificate to present in the handshake that this task is in.
    static CLIENT_CERTIFICATE: Option<Arc<CertifiedKey>>;
}

/// Runs `handshake`, which presents `certificate` if its server asks for one.
pub async fn with_client_certificate<T>(
    certificate: Option<Arc<CertifiedKey>>,
    handshake: impl Future<Output = T>,
) -> T {
    CLIENT_CERTIFICATE.scope(certificate, handshake).await
}

fn client_certificate() -> Option<Arc<CertifiedKey>> {
    CLIENT_CERTIFICATE.try_with(Clone::clone).ok()?
}

/// A resolver that offers the certificate of [`with_client_certificate`], and records that the server asked for one. A
/// TLS 1.2 server's refusal does not give that reason.
#[derive(Debug)]
struct TaskClientCertificate;

impl ResolvesClientCert for TaskClientCertificate {
    fn resolve(&self, _issuers: &[&[u8]], _schemes: &[SignatureScheme]) -> Option<Arc<CertifiedKey>> {
        let _ = CERTIFICATE_REQUESTED.try_with(|requested| requested.set(true));
        client_certificate()
    }

    fn has_certs(&self) -> bool {
        client_certificate().is_some()
    }
}

impl UpstreamTlsConnector {
    pub fn new(mut config: ClientConfig) -> Self {
        config.client_auth_cert_resolver = Arc::new(TaskClientCertificate);
        Self(Arc::new(config).into())
    }

    /// Performs the handshake on `socket`, and verifies that the server's certificate is for `name`. Offers HTTP/1.1.
    pub async fn connect(
        &self,
        socket: PeekableSocket,
        name: ServerName<'static>,
        timeout: Duration,
    ) -> Result<MaybeTlsStream, ServerHandshakeError> {
        self.connect_offering(socket, name, vec![b"http/1.1".to_vec()], timeout).await
    }

    /// Performs the handshake as [`Self::connect`] does, and offers these `protocols` by ALPN.
    pub async fn connect_offering(
        &self,
        socket: PeekableSocket,
        name: ServerName<'static>,
        protocols: Vec<Vec<u8>>,
        timeout: Duration,
    ) -> Result<MaybeTlsStream, ServerHandshakeError> {
        let result = self.handshake(socket, name, protocols, timeout).await;
        if let Err(error) = &result {
            log::warning!("TLS with an upstream failed", cause = error.log_label());
        }
        result
    }

    async fn handshake(
        &self,
        socket: PeekableSocket,
        name: ServerName<'static>,
        protocols: Vec<Vec<u8>>,
        timeout: Duration,
    ) -> Result<MaybeTlsStream, ServerHandshakeError> {
        let handshake = async {
            let connected = time::timeout(timeout, self.0.with_alpn(protocols).connect(name.clone(), socket)).await;
            (connected, CERTIFICATE_REQUESTED.with(Cell::get))
        };
        let (connected, certificate_requested) = CERTIFICATE_REQUESTED.scope(Cell::new(false), handshake).await;

        let mut tls = match connected {
            Ok(Ok(tls)) => tls,
            Ok(Err(error)) if certificate_requested && is_refusal_by_server(&error) => {
                return Err(ServerHandshakeError::for_refused_client());
            }
            Ok(Err(error)) => return Err(ServerHandshakeError::new(error, &name)),
            Err(_) => return Err(ServerHandshakeError::TimedOut),
        };
        if certificate_requested && is_refused_after_handshake(&mut tls).await {
            return Err(ServerHandshakeError::for_refused_client());
        }
        Ok(MaybeTlsStream::Tls(Box::new(tls.into())))
    }
}

/// Returns whether the server ended the handshake, with an alert or by closing the connection.
fn is_refusal_by_server(error: &io::Error) -> bool {
    matches!(as_tls_error(error), None | Some(rustls::Error::AlertReceived(_)))
}

/// Returns whether a TLS 1.3 server rejects the client after the client's side of the handshake has finished.
///
/// The server's next record is then an alert. Otherwise it is a session ticket or data, which stays to be read.
async fn is_refused_after_handshake(tls: &mut TlsStream<PeekableSocket>) -> bool {
    let (socket, connection) = tls.get_mut();
    if connection.protocol_version() != Some(ProtocolVersion::TLSv1_3) {
        return false;
    }
    let timeout = match client_certificate() {
        Some(_) => GIVEN_CERTIFICATE_REFUSAL_TIMEOUT,
        None => CLIENT_CERTIFICATE_REFUSAL_TIMEOUT,
    };
    match time::timeout(timeout, socket.peek_more()).await {
        Ok(Ok(true)) => matches!(tls.fill_buf().now_or_never(), Some(Err(_) | Ok([]))),
        Ok(Ok(false) | Err(_)) => true,
        Err(_) => false,
    }
}

impl ServerHandshakeError {
    /// Names the kind of error for the diagnostic log, without its details.
    fn log_label(&self) -> &'static str {
        match self {
            Self::WrongName { .. } => "certificate for another name",
            Self::Expired(_) => "expired certificate",
            Self::NotValidYet(_) => "certificate not valid yet",
            Self::Untrusted(_) => "untrusted certificate",
            Self::UnsupportedCertificate(_) => "unsupported certificate",
            Self::ClientCertificateRequired => "client certificate required",
            Self::ClientCertificateRefused => "client certificate refused",
            Self::OldVersion => "old version",
            Self::NoCommonCipher => "no common cipher",
            Self::UnknownName => "unknown name",
            Self::NoCommonProtocol => "no common protocol",
            Self::NotTls => "not TLS",
            Self::TimedOut => "timed out",
            Self::HungUp(_) => "hung up",
            Self::Other(_) => "other",
        }
    }

    /// The error for a server that asked for a client certificate, and then ended the handshake.
    fn for_refused_client() -> Self {
        if client_certificate().is_some() { Self::ClientCertificateRefused } else { Self::ClientCertificateRequired }
    }

    fn new(error: io::Error, name: &ServerName) -> Self {
        use AlertDescription as Alert;
        let Some(tls_error) = as_tls_error(&error) else {
            return Self::HungUp(error);
        };
        match tls_error.clone() {
            rustls::Error::InvalidCertificate(why) => Self::from_certificate_error(why, name),
            rustls::Error::AlertReceived(Alert::ProtocolVersion)
            | rustls::Error::PeerIncompatible(PeerIncompatible::ServerDoesNotSupportTls12Or13) => Self::OldVersion,
            rustls::Error::AlertReceived(Alert::HandshakeFailure | Alert::InsufficientSecurity)
            | rustls::Error::PeerMisbehaved(PeerMisbehaved::SelectedUnofferedCipherSuite) => Self::NoCommonCipher,
            rustls::Error::AlertReceived(Alert::UnrecognisedName) => Self::UnknownName,
            rustls::Error::AlertReceived(Alert::NoApplicationProtocol) => Self::NoCommonProtocol,
            rustls::Error::InvalidMessage(
                InvalidMessage::InvalidContentType | InvalidMessage::UnknownProtocolVersion,
            ) => Self::NotTls,
            other => Self::Other(other),
        }
    }

    fn from_certificate_error(why: CertificateError, name: &ServerName) -> Self {
        if let CertificateError::Other(other) = &why
            && let Some(UnsupportedCertificate(error)) = other.0.downcast_ref()
        {
            return Self::UnsupportedCertificate(error.clone());
        }
        match why {
            CertificateError::NotValidForName | CertificateError::NotValidForNameContext { .. } => {
                Self::WrongName { host: name.to_str().into(), why }
            }
            CertificateError::Expired | CertificateError::ExpiredContext { .. } => Self::Expired(why),
            CertificateError::NotValidYet | CertificateError::NotValidYetContext { .. } => Self::NotValidYet(why),
            _ => Self::Untrusted(why),
        }
    }
}
