//! A CA's public half, which is all that a trust store knows.

use std::{
    fs::File,
    io::{ErrorKind, Read},
    path::Path,
};

use anyhow::{Context, Result};
use rustls::pki_types::{CertificateDer, pem::PemObject};

use super::{CERTIFICATE, REPLACED};
use crate::files;

#[derive(Clone, Debug)]
pub struct Certificate {
    pub der: CertificateDer<'static>,
    /// Its subject's common name.
    pub name: String,
}

impl Certificate {
    /// Those that can be read.
    pub(super) fn all_in(pem: &[u8]) -> Vec<Self> {
        let named = |der: CertificateDer<'static>| {
            let (_, parsed) = x509_parser::parse_x509_certificate(&der).ok()?;
            let name = parsed.subject().iter_common_name().find_map(|name| name.as_str().ok())?.to_owned();
            Some(Self { der, name })
        };
        CertificateDer::pem_slice_iter(pem).flatten().filter_map(named).collect()
    }
}

/// Of the CAs that this folder had before its present one.
pub fn replaced_certificates(folder: &Path) -> Result<Vec<Certificate>> {
    Ok(Certificate::all_in(&read_if_present(&folder.join(REPLACED))?))
}

/// Of every CA that this folder has had, whether or not its key is still there.
pub fn all_certificates(folder: &Path) -> Result<Vec<Certificate>> {
    Ok(Certificate::all_in(&every_pem(folder)?))
}

pub(super) fn every_pem(folder: &Path) -> Result<Vec<u8>> {
    let mut pem = read_if_present(&folder.join(CERTIFICATE))?;
    if !pem.ends_with(b"\n") {
        pem.push(b'\n');
    }
    pem.extend(read_if_present(&folder.join(REPLACED))?);
    Ok(pem)
}

/// As bytes, so that one damaged certificate does not hide the others.
fn read_if_present(path: &Path) -> Result<Vec<u8>> {
    let mut pem = Vec::new();
    match File::open(path).and_then(|file| files::text_reader(file).read_to_end(&mut pem)) {
        Err(error) if error.kind() != ErrorKind::NotFound => {
            Err(error).with_context(|| format!("cannot read {}", path.display()))
        }
        _ => Ok(pem),
    }
}
