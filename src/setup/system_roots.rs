//! Finds out whether the operating system's trust store has a root certificate.
//!
//! `rustls_native_certs::load_native_certs` cannot tell: with `SSL_CERT_FILE` or `SSL_CERT_DIR` set it reads only
//! those, which the game never sees.

use rustls::pki_types::CertificateDer;

/// Whether `root` is in the root store of the user who plays the game, which includes the machine's.
#[cfg(windows)]
pub(super) fn contain(root: &CertificateDer) -> bool {
    use aws_lc_rs::digest::{SHA1_FOR_LEGACY_USE_ONLY, digest};
    use schannel::cert_store::CertStoreBuilder;
    use winsafe::{HKEY, co};

    let store = match crate::os_user::invoker() {
        None => CertStoreBuilder::new().read_only().open_current_user("ROOT"),
        Some(invoker) => {
            // Another user's store is a registry key for each certificate, named by its thumbprint.
            let thumbprint = hex::encode_upper(digest(&SHA1_FOR_LEGACY_USE_ONLY, root.as_ref()));
            let key = format!(r"{}\Software\Microsoft\SystemCertificates\Root\Certificates\{thumbprint}", invoker.id);
            if HKEY::USERS.RegOpenKeyEx(Some(&key), co::REG_OPTION::default(), co::KEY::READ).is_ok() {
                return true;
            }
            CertStoreBuilder::new().read_only().open_local_machine("ROOT")
        }
    };
    store.is_ok_and(|store| store.certs().any(|certificate| certificate.to_der() == root.as_ref()))
}

/// Whether `root` is trusted for TLS. The user's trust settings take precedence over the administrator's.
#[cfg(target_os = "macos")]
pub(super) fn contain(root: &CertificateDer) -> bool {
    use security_framework::trust_settings::{Domain, TrustSettings, TrustSettingsForCertificate as Trust};

    for domain in [Domain::User, Domain::Admin] {
        let settings = TrustSettings::new(domain);
        let mut certificates = settings.iter().into_iter().flatten();
        if let Some(certificate) = certificates.find(|certificate| certificate.to_der().as_slice() == root.as_ref()) {
            // Empty settings mean that it is trusted for everything.
            let trust = settings.tls_trust_settings_for_certificate(&certificate);
            return matches!(trust, Ok(None | Some(Trust::TrustRoot | Trust::TrustAsRoot)));
        }
    }
    false
}

/// Whether `root` is in the folders that `update-ca-certificates` and `update-ca-trust` fill.
#[cfg(not(any(windows, target_os = "macos")))]
pub(super) fn contain(root: &CertificateDer) -> bool {
    ["/etc/ssl/certs", "/etc/pki/tls/certs"].into_iter().any(|folder| {
        let loaded = rustls_native_certs::load_certs_from_paths(None, Some(std::path::Path::new(folder)));
        loaded.certs.iter().any(|certificate| certificate.as_ref() == root.as_ref())
    })
}
