//! Verifies upstream servers' certificates against the system's roots and those given with `--upstream-ca`.

use std::{
    io::Read,
    path::{Path, PathBuf},
    sync::{Arc, OnceLock},
};

use anyhow::{Context, Result, ensure};
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, Error, OtherError, RootCertStore, SignatureScheme,
    client::{
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        verify_server_cert_signed_by_trust_anchor, verify_server_name,
    },
    crypto::{self, CryptoProvider},
    pki_types::{CertificateDer, ServerName, UnixTime, pem::PemObject},
    server::ParsedCertificate,
};

use crate::{ca, files};

/// Builds a TLS client configuration that trusts the system's roots and the certificate files in `trusted`. It offers
/// no ALPN.
pub fn client_config(trusted: &[PathBuf]) -> Result<ClientConfig> {
    let mut verifier = ServerVerifier {
        provider: ca::crypto_provider(),
        user_certificates: Vec::new(),
        user_roots: RootCertStore::empty(),
        system: OnceLock::new(),
    };
    for path in trusted {
        verifier
            .user_certificates
            .extend(read_certificates(path).with_context(|| format!("--upstream-ca {}", path.display()))?);
    }
    verifier.user_roots.add_parsable_certificates(verifier.user_certificates.iter().cloned());

    let builder =
        ClientConfig::builder_with_provider(verifier.provider.clone()).with_safe_default_protocol_versions()?;
    Ok(builder.dangerous().with_custom_certificate_verifier(Arc::new(verifier)).with_no_client_auth())
}

/// Reads a file that holds certificates in PEM, or one in DER.
fn read_certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>> {
    let mut bytes = Vec::new();
    files::text_reader(std::fs::File::open(path)?).read_to_end(&mut bytes)?;
    let mut certificates: Vec<_> =
        CertificateDer::pem_slice_iter(&bytes).collect::<Result<_, _>>().context("its PEM is damaged")?;
    if certificates.is_empty() {
        certificates.push(bytes.into());
    }
    ensure!(
        certificates.iter().all(|der| x509_parser::parse_x509_certificate(der).is_ok()),
        "it is no certificate in PEM or DER"
    );
    Ok(certificates)
}

/// A server's certificate or key is of a kind that rustls cannot use, whoever vouches for it.
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
pub(super) struct UnsupportedCertificate(pub(super) Error);

fn unsupported_certificate_error(error: Error) -> Error {
    CertificateError::Other(OtherError(Arc::new(UnsupportedCertificate(error)))).into()
}

fn check_dates(certificate: &CertificateDer, now: UnixTime) -> Result<(), CertificateError> {
    let (_, parsed) = x509_parser::parse_x509_certificate(certificate).map_err(|_| CertificateError::BadEncoding)?;
    let now = now.as_secs().cast_signed();
    if now < parsed.validity().not_before.timestamp() {
        return Err(CertificateError::NotValidYet);
    }
    if now > parsed.validity().not_after.timestamp() {
        return Err(CertificateError::Expired);
    }
    Ok(())
}

/// Accepts a certificate that the user named, one that chains to such a certificate, or one that the system trusts.
#[derive(Debug)]
struct ServerVerifier {
    provider: Arc<CryptoProvider>,
    user_certificates: Vec<CertificateDer<'static>>,
    user_roots: RootCertStore,
    /// The system's verifier. It is slow to load and often not needed, so it is loaded on first use.
    system: OnceLock<Result<rustls_platform_verifier::Verifier, Error>>,
}

impl ServerCertVerifier for ServerVerifier {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer,
        chain: &[CertificateDer],
        name: &ServerName,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let parsed = ParsedCertificate::try_from(leaf).map_err(unsupported_certificate_error)?;
        let verify_name = || verify_server_name(&parsed, name).map(|()| ServerCertVerified::assertion());
        // A server's own certificate is no CA and cannot anchor a chain, so it is trusted by exact match.
        if self.user_certificates.contains(leaf) {
            check_dates(leaf, now)?;
            return verify_name();
        }

        let algorithms = self.provider.signature_verification_algorithms.all;
        let Err(user_error) =
            verify_server_cert_signed_by_trust_anchor(&parsed, &self.user_roots, chain, now, algorithms)
        else {
            return verify_name();
        };

        let system = self.system.get_or_init(|| rustls_platform_verifier::Verifier::new(self.provider.clone()));
        let system = system.as_ref().map_err(|_| Error::from(CertificateError::UnknownIssuer));
        // An expiry is reported in preference to the system's error. Windows would say only that it does not know the
        // issuer, which the user may well have named.
        let has_expired = matches!(user_error, Error::InvalidCertificate(CertificateError::ExpiredContext { .. }));
        let verified = system.and_then(|system| system.verify_server_cert(leaf, chain, name, ocsp, now));
        verified.map_err(|system_error| if has_expired { user_error } else { system_error })
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls12_signature(message, leaf, signed, &self.provider.signature_verification_algorithms)
            .map_err(unsupported_certificate_error)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls13_signature(message, leaf, signed, &self.provider.signature_verification_algorithms)
            .map_err(unsupported_certificate_error)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.provider.signature_verification_algorithms.supported_schemes()
    }
}
