//! The CA, its expiry, and who trusts it.

use time::{Duration, OffsetDateTime};

use super::{CheckState, Doctor, DoctorCheck};
use crate::{
    ca::{self, Ca},
    proxy::Scheme,
    setup::CommandLine,
};

const SOON: Duration = Duration::days(30);

impl Doctor {
    pub(super) fn authority(&self) -> Vec<DoctorCheck> {
        match Ca::find(&self.certs) {
            Err(error) => vec![DoctorCheck::failed("ca", error, self.shadowtap("ca new"))],
            Ok(None) => vec![self.untrusted("ca", format!("there is no CA in {} yet", self.certs.display()))],
            Ok(Some(ca)) => {
                let checks = [Some(self.expiry(&ca)), self.coverage(&ca), self.privacy("ca", &ca.key_path())];
                checks.into_iter().flatten().chain(self.trust(&ca)).collect()
            }
        }
    }

    fn expiry(&self, ca: &Ca) -> DoctorCheck {
        let (path, date, renew) = (ca.path(), ca.expires().date(), self.shadowtap("ca new"));
        let good = format!("{} is good until {date}", path.display());
        match ca.expires() - OffsetDateTime::now_utc() {
            left if left.is_negative() => {
                DoctorCheck::failed("ca", format!("{} expired on {date}", path.display()), renew)
            }
            left if left < SOON => DoctorCheck::new("ca", CheckState::Note, good).cured_by(renew),
            _ => DoctorCheck::new("ca", CheckState::Ok, good),
        }
    }

    fn coverage(&self, ca: &Ca) -> Option<DoctorCheck> {
        let missing: Vec<&str> =
            self.hosts.iter().map(|host| host.base()).filter(|host| ca.check_covers(host).is_err()).collect();
        let cure = missing.iter().fold(self.shadowtap("ca new"), |cure, host| cure.arg("--host").arg(host));
        (!missing.is_empty())
            .then(|| DoctorCheck::failed("ca", format!("it may not sign for {}", missing.join(", ")), cure))
    }

    fn trust(&self, ca: &Ca) -> Vec<DoctorCheck> {
        let store = &self.trust_store;
        let current = match store.trusts(ca.certificate()) {
            true => DoctorCheck::new("trust", CheckState::Ok, format!("{store} has the CA")),
            false => {
                self.untrusted("trust", format!("{store} lacks the CA, so TLS clients here will refuse the proxy"))
            }
        };
        let replaced = match ca::replaced_certificates(&self.certs) {
            Ok(replaced) => replaced,
            Err(error) => return vec![current, DoctorCheck::new("trust", CheckState::Note, error)],
        };
        let replaced = replaced.into_iter().filter(|old| store.trusts(old)).map(|old| {
            let message = format!("{store} still has the replaced {:?}", old.name);
            DoctorCheck::new("trust", CheckState::Note, message).cured_by(self.trust_command())
        });
        std::iter::once(current).chain(replaced).collect()
    }

    /// No failure where all that is asked for is routes to servers without TLS, whose clients seldom speak it,
    /// or listeners for other devices.
    fn untrusted(&self, subject: &'static str, message: String) -> DoctorCheck {
        let routes = &self.settings.routes;
        let has_tls = routes.iter().any(|route| route.target.scheme == Scheme::Https);
        let is_needed = self.is_for_this_machine() && (self.redirects || has_tls || !self.settings.listen.is_empty());
        DoctorCheck::new(subject, if is_needed { CheckState::Failed } else { CheckState::Note }, message)
            .cured_by(self.trust_command())
    }

    fn trust_command(&self) -> CommandLine {
        self.shadowtap("ca trust").option("--trust-store", self.trust_store.folder())
    }
}
