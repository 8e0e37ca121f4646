//! The trait through which an import reports its progress and its problems.

/// Receives the progress and the warnings of an import, and can stop it.
pub trait ImportObserver {
    /// Adds to the number of bytes that the import will read in all.
    fn add_total_bytes(&self, bytes: u64);

    /// Adds to the number of bytes that the import has read.
    fn advance(&self, bytes: u64);

    /// Reports something that was left out, such as a file that is no capture. The import goes on.
    fn warn(&self, message: &str);

    /// Reports that a part of a capture is broken or missing, so that the session will lack traffic that was recorded.
    /// The import goes on.
    fn report_damage(&self, message: &str) {
        self.warn(message);
    }

    /// Returns `true` to end the import with an error.
    fn is_stopped(&self) -> bool;
}
