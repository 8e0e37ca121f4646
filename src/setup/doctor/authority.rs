//! The CA, its expiry, and who trusts it.

use time::{Duration, OffsetDateTime};

use super::{Check, Doctor, State};
use crate::{
    ca::{self, Ca},
    proxy::Scheme,
    setup::CommandLine,
};

const SOON: Duration = Duration::days(30);

impl Doctor {
    pub(super) fn authority(&self) -> Vec<Check> {
        match Ca::find(&self.certs) {
            Err(error) => vec![Check::failed("ca", error, self.shadowtap("ca new"))],
            Ok(None) => vec![self.untrusted("ca", format!("there is no CA in {} yet", self.certs.display()))],
            Ok(Some(ca)) => {
                let checks = [Some(self.expiry(&ca)), self.coverage(&ca), self.privacy("ca", &ca.key_path())];
                checks.into_iter().flatten().chain(self.trust(&ca)).collect()
            }
        }
    }

    fn expiry(&self, ca: &Ca) -> Check {
        let (path, date, renew) = (ca.path(), ca.expires().date(), self.shadowtap("ca new"));
        let good = format!("{} is good until {date}", path.display());
        match ca.expires() - OffsetDateTime::now_utc() {
            left if left.is_negative() => Check::failed("ca", format!("{} expired on {date}", path.display()), renew),
            left if left < SOON => Check::new("ca", State::Note, good).cured_by(renew),
            _ => Check::new("ca", State::Ok, good),
        }
    }

    fn coverage(&self, ca: &Ca) -> Option<Check> {
        let missing: Vec<&str> =
            self.hosts.iter().map(|host| host.base()).filter(|host| ca.check_covers(host).is_err()).collect();
        let cure = missing.iter().fold(self.shadowtap("ca new"), |cure, host| cure.arg("--host").arg(host));
        (!missing.is_empty()).then(|| Check::failed("ca", format!("it may not sign for {}", missing.join(", ")), cure))
    }

    fn trust(&self, ca: &Ca) -> Vec<Check> {
        let store = &self.trust_store;
        let current = match store.trusts(ca.certificate()) {
            true => Check::new("trust", State::Ok, format!("{store} has the CA")),
            false => {
                self.untrusted("trust", format!("{store} lacks the CA, so TLS clients here will refuse the proxy"))
            }
        };
        let replaced = match ca::replaced(&self.certs) {
            Ok(replaced) => replaced,
            Err(error) => return vec![current, Check::new("trust", State::Note, error)],
        };
        let replaced = replaced.into_iter().filter(|old| store.trusts(old)).map(|old| {
            let message = format!("{store} still has the replaced {:?}", old.name);
            Check::new("trust", State::Note, message).cured_by(self.trust_command())
        });
        std::iter::once(current).chain(replaced).collect()
    }

    /// No failure where all that is asked for is routes to servers without TLS, whose clients seldom speak it,
    /// or listeners for other devices.
    fn untrusted(&self, subject: &'static str, message: String) -> Check {
        let routes = &self.settings.routes;
        let has_tls = routes.iter().any(|route| route.target.scheme == Scheme::Https);
        let is_needed = self.is_for_this_machine() && (self.redirects || has_tls || !self.settings.listen.is_empty());
        Check::new(subject, if is_needed { State::Failed } else { State::Note }, message).cured_by(self.trust_command())
    }

    fn trust_command(&self) -> CommandLine {
        self.shadowtap("ca trust").option("--trust-store", self.trust_store.folder())
    }
}
