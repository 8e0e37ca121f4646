//! Loads, creates and replaces the CA's certificate and private key on disk.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use rcgen::{BasicConstraints, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair, KeyUsagePurpose, PublicKeyData};
use rustls::pki_types::CertificateDer;
use time::{Duration, OffsetDateTime};

use super::{
    common_certificate_fields::base_params,
    name_constraints,
    read_ca_certificates::{CERTIFICATE_FILE, Certificate, REPLACED_CERTIFICATES_FILE, read_all_pem},
};
use crate::{files, model::HostPattern};

const CA_LIFETIME: Duration = Duration::days(5 * 365);

/// The file in the CA's folder that holds its private key.
const KEY_FILE: &str = "ca.key";

/// The local certificate authority, which may sign only for loopback and a fixed list of hosts.
pub struct Ca {
    pub(super) folder: PathBuf,
    pem: String,
    certificate: Certificate,
    pub(super) issuer: Issuer<'static, KeyPair>,
    hosts: Vec<String>,
    expires: OffsetDateTime,
}

/// Whether [`Ca::open`] found a CA on disk or had to create one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CaOutcome {
    Found,
    Created,
    /// The CA on disk had expired, and a new one replaced it.
    Renewed,
}

impl Ca {
    /// Loads the CA in `folder`. If it is missing or expired, creates one for `hosts` and the expired one's hosts.
    pub fn open(folder: &Path, hosts: &[HostPattern]) -> Result<(Self, CaOutcome)> {
        if let Ok(Some(ca)) = Self::find(folder)
            && !ca.has_expired()
        {
            return Ok((ca, CaOutcome::Found));
        }

        // Another process may have created the CA while this one waited for the lock.
        let _lock = lock_folder(folder)?;
        match Self::find(folder)? {
            Some(ca) if !ca.has_expired() => Ok((ca, CaOutcome::Found)),
            Some(expired) => Ok((Self::create(folder, hosts, &expired.hosts)?, CaOutcome::Renewed)),
            None => Ok((Self::create(folder, hosts, &[])?, CaOutcome::Created)),
        }
    }

    /// Creates a new CA for `hosts` and the old CA's hosts. The old certificate is kept in `ca.old.pem`.
    pub fn replace(folder: &Path, hosts: &[HostPattern]) -> Result<Self> {
        let _lock = lock_folder(folder)?;
        let inherited_hosts = match Self::find(folder) {
            Ok(Some(old)) => old.hosts,
            Ok(None) | Err(_) => Vec::new(),
        };
        Self::create(folder, hosts, &inherited_hosts)
    }

    /// Loads the CA in `folder`, even if it has expired. Returns `None` if the folder has no CA.
    pub fn find(folder: &Path) -> Result<Option<Self>> {
        if !folder.join(CERTIFICATE_FILE).exists() {
            return Ok(None);
        }
        let ca = Self::load(folder)
            .with_context(|| format!("the CA in {} is unusable (`shadowtap ca new` replaces it)", folder.display()))?;
        Ok(Some(ca))
    }

    fn load(folder: &Path) -> Result<Self> {
        let pem = files::read_text(&folder.join(CERTIFICATE_FILE))?;
        let certificates = Certificate::parse_all(pem.as_bytes());
        let certificate = certificates.into_iter().next().context("ca.pem is no certificate")?;
        let key = KeyPair::from_pem(&files::read_text(&folder.join(KEY_FILE))?).context("ca.key is no private key")?;

        let (_, parsed) = x509_parser::parse_x509_certificate(&certificate.der)?;
        ensure!(parsed.public_key().raw == key.subject_public_key_info(), "ca.key is not the key of ca.pem");
        let hosts = name_constraints::permitted_hosts(&parsed);
        let expires = parsed.validity().not_after.to_datetime();

        let issuer = Issuer::from_ca_cert_der(&certificate.der, key)?;
        Ok(Self { folder: folder.into(), pem, certificate, issuer, hosts, expires })
    }

