//! A TLS server's configuration for each host.

use std::{net::IpAddr, sync::Arc};

use anyhow::{Context, Result};
use parking_lot::Mutex;
use rcgen::{ExtendedKeyUsagePurpose, IsCa, KeyPair, KeyUsagePurpose, SanType};
use rustls::{
    ServerConfig, SignatureScheme,
    crypto::aws_lc_rs,
    pki_types::PrivatePkcs8KeyDer,
    server::{ClientHello, ProducesTickets},
};
use time::Duration;

use super::{Ca, crypto_provider, params};
use crate::{decode::RecentMap, files};

/// Apple's systems refuse leaves that live much longer.
const LIFETIME: Duration = Duration::days(390);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum KeyKind {
    /// The only kind known to work with Shadowverse.
    Rsa,
    /// Far cheaper for each handshake.
    Ecdsa,
}

impl KeyKind {
    /// RSA for a client that stops at TLS 1.2 or offers no ECDSA, unless it offers no RSA suite at all.
    pub fn for_client(hello: &ClientHello) -> Self {
        let offers = |prefix: &str| {
            hello.cipher_suites().iter().any(|suite| suite.as_str().is_some_and(|name| name.starts_with(prefix)))
        };
        let has_ecdsa = hello.signature_schemes().contains(&SignatureScheme::ECDSA_NISTP256_SHA256);
        if has_ecdsa && (offers("TLS13_") || !offers("TLS_ECDHE_RSA_")) { Self::Ecdsa } else { Self::Rsa }
    }
}

pub struct LeafCertificates {
    ca: Ca,
    tickets: Arc<dyn ProducesTickets>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// By [`KeyKind`]. All leaves of a kind share one, which is never the CA's.
    keys: [Option<KeyPair>; 2],
    configs: RecentMap<(Vec<String>, KeyKind), Arc<ServerConfig>, 256>,
}

impl LeafCertificates {
    pub fn new(ca: Ca) -> Result<Self> {
        Ok(Self { ca, tickets: aws_lc_rs::Ticketer::new()?, state: Mutex::default() })
    }

    pub fn ca(&self) -> &Ca {
        &self.ca
    }

    /// TLS 1.2 and 1.3, and HTTP/1.1 by ALPN. Its certificate is for those of `hosts`, names or IP addresses, that
    /// the CA may sign for. It fails if that is none.
    pub fn server_config(&self, hosts: &[&str], kind: KeyKind) -> Result<Arc<ServerConfig>> {
        let wanted = (hosts.iter().map(|&host| host.to_owned()).collect(), kind);
        let mut state = self.state.lock();
        if let Some(config) = state.configs.get(&wanted) {
            return Ok(config.clone());
        }
        let mut covered: Vec<&str> = hosts.iter().copied().filter(|host| self.ca.check_covers(host).is_ok()).collect();
        covered.dedup();
        let host = *covered.first().or(hosts.first()).context("a certificate needs a name")?;
        self.ca.check_covers(host)?;
        let key = match &mut state.keys[kind as usize] {
            Some(key) => key,
            none => none.insert(self.key(kind)?),
        };
        let ip = host.parse::<IpAddr>().ok();
        // OpenSSL would take an address in the common name for a DNS name, outside the constraints.
        let mut leaf = params((ip.is_none() && host.len() <= 64).then_some(host), LIFETIME);
        leaf.not_after = leaf.not_after.min(self.ca.expires);
        for host in covered {
            leaf.subject_alt_names.push(match host.parse() {
                Ok(ip) => SanType::IpAddress(ip),
                Err(_) => SanType::DnsName(host.try_into()?),
            });
        }
        leaf.is_ca = IsCa::ExplicitNoCa;
        leaf.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        leaf.key_usages.extend((kind == KeyKind::Rsa).then_some(KeyUsagePurpose::KeyEncipherment));
        leaf.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        let chain = vec![leaf.signed_by(key, &self.ca.issuer)?.der().clone()];

        let key = PrivatePkcs8KeyDer::from(key.serialize_der()).into();
        let builder = ServerConfig::builder_with_provider(crypto_provider());
        let mut config =
            builder.with_safe_default_protocol_versions()?.with_no_client_auth().with_single_cert(chain, key)?;
        config.alpn_protocols = vec![b"http/1.1".to_vec(), b"http/1.0".to_vec()];
        (config.ticketer, config.send_tls13_tickets) = (self.tickets.clone(), 1);
        config.ignore_client_order = true;
        let config = Arc::new(config);
        state.configs.insert(wanted, config.clone());
        Ok(config)
    }

    /// An RSA key takes long enough to make that it is kept.
    fn key(&self, kind: KeyKind) -> Result<KeyPair> {
        if kind == KeyKind::Ecdsa {
            return Ok(KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)?);
        }
        let path = self.ca.folder.join("leaf.key");
        if let Some(key) = files::read_text(&path).ok().and_then(|pem| KeyPair::from_pem(&pem).ok()) {
            return Ok(key);
        }
        let key = KeyPair::generate_for(&rcgen::PKCS_RSA_SHA256)?;
        // In a folder that is read-only, it is simply made again next time.
        let _ = files::write_private(&path, key.serialize_pem().as_bytes());
        Ok(key)
    }
}
