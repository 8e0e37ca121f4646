//! Checks that each certificate of `--client-cert` is in date.

use time::OffsetDateTime;

use super::{capture_plan::CapturePlan, check::DoctorCheck};
use crate::setup::CommandLine;

const SUBJECT: &str = "cert";

pub(super) fn check(plan: &CapturePlan) -> Vec<DoctorCheck> {
    let mut checks = Vec::new();
    for (certificate, file) in plan.client_certificates.iter().zip(&plan.settings.client_certificates) {
        let subject = format!("the client certificate for {}", certificate.host);
        let date = certificate.expires.date();
        checks.push(if certificate.expires > OffsetDateTime::now_utc() {
            DoctorCheck::ok(SUBJECT, format!("{subject} is good until {date}"))
        } else {
            let cure = CommandLine::new("openssl x509 -noout -subject -dates -in").arg(&file.path);
            DoctorCheck::failed(SUBJECT, format!("{subject} expired on {date}"), cure)
        });
    }
    checks
}
