//! Signs a leaf certificate for each intercepted host, and caches the TLS server configuration that presents it.

use std::{
    net::{IpAddr, SocketAddr},
    sync::Arc,
};

use anyhow::{Context, Result};
use parking_lot::Mutex;
use rcgen::{CrlDistributionPoint, ExtendedKeyUsagePurpose, IsCa, KeyPair, KeyUsagePurpose, SanType};
use rustls::{
    ServerConfig, SignatureScheme,
    crypto::aws_lc_rs,
    pki_types::{CertificateDer, PrivatePkcs8KeyDer},
    server::{ClientHello, ProducesTickets},
};
use time::Duration;

use super::{
    authority::Ca, common_certificate_fields::base_params, crypto_provider::crypto_provider,
    revocation::RevocationListeners,
};
use crate::{decode::RecentMap, files};

/// How long a leaf is valid. Apple's systems refuse leaves that live much longer.
const LEAF_LIFETIME: Duration = Duration::days(390);

/// X.509's limit on the length of a common name.
const MAX_COMMON_NAME_BYTES: usize = 64;

const MAX_CACHED_CONFIGS: usize = 256;

/// The file in the CA's folder that keeps the RSA key of the leaves.
const RSA_LEAF_KEY_FILE: &str = "leaf.key";

/// The algorithm of a leaf certificate's key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum KeyKind {
    /// RSA is the only kind known to work with Shadowverse.
    Rsa,
    /// ECDSA costs far less CPU for each handshake.
    Ecdsa,
}

impl KeyKind {
    /// Chooses RSA for a client that offers no ECDSA, or that stops at TLS 1.2 and offers an RSA suite. Any other
    /// client gets ECDSA.
    pub fn for_client(hello: &ClientHello) -> Self {
        let offers_suite = |prefix: &str| {
            hello.cipher_suites().iter().any(|suite| suite.as_str().is_some_and(|name| name.starts_with(prefix)))
        };
        let offers_ecdsa = hello.signature_schemes().contains(&SignatureScheme::ECDSA_NISTP256_SHA256);
        if offers_ecdsa && (offers_suite("TLS13_") || !offers_suite("TLS_ECDHE_RSA_")) {
            Self::Ecdsa
        } else {
            Self::Rsa
        }
    }
}

/// The source of the certificates with which shadowtap answers TLS clients.
pub struct LeafCertificates {
    ca: Ca,
    ticketer: Arc<dyn ProducesTickets>,
    cache: Mutex<LeafCache>,
}

#[derive(Default)]
struct LeafCache {
    /// Indexed by [`KeyKind`]. All leaves of a kind share one key, which is never the CA's.
    keys: [Option<KeyPair>; 2],
    /// By the hosts and the kind of key that were asked for, and the address on which the client reached shadowtap.
    configs: RecentMap<(Vec<String>, KeyKind, IpAddr), Arc<ServerConfig>, MAX_CACHED_CONFIGS>,
    revocation_listeners: RevocationListeners,
}

impl LeafCertificates {
    pub fn new(ca: Ca) -> Result<Self> {
        Ok(Self { ca, ticketer: aws_lc_rs::Ticketer::new()?, cache: Mutex::default() })
    }

    pub fn ca(&self) -> &Ca {
        &self.ca
    }

    /// Whether `address` is that of a listener which serves the CA's revocation list.
    pub fn serves_revocation_list_at(&self, address: SocketAddr) -> bool {
        self.cache.lock().revocation_listeners.has_address(address)
    }

    /// Returns a server configuration for TLS 1.2 and 1.3 that offers HTTP/1 by ALPN.
    ///
    /// The certificate names those of `hosts` (names or IP addresses) that the CA may sign for. Fails if there is none.
    /// It also names a revocation list at `own_ip`, so this must be called within a Tokio runtime.
    pub fn server_config(&self, hosts: &[&str], kind: KeyKind, own_ip: IpAddr) -> Result<Arc<ServerConfig>> {
        let cache_key = (hosts.iter().map(|&host| host.to_owned()).collect(), kind, own_ip);
        let mut cache = self.cache.lock();
        if let Some(config) = cache.configs.get(&cache_key) {
            return Ok(config.clone());
        }

        let mut covered: Vec<&str> = hosts.iter().copied().filter(|host| self.ca.check_covers(host).is_ok()).collect();
        covered.dedup();
        let subject = *covered.first().or(hosts.first()).context("a certificate needs a name")?;
        self.ca.check_covers(subject)?;

        let revocation_url = cache.revocation_listeners.url_for(own_ip, &self.ca).ok();
        let key = match &mut cache.keys[kind as usize] {
            Some(key) => key,
            empty => empty.insert(self.load_or_generate_key(kind)?),
        };
        let certificate = self.sign(subject, &covered, key, kind, revocation_url)?;
        let config = Arc::new(self.build_config(certificate, key)?);
        cache.configs.insert(cache_key, config.clone());
        Ok(config)
    }

    fn sign(
        &self,
        subject: &str,
        hosts: &[&str],
        key: &KeyPair,
        kind: KeyKind,
        revocation_url: Option<String>,
    ) -> Result<CertificateDer<'static>> {
        // OpenSSL would take an IP address in the common name for a DNS name, which is outside the name constraints.
        let fits_common_name = subject.parse::<IpAddr>().is_err() && subject.len() <= MAX_COMMON_NAME_BYTES;
        let common_name = if fits_common_name { Some(subject) } else { None };

        let mut params = base_params(common_name, LEAF_LIFETIME);
        params.not_after = params.not_after.min(self.ca.expires());
        for &host in hosts {
            params.subject_alt_names.push(match host.parse() {
                Ok(ip) => SanType::IpAddress(ip),
                Err(_) => SanType::DnsName(host.try_into()?),
            });
        }
        params.is_ca = IsCa::ExplicitNoCa;
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        if kind == KeyKind::Rsa {
            params.key_usages.push(KeyUsagePurpose::KeyEncipherment);
        }
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        if let Some(url) = revocation_url {
            params.crl_distribution_points.push(CrlDistributionPoint { uris: vec![url] });
        }
        Ok(params.signed_by(key, &self.ca.issuer)?.der().clone())
    }

    fn build_config(&self, certificate: CertificateDer<'static>, key: &KeyPair) -> Result<ServerConfig> {
        let key = PrivatePkcs8KeyDer::from(key.serialize_der()).into();
        let mut config = ServerConfig::builder_with_provider(crypto_provider())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(vec![certificate], key)?;
        config.alpn_protocols = vec![b"http/1.1".to_vec(), b"http/1.0".to_vec()];
        config.ticketer = self.ticketer.clone();
        config.send_tls13_tickets = 1;
        config.ignore_client_order = true;
        Ok(config)
    }

    /// Returns a key for leaves. An RSA key is slow to generate, so it is kept on disk for later runs.
    fn load_or_generate_key(&self, kind: KeyKind) -> Result<KeyPair> {
        if kind == KeyKind::Ecdsa {
            return Ok(KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)?);
        }

        let path = self.ca.folder.join(RSA_LEAF_KEY_FILE);
        if let Ok(pem) = files::read_text(&path)
            && let Ok(key) = KeyPair::from_pem(&pem)
        {
            return Ok(key);
        }
        let key = KeyPair::generate_for(&rcgen::PKCS_RSA_SHA256)?;
        // If the folder is read-only, the key is simply generated again next time.
        let _ = files::write_private(&path, key.serialize_pem().as_bytes());
        Ok(key)
    }
}
