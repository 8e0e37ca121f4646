//! The certificate fields that the CA and its leaves have in common.

use rcgen::{CertificateParams, DistinguishedName, DnType, SerialNumber};
use time::{Duration, OffsetDateTime};

/// How long before its creation a certificate is already valid, for clients whose clocks are behind.
pub(super) const BACKDATING: Duration = Duration::days(2);

/// Returns parameters with a subject, a validity period and a random serial number.
pub(super) fn base_params(common_name: Option<&str>, lifetime: Duration) -> CertificateParams {
    let mut params = CertificateParams::default();
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::OrganizationName, "shadowtap");
    if let Some(name) = common_name {
        params.distinguished_name.push(DnType::CommonName, name);
    }
    params.use_authority_key_identifier_extension = true;
    params.not_before = OffsetDateTime::now_utc() - BACKDATING;
    params.not_after = OffsetDateTime::now_utc() + lifetime;
    params.serial_number = Some(random_serial_number());
    params
}

/// Returns a serial number whose top two bits are `01`, so that it is positive and has no leading zero byte.
fn random_serial_number() -> SerialNumber {
    let number = (rand::random::<u128>() >> 2) | (1 << 126);
    number.to_be_bytes().to_vec().into()
}
