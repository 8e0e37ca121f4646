//! The count of the traffic that a writer failed to store.

use std::fmt;

use crate::model::text;

/// How much traffic could not be written to the store.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct WriteLoss {
    pub records: u64,
    /// Bytes of payload.
    pub bytes: u64,
    /// Why writing fails. `None` once it works again.
    pub cause: Option<String>,
}

impl fmt::Display for WriteLoss {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let records = text::pluralize(self.records, "record");
        write!(out, "{records} and {} of payload went unrecorded", text::format_size(self.bytes))
    }
}
