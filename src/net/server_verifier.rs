//! Which servers to believe: those that the system does, and those that the user names.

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

/// Verifies servers against the system's roots and the certificates in `trusted`, and offers no ALPN.
pub fn client_config(trusted: &[PathBuf]) -> Result<ClientConfig> {
    let mut verifier = Verifier {
        provider: ca::crypto_provider(),
        named: Vec::new(),
        roots: RootCertStore::empty(),
        system: OnceLock::new(),
    };
    for path in trusted {
        verifier.named.extend(read_certificates(path).with_context(|| format!("--upstream-ca {}", path.display()))?);
    }
    verifier.roots.add_parsable_certificates(verifier.named.iter().cloned());
    let builder =
        ClientConfig::builder_with_provider(verifier.provider.clone()).with_safe_default_protocol_versions()?;
    Ok(builder.dangerous().with_custom_certificate_verifier(Arc::new(verifier)).with_no_client_auth())
}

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

fn unsupported(error: Error) -> Error {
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

#[derive(Debug)]
struct Verifier {
    provider: Arc<CryptoProvider>,
    named: Vec<CertificateDer<'static>>,
    roots: RootCertStore,
    /// Slow to load, and often never needed.
    system: OnceLock<Result<rustls_platform_verifier::Verifier, Error>>,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer,
        chain: &[CertificateDer],
        name: &ServerName,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let parsed = ParsedCertificate::try_from(leaf).map_err(unsupported)?;
        let by_name = || verify_server_name(&parsed, name).map(|()| ServerCertVerified::assertion());
        // A server's own certificate is no CA, so it cannot anchor a chain. It stands for itself.
        if self.named.contains(leaf) {
            check_dates(leaf, now)?;
            return by_name();
        }
        let algorithms = self.provider.signature_verification_algorithms.all;
        let Err(ours) = verify_server_cert_signed_by_trust_anchor(&parsed, &self.roots, chain, now, algorithms) else {
            return by_name();
        };
        let system = self.system.get_or_init(|| rustls_platform_verifier::Verifier::new(self.provider.clone()));
        let system = system.as_ref().map_err(|_| Error::from(CertificateError::UnknownIssuer));
        // Windows would say only that it does not know the issuer, which the user may well have named.
        let has_expired = matches!(ours, Error::InvalidCertificate(CertificateError::ExpiredContext { .. }));
        let verified = system.and_then(|system| system.verify_server_cert(leaf, chain, name, ocsp, now));
        verified.map_err(|theirs| if has_expired { ours } else { theirs })
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls12_signature(message, leaf, signed, &self.provider.signature_verification_algorithms)
            .map_err(unsupported)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls13_signature(message, leaf, signed, &self.provider.signature_verification_algorithms)
            .map_err(unsupported)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.provider.signature_verification_algorithms.supported_schemes()
    }
}