    fn create(folder: &Path, hosts: &[HostPattern], inherited_hosts: &[String]) -> Result<Self> {
        let mut hosts: Vec<&str> = hosts.iter().map(HostPattern::base).collect();
        hosts.extend(inherited_hosts.iter().map(String::as_str));
        hosts.sort_unstable();
        hosts.dedup();

        // Each CA has its own name, so that a trust store never takes one for another.
        let name = format!("shadowtap local CA {:08x}", rand::random::<u32>());
        let mut params = base_params(Some(&name), CA_LIFETIME);
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
        // Name constraints alone would let the key sign programs and mail.
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        params.custom_extensions.push(name_constraints::build_extension(&hosts));
        let key = KeyPair::generate_for(&rcgen::PKCS_RSA_SHA256)?;
        let certificate = params.self_signed(&key)?;

        save(folder, &key.serialize_pem(), &certificate.pem())?;
        Self::load(folder)
    }

    /// Returns the path of the CA's certificate, which is the file that clients must trust.
    pub fn path(&self) -> PathBuf {
        self.folder.join(CERTIFICATE_FILE)
    }

    pub fn key_path(&self) -> PathBuf {
        self.folder.join(KEY_FILE)
    }

    pub fn certificate(&self) -> &Certificate {
        &self.certificate
    }

    pub fn pem(&self) -> &str {
        &self.pem
    }

    pub fn der(&self) -> &CertificateDer<'static> {
        &self.certificate.der
    }

    /// Returns the common name of the CA certificate's subject.
    pub fn name(&self) -> &str {
        &self.certificate.name
    }

    /// Returns the hosts that the CA may sign for besides loopback. Each covers its subdomains too.
    pub fn hosts(&self) -> &[String] {
        &self.hosts
    }

    pub fn expires(&self) -> OffsetDateTime {
        self.expires
    }

    fn has_expired(&self) -> bool {
        self.expires <= OffsetDateTime::now_utc()
    }

    /// Fails unless the CA's name constraints permit `host`. The error says how to create a CA that does.
    pub fn check_covers(&self, host: &str) -> Result<()> {
        ensure!(
            name_constraints::is_permitted(&self.hosts, host),
            "the CA may not sign for {host}. Make one that may with `shadowtap ca new --host {host}`, then trust that one"
        );
        Ok(())
    }
}

/// Writes a new CA's key and certificate to `folder`, and adds the old certificate to the replaced ones.
fn save(folder: &Path, key_pem: &str, certificate_pem: &str) -> Result<()> {
    let cannot_write = || format!("cannot write the CA to {}", folder.display());
    let certificate_path = folder.join(CERTIFICATE_FILE);

    // Both new files are on disk before the old CA is touched, so that a full disk leaves the old CA working.
    let new_key = folder.join("ca.key.new");
    let new_certificate = folder.join("ca.pem.new");
    files::write_private(&new_key, key_pem.as_bytes()).with_context(cannot_write)?;
    files::write_private(&new_certificate, certificate_pem.as_bytes()).with_context(cannot_write)?;

    if certificate_path.exists() {
        files::write_private(&folder.join(REPLACED_CERTIFICATES_FILE), &read_all_pem(folder)?)
            .with_context(cannot_write)?;
        // A crash must not leave the old certificate beside the new key.
        fs::remove_file(&certificate_path).with_context(cannot_write)?;
    }
    fs::rename(new_key, folder.join(KEY_FILE)).with_context(cannot_write)?;
    fs::rename(new_certificate, certificate_path).with_context(cannot_write)
}

/// Creates the CA's folder if need be, and keeps other processes from writing a CA until the returned file is dropped.
fn lock_folder(folder: &Path) -> Result<fs::File> {
    let lock = || -> io::Result<fs::File> {
        files::create_private_folder(folder)?;
        let file = files::private_file_options().open(folder.join("lock"))?;
        file.lock()?;
        Ok(file)
    };
    lock().with_context(|| format!("cannot write to {}", folder.display()))
}
