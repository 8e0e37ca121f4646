//! The reasons why a TLS handshake with a client can fail, each worded with what the user can do about it.

use std::{io, path::PathBuf};

use rustls::{AlertDescription, CipherSuite, PeerIncompatible};

use super::tls_error::as_tls_error;
use crate::log;

const WITHOUT_DECRYPTING: &str = "A tcp:// route records it without decrypting";

/// Why a TLS handshake with a client failed.
#[derive(Debug, thiserror::Error)]
pub(super) enum ClientHandshakeError {
    #[error("the client hung up inside its TLS hello")]
    HungUp,
    #[error(
        "the client's TLS version is too old: it offers at most {}, and must speak TLS 1.2 or 1.3. {WITHOUT_DECRYPTING}",
        version_name(*.0)
    )]
    OldVersion(u16),
    #[error(
        "the client sent its hello in SSLv2's format, offering at most {}; it must speak TLS 1.2 or 1.3, in TLS's own format. {WITHOUT_DECRYPTING}",
        version_name(*.0)
    )]
    Ssl2Format(u16),
    #[error("the client offers no TLS version in common; it must speak TLS 1.2 or 1.3. {WITHOUT_DECRYPTING}")]
    NoCommonVersion,
    #[error(
        "no cipher in common with the client, which needs ECDHE with AES-GCM or ChaCha20. It offers {}",
        suite_names(.0)
    )]
    NoCommonCipher(Vec<CipherSuite>),
    #[error("no curve in common with the client, which needs X25519, P-256 or P-384 for its key exchange")]
    NoCommonCurve,
    #[error("no signature algorithm in common with the client, which needs RSA or ECDSA with SHA-256 or better")]
    NoCommonSignature,
    #[error("the client offers no protocol by ALPN that is spoken here")]
    NoCommonProtocol,
    #[error("the client's TLS hello was refused ({0})")]
    BadHello(rustls::Error),
    #[error("the client takes shadowtap's certificate for expired, or not yet valid. Check the client's clock")]
    WrongClock,
    #[error("the client does not trust the CA ({error}). Have it trust {}; `shadowtap ca` says how", ca.display())]
    UntrustedCa { error: io::Error, ca: PathBuf },
    #[error(
        "the client gave up the TLS handshake ({error}), most likely because it does not trust the CA. Have it trust {}; `shadowtap ca` says how",
        ca.display()
    )]
    GaveUp { error: io::Error, ca: PathBuf },
}

impl ClientHandshakeError {
    /// Classifies an error that rustls found in a ClientHello. `offered` lists the client's cipher suites.
    pub(super) fn in_hello(error: rustls::Error, offered: &[CipherSuite]) -> Self {
        use PeerIncompatible as Incompatible;
        let has_usable_suite =
            crate::ca::crypto_provider().cipher_suites.iter().any(|ours| offered.contains(&ours.suite()));
        match error {
            rustls::Error::PeerIncompatible(Incompatible::Tls12NotOffered | Incompatible::Tls12NotOfferedOrEnabled) => {
                Self::NoCommonVersion
            }
            // A client with no ECDHE suite sends no curves either, and rustls looks at those first.
            rustls::Error::PeerIncompatible(Incompatible::NoKxGroupsInCommon) if has_usable_suite => {
                Self::NoCommonCurve
            }
            rustls::Error::PeerIncompatible(Incompatible::NoCipherSuitesInCommon) if has_usable_suite => {
                Self::NoCommonSignature
            }
            rustls::Error::PeerIncompatible(
                Incompatible::NoCipherSuitesInCommon | Incompatible::NoKxGroupsInCommon,
            ) => Self::NoCommonCipher(offered.to_vec()),
            rustls::Error::PeerIncompatible(
                Incompatible::NoSignatureSchemesInCommon | Incompatible::SignatureAlgorithmsExtensionRequired,
            )
            | rustls::Error::General(_) => Self::NoCommonSignature,
            rustls::Error::NoApplicationProtocol => Self::NoCommonProtocol,
            other => Self::BadHello(other),
        }
    }

