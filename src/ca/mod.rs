//! The local certificate authority (CA), and the leaf certificates that it signs for intercepted hosts.

mod authority;
mod common_certificate_fields;
mod crypto_provider;
mod leaf_certificates;
mod name_constraints;
mod read_ca_certificates;
mod revocation;

pub use authority::{Ca, CaOutcome};
pub use crypto_provider::crypto_provider;
pub use leaf_certificates::{KeyKind, LeafCertificates};
pub use read_ca_certificates::{Certificate, all_certificates, replaced_certificates};
pub use revocation::{revocation_list, serve_revocation_list};
