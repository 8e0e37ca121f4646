//! The local certificate authority (CA), and the leaf certificates that it signs for intercepted hosts.

mod authority;
mod certificate;
mod leaf_certificates;
mod name_constraints;
mod params;
mod provider;
mod revocation;

pub use authority::{Ca, CaOutcome};
pub use certificate::{Certificate, all_certificates, replaced_certificates};
pub use leaf_certificates::{KeyKind, LeafCertificates};
pub use provider::crypto_provider;
pub use revocation::{revocation_list, serve_revocation_list};