    /// Classifies an error from any point in a handshake. `ca` is the path of the certificate that the client must
    /// trust.
    pub(super) fn in_handshake(error: io::Error, offered: &[CipherSuite], ca: PathBuf) -> Self {
        use AlertDescription as Alert;
        match as_tls_error(&error) {
            Some(rustls::Error::AlertReceived(Alert::CertificateExpired)) => Self::WrongClock,
            Some(rustls::Error::AlertReceived(Alert::ProtocolVersion)) => Self::NoCommonVersion,
            Some(rustls::Error::AlertReceived(
                Alert::UnknownCA | Alert::BadCertificate | Alert::CertificateUnknown | Alert::DecryptError,
            )) => Self::UntrustedCa { error, ca },
            Some(
                refusal @ (rustls::Error::PeerIncompatible(_)
                | rustls::Error::General(_)
                | rustls::Error::NoApplicationProtocol),
            ) => Self::in_hello(refusal.clone(), offered),
            _ => Self::GaveUp { error, ca },
        }
    }

    /// Returns whether the client may have rejected the certificate's name. No alert tells that from an untrusted
    /// issuer.
    pub(super) fn may_concern_name(&self) -> bool {
        matches!(self, Self::UntrustedCa { .. } | Self::GaveUp { .. })
    }

    /// Writes the kind of error to the diagnostic log, without its details, and returns the error.
    pub(super) fn logged(self) -> Self {
        let cause = match self {
            Self::HungUp => "hung up",
            Self::OldVersion(_) => "old version",
            Self::Ssl2Format(_) => "SSLv2 hello",
            Self::NoCommonVersion => "no common version",
            Self::NoCommonCipher(_) => "no common cipher",
            Self::NoCommonCurve => "no common curve",
            Self::NoCommonSignature => "no common signature algorithm",
            Self::NoCommonProtocol => "no common protocol",
            Self::BadHello(_) => "bad hello",
            Self::WrongClock => "wrong clock",
            Self::UntrustedCa { .. } => "untrusted CA",
            Self::GaveUp { .. } => "gave up",
        };
        log::warning!("TLS with a client failed", cause = cause);
        self
    }
}

fn version_name(version: u16) -> String {
    match version.to_be_bytes() {
        [0, 2] => "SSL 2.0".into(),
        [3, 0] => "SSL 3.0".into(),
        [3, minor] => format!("TLS 1.{}", minor - 1),
        _ => format!("version {version:#06x}"),
    }
}

fn suite_names(suites: &[CipherSuite]) -> String {
    suites.iter().map(suite_name).collect::<Vec<_>>().join(", ")
}

/// Returns a cipher suite's name. rustls knows only the names of modern suites, and it is the old ones that fail.
fn suite_name(suite: &CipherSuite) -> String {
    const OLD_SUITES: [(u16, &str); 15] = [
        (0x0004, "RSA_WITH_RC4_128_MD5"),
        (0x0005, "RSA_WITH_RC4_128_SHA"),
        (0x000a, "RSA_WITH_3DES_EDE_CBC_SHA"),
        (0x002f, "RSA_WITH_AES_128_CBC_SHA"),
        (0x0033, "DHE_RSA_WITH_AES_128_CBC_SHA"),
        (0x0035, "RSA_WITH_AES_256_CBC_SHA"),
        (0x0039, "DHE_RSA_WITH_AES_256_CBC_SHA"),
        (0x003c, "RSA_WITH_AES_128_CBC_SHA256"),
        (0x003d, "RSA_WITH_AES_256_CBC_SHA256"),
        (0x009c, "RSA_WITH_AES_128_GCM_SHA256"),
        (0x009d, "RSA_WITH_AES_256_GCM_SHA384"),
        (0x009e, "DHE_RSA_WITH_AES_128_GCM_SHA256"),
        (0x009f, "DHE_RSA_WITH_AES_256_GCM_SHA384"),
        (0xc013, "ECDHE_RSA_WITH_AES_128_CBC_SHA"),
        (0xc014, "ECDHE_RSA_WITH_AES_256_CBC_SHA"),
    ];

    if let Some(name) = suite.as_str() {
        return name.into();
    }
    let code = u16::from(*suite);
    match OLD_SUITES.iter().find(|(old_code, _)| *old_code == code) {
        Some((_, name)) => format!("TLS_{name}"),
        None => format!("{code:#06x}"),
    }
}
