//! Checks the local CA: that it exists, is in date, covers the game's hosts, is private and is trusted.

use time::{Duration, OffsetDateTime};

use super::{capture_plan::CapturePlan, check::DoctorCheck};
use crate::{
    ca::{self, Ca},
    proxy::Scheme,
    setup::CommandLine,
};

/// How long before the CA expires `doctor` suggests a new one.
const EXPIRY_NOTICE: Duration = Duration::days(30);

pub(super) fn check(plan: &CapturePlan) -> Vec<DoctorCheck> {
    let ca = match Ca::find(&plan.certs) {
        Ok(Some(ca)) => ca,
        Ok(None) => return vec![untrusted(plan, "ca", format!("there is no CA in {} yet", plan.certs.display()))],
        Err(error) => return vec![DoctorCheck::failed("ca", error, plan.command("ca new"))],
    };

    let mut checks = vec![check_expiry(plan, &ca)];
    if let Some(check) = check_coverage(plan, &ca) {
        checks.push(check);
    }
    if let Some(check) = plan.check_private("ca", &ca.key_path()) {
        checks.push(check);
    }
    if let Err(error) = ca::revocation_list(&ca) {
        let message = format!("the CA cannot sign the revocation list that Windows's clients ask for: {error}");
        checks.push(DoctorCheck::failed("ca", message, plan.command("ca new")));
    }
    checks.push(check_trust(plan, &ca));
    checks.extend(check_replaced(plan));
    checks
}

fn check_expiry(plan: &CapturePlan, ca: &Ca) -> DoctorCheck {
    let path = ca.path();
    let date = ca.expires().date();
    let time_left = ca.expires() - OffsetDateTime::now_utc();
    if time_left.is_negative() {
        return DoctorCheck::failed("ca", format!("{} expired on {date}", path.display()), plan.command("ca new"));
    }

    let message = format!("{} is good until {date}", path.display());
    if time_left < EXPIRY_NOTICE {
        return DoctorCheck::note("ca", message).with_cure(plan.command("ca new"));
    }
    DoctorCheck::ok("ca", message)
}

/// Returns `None` if the CA may sign for every host of the capture.
fn check_coverage(plan: &CapturePlan, ca: &Ca) -> Option<DoctorCheck> {
    let mut missing = Vec::new();
    let mut cure = plan.command("ca new");
    for host in &plan.hosts {
        if ca.check_covers(host.base()).is_err() {
            missing.push(host.base());
            cure = cure.arg("--host").arg(host.base());
        }
    }
    if missing.is_empty() {
        return None;
    }
    Some(DoctorCheck::failed("ca", format!("it may not sign for {}", missing.join(", ")), cure))
}

fn check_trust(plan: &CapturePlan, ca: &Ca) -> DoctorCheck {
    let store = &plan.trust_store;
    if store.trusts(ca.certificate()) {
        return DoctorCheck::ok("trust", format!("{store} has the CA"));
    }
    untrusted(plan, "trust", format!("{store} lacks the CA, so TLS clients here will refuse the proxy"))
}

/// Returns a note for each CA that has been replaced but is still trusted.
fn check_replaced(plan: &CapturePlan) -> Vec<DoctorCheck> {
    let replaced = match ca::replaced_certificates(&plan.certs) {
        Ok(replaced) => replaced,
        Err(error) => return vec![DoctorCheck::note("trust", error)],
    };

    let store = &plan.trust_store;
    let mut checks = Vec::new();
    for old in replaced.iter().filter(|old| store.trusts(old)) {
        let message = format!("{store} still has the replaced {:?}", old.name);
        checks.push(DoctorCheck::note("trust", message).with_cure(trust_command(plan)));
    }
    checks
}

/// Reports that this machine does not trust the CA. That is only a note if the capture just listens for other devices,
/// or just has routes to servers without TLS, whose clients seldom use it.
fn untrusted(plan: &CapturePlan, subject: &'static str, message: String) -> DoctorCheck {
    let has_tls_route = plan.settings.routes.iter().any(|route| route.target.scheme == Scheme::Https);
    let expects_tls = plan.is_redirecting || has_tls_route || !plan.settings.listen.is_empty();
    if expects_tls && plan.listens_locally() {
        DoctorCheck::failed(subject, message, trust_command(plan))
    } else {
        DoctorCheck::note(subject, message).with_cure(trust_command(plan))
    }
}

fn trust_command(plan: &CapturePlan) -> CommandLine {
    plan.command("ca trust").option("--trust-store", plan.trust_store.folder())
}
