//! The certificate and key of `--client-cert`, which shadowtap presents to a server that asks for one.

use std::{
    path::{Path, PathBuf},
    str::FromStr,
    sync::Arc,
};

use anyhow::{Context, Result, anyhow, ensure};
use rustls::{
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    sign::CertifiedKey,
};
use time::OffsetDateTime;

use crate::{ca, files, model::HostPattern};

/// The file to present to some hosts, as `--client-cert HOST=FILE` gives it.
#[derive(Clone, Debug, PartialEq)]
pub struct ClientCertificateFile {
    pub host: HostPattern,
    pub path: PathBuf,
}

/// A client certificate with its private key, ready for a handshake.
pub struct ClientCertificate {
    pub host: HostPattern,
    pub expires: OffsetDateTime,
    pub key: Arc<CertifiedKey>,
}

impl FromStr for ClientCertificateFile {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (host, path) = text.split_once('=').ok_or("it must be HOST=FILE, such as api.example.com=client.pem")?;
        Ok(Self { host: host.trim().parse()?, path: path.trim().into() })
    }
}

impl ClientCertificateFile {
    /// Reads the file, which has a key, its certificate and any intermediate certificates in PEM, in any order.
    pub fn load(&self) -> Result<ClientCertificate> {
        self.read().with_context(|| format!("--client-cert {}", self.path.display()))
    }

    fn read(&self) -> Result<ClientCertificate> {
        let mut pem = Vec::new();
        std::io::copy(&mut files::text_reader(std::fs::File::open(&self.path)?), &mut pem)?;
        let mut chain: Vec<CertificateDer> =
            CertificateDer::pem_slice_iter(&pem).collect::<Result<_, _>>().context("its PEM is damaged")?;
        ensure!(!chain.is_empty(), "it has no certificate in PEM. {}", conversion_advice(&self.path));
        let key = PrivateKeyDer::from_pem_slice(&pem).map_err(|_| {
            anyhow!(
                "it has no private key, or one with a password. Put the output of `openssl pkey -in KEY_FILE` in it"
            )
        })?;
        let key = ca::crypto_provider().key_provider.load_private_key(key);
        let key = key.context("its key must be ECDSA, Ed25519, or RSA of 2048 bits or more")?;

        // rustls's own check of the key would refuse an X.509 v1 certificate, which old games' clients may have.
        let public_key = key.public_key().context("its key has no public part")?;
        let is_own = |der: &CertificateDer| {
            x509_parser::parse_x509_certificate(der).is_ok_and(|(_, parsed)| *parsed.public_key().raw == *public_key)
        };
        let own = chain.iter().position(is_own).context("none of its certificates belongs to its key")?;
        chain[..=own].rotate_right(1);

        let expires = x509_parser::parse_x509_certificate(&chain[0])?.1.validity().not_after.to_datetime();
        Ok(ClientCertificate { host: self.host.clone(), expires, key: Arc::new(CertifiedKey::new(chain, key)) })
    }
}

fn conversion_advice(path: &Path) -> String {
    let name = path.file_name().unwrap_or_default().display();
    format!("Convert a .pfx or .p12 file with `openssl pkcs12 -in {name} -nodes -out client.pem`")
}
