//! Reads the certificates of present and earlier CAs, without their keys. A trust store knows only these.

use std::{
    fs::File,
    io::{ErrorKind, Read},
    path::Path,
};

use anyhow::{Context, Result};
use rustls::pki_types::{CertificateDer, pem::PemObject};

use crate::files;

/// The file in the CA's folder that holds its certificate.
pub(super) const CERTIFICATE_FILE: &str = "ca.pem";

/// The file that holds the certificates of all earlier CAs, newest first, so that they can still be found in a trust
/// store.
pub(super) const REPLACED_CERTIFICATES_FILE: &str = "ca.old.pem";

/// A CA's certificate.
#[derive(Clone, Debug)]
pub struct Certificate {
    pub der: CertificateDer<'static>,
    /// The common name of the certificate's subject.
    pub name: String,
}

impl Certificate {
    /// Parses the certificates in PEM text, and skips any that is damaged or has no common name.
    pub(super) fn parse_all(pem: &[u8]) -> Vec<Self> {
        CertificateDer::pem_slice_iter(pem).flatten().filter_map(Self::parse).collect()
    }

    fn parse(der: CertificateDer<'static>) -> Option<Self> {
        let (_, parsed) = x509_parser::parse_x509_certificate(&der).ok()?;
        let name = parsed.subject().iter_common_name().find_map(|name| name.as_str().ok())?.to_owned();
        Some(Self { der, name })
    }
}

/// Returns the certificates of the CAs that `folder` had before its present one.
pub fn replaced_certificates(folder: &Path) -> Result<Vec<Certificate>> {
    let pem = read_if_present(&folder.join(REPLACED_CERTIFICATES_FILE))?;
    Ok(Certificate::parse_all(&pem))
}

/// Returns the certificate of every CA that `folder` has had, whether or not its key is still there.
pub fn all_certificates(folder: &Path) -> Result<Vec<Certificate>> {
    Ok(Certificate::parse_all(&read_all_pem(folder)?))
}

/// Returns the PEM text of the present certificate, followed by that of the replaced ones.
pub(super) fn read_all_pem(folder: &Path) -> Result<Vec<u8>> {
    let mut pem = read_if_present(&folder.join(CERTIFICATE_FILE))?;
    if !pem.ends_with(b"\n") {
        pem.push(b'\n');
    }
    pem.extend(read_if_present(&folder.join(REPLACED_CERTIFICATES_FILE))?);
    Ok(pem)
}

/// Reads a PEM file as bytes, so that one damaged certificate does not hide the others. A missing file reads as empty.
fn read_if_present(path: &Path) -> Result<Vec<u8>> {
    let mut pem = Vec::new();
    let read = File::open(path).and_then(|file| files::text_reader(file).read_to_end(&mut pem));
    match read {
        Err(error) if error.kind() != ErrorKind::NotFound => {
            Err(error).with_context(|| format!("cannot read {}", path.display()))
        }
        _ => Ok(pem),
    }
}
