//! A CA's public half, which is all that a trust store knows.

use std::path::Path;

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
    pub(super) fn all_in(pem: &str) -> Vec<Self> {
        let named = |der: CertificateDer<'static>| {
            let (_, parsed) = x509_parser::parse_x509_certificate(&der).ok()?;
            let name = parsed.subject().iter_common_name().find_map(|name| name.as_str().ok())?.to_owned();
            Some(Self { der, name })
        };
        CertificateDer::pem_slice_iter(pem.as_bytes()).flatten().filter_map(named).collect()
    }
}

/// Of the CAs that this folder had before its present one.
pub fn replaced(folder: &Path) -> Vec<Certificate> {
    Certificate::all_in(&files::read_text(&folder.join(REPLACED)).unwrap_or_default())
}

/// Of every CA that this folder has had, whether or not its key is still there.
pub fn certificates(folder: &Path) -> Vec<Certificate> {
    Certificate::all_in(&every_pem(folder))
}

pub(super) fn every_pem(folder: &Path) -> String {
    let texts = [CERTIFICATE, REPLACED].map(|name| files::read_text(&folder.join(name)).unwrap_or_default());
    texts.iter().flat_map(|text| text.lines()).map(|line| format!("{line}\n")).collect()
}
