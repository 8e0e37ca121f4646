//! The local certificate authority, and the leaves that it signs.

mod certificate;
mod leaf_certificates;
mod name_constraints;
mod provider;

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
pub use certificate::{Certificate, all_certificates, replaced_certificates};
pub use leaf_certificates::{KeyKind, LeafCertificates};
pub use provider::crypto_provider;
use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair, KeyUsagePurpose,
    PublicKeyData,
};
use rustls::pki_types::CertificateDer;
use time::{Duration, OffsetDateTime};

use crate::{files, model::HostPattern};

const LIFETIME: Duration = Duration::days(5 * 365);

/// For clients whose clocks are behind.
const BACKDATING: Duration = Duration::days(2);

const CERTIFICATE: &str = "ca.pem";
const KEY: &str = "ca.key";

/// All earlier certificates, newest first, so that they can still be found in a trust store.
const REPLACED: &str = "ca.old.pem";

pub struct Ca {
    folder: PathBuf,
    pem: String,
    certificate: Certificate,
    issuer: Issuer<'static, KeyPair>,
    /// Besides loopback. Each covers the names under it too.
    hosts: Vec<String>,
    expires: OffsetDateTime,
}

/// How [`Ca::open`] came by it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CaOutcome {
    Found,
    Created,
    /// The one on disk had expired.
    Renewed,
}

impl Ca {
    /// The CA in that folder. A missing or expired one is made, for `hosts` and those that it had.
    pub fn open(folder: &Path, hosts: &[HostPattern]) -> Result<(Self, CaOutcome)> {
        let usable = |found: &Self| found.expires > OffsetDateTime::now_utc();
        if let Ok(Some(found)) = Self::find(folder)
            && usable(&found)
        {
            return Ok((found, CaOutcome::Found));
        }
        let _lock = lock(folder)?;
        Ok(match Self::find(folder)? {
            Some(found) if usable(&found) => (found, CaOutcome::Found),
            Some(expired) => (Self::write(folder, hosts, &expired.hosts)?, CaOutcome::Renewed),
            None => (Self::write(folder, hosts, &[])?, CaOutcome::Created),
        })
    }

    /// Makes a new one, for `hosts` and those of the old one, whose certificate stays in `ca.old.pem`.
    pub fn replace(folder: &Path, hosts: &[HostPattern]) -> Result<Self> {
        let _lock = lock(folder)?;
        Self::write(folder, hosts, &Self::find(folder).ok().flatten().map(|old| old.hosts).unwrap_or_default())
    }

    /// The CA in that folder, expired or not.
    pub fn find(folder: &Path) -> Result<Option<Self>> {
        let unusable = || format!("the CA in {} is unusable (`shadowtap ca new` replaces it)", folder.display());
        folder.join(CERTIFICATE).exists().then(|| Self::read(folder).with_context(unusable)).transpose()
    }

    fn read(folder: &Path) -> Result<Self> {
        let pem = files::read_text(&folder.join(CERTIFICATE))?;
        let certificate = Certificate::all_in(pem.as_bytes()).into_iter().next().context("ca.pem is no certificate")?;
        let key = KeyPair::from_pem(&files::read_text(&folder.join(KEY))?).context("ca.key is no private key")?;
        let (_, parsed) = x509_parser::parse_x509_certificate(&certificate.der)?;
        ensure!(parsed.public_key().raw == key.subject_public_key_info(), "ca.key is not the key of ca.pem");
        let (hosts, expires) = (name_constraints::read(&parsed), parsed.validity().not_after.to_datetime());
        let issuer = Issuer::from_ca_cert_der(&certificate.der, key)?;
        Ok(Self { folder: folder.into(), pem, certificate, issuer, hosts, expires })
    }

    fn write(folder: &Path, hosts: &[HostPattern], inherited: &[String]) -> Result<Self> {
        let mut hosts: Vec<&str> =
            hosts.iter().map(HostPattern::base).chain(inherited.iter().map(String::as_str)).collect();
        hosts.sort_unstable();
        hosts.dedup();
        // Each has its own name, so that a trust store never takes one for another.
        let mut params = params(Some(&format!("shadowtap local CA {:08x}", rand::random::<u32>())), LIFETIME);
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
        // Name constraints alone would let its key sign programs and mail.
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        params.custom_extensions.push(name_constraints::extension(&hosts));
        let key = KeyPair::generate_for(&rcgen::PKCS_RSA_SHA256)?;
        let certificate = params.self_signed(&key)?;

        let unwritable = || format!("cannot write the CA to {}", folder.display());
        // Both are on disk before the old CA is touched, so that a full disk leaves that one working.
        let new_key = folder.join("ca.key.new");
        let new_certificate = folder.join("ca.pem.new");
        files::write_private(&new_key, key.serialize_pem().as_bytes()).with_context(unwritable)?;
        files::write_private(&new_certificate, certificate.pem().as_bytes()).with_context(unwritable)?;
        if folder.join(CERTIFICATE).exists() {
            files::write_private(&folder.join(REPLACED), &certificate::every_pem(folder)?).with_context(unwritable)?;
            // A crash must not leave the old certificate beside the new key.
            fs::remove_file(folder.join(CERTIFICATE)).with_context(unwritable)?;
        }
        fs::rename(new_key, folder.join(KEY)).with_context(unwritable)?;
        fs::rename(new_certificate, folder.join(CERTIFICATE)).with_context(unwritable)?;
        Self::read(folder)
    }

    pub fn path(&self) -> PathBuf {
        self.folder.join(CERTIFICATE)
    }

    pub fn key_path(&self) -> PathBuf {
        self.folder.join(KEY)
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

    /// Its subject's common name.
    pub fn name(&self) -> &str {
        &self.certificate.name
    }

    /// What it may sign for besides loopback.
    pub fn hosts(&self) -> &[String] {
        &self.hosts
    }

    pub fn expires(&self) -> OffsetDateTime {
        self.expires
    }

    /// Fails, with the cure, unless its name constraints allow that host.
    pub fn check_covers(&self, host: &str) -> Result<()> {
        ensure!(
            name_constraints::allow(&self.hosts, host),
            "the CA may not sign for {host}. Make one that may with `shadowtap ca new --host {host}`, then trust that one"
        );
        Ok(())
    }
}

fn lock(folder: &Path) -> Result<fs::File> {
    let file =
        files::create_private_folder(folder).and_then(|()| files::private_file_options().open(folder.join("lock")));
    file.and_then(|file| file.lock().map(|()| file)).with_context(|| format!("cannot write to {}", folder.display()))
}

/// What a CA and a leaf have in common.
fn params(common_name: Option<&str>, lifetime: Duration) -> CertificateParams {
    let mut params = CertificateParams::default();
    params.distinguished_name = rcgen::DistinguishedName::new();
    params.distinguished_name.push(DnType::OrganizationName, "shadowtap");
    common_name.into_iter().for_each(|name| params.distinguished_name.push(DnType::CommonName, name));
    params.use_authority_key_identifier_extension = true;
    params.not_before = OffsetDateTime::now_utc() - BACKDATING;
    params.not_after = OffsetDateTime::now_utc() + lifetime;
    // Positive, and with no leading zero.
    params.serial_number = Some((rand::random::<u128>() >> 2 | 1 << 126).to_be_bytes().to_vec().into());
    params
}
