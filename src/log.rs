//! Events for the diagnostic log that `--log FILE` writes.
//!
//! Users attach the log to public bug reports, so it must hold no secret, no captured text and none of their paths.
//! The macros here make the compiler check that: a message is a literal, and every value is [`Loggable`].

use std::{
    fmt::{self, Debug},
    io,
};

/// A value that cannot hold text from the traffic or from the user.
///
/// Implement it only for numbers and for enums of plain variants. An address is not loggable, but a port is.
pub(crate) trait Loggable: Debug + Copy {}

impl Loggable for bool {}
impl Loggable for i32 {}
impl Loggable for u8 {}
impl Loggable for u16 {}
impl Loggable for u32 {}
impl Loggable for u64 {}
impl Loggable for usize {}
impl Loggable for &'static str {}
impl Loggable for io::ErrorKind {}
impl Loggable for rustls::ProtocolVersion {}
impl<T: Loggable> Loggable for Option<T> {}

/// An enum, with a derived `Debug`, whose variants may hold text. Only the variant's name can be logged.
pub(crate) trait LoggableVariant: Debug + Sized {
    fn variant_name(&self) -> VariantName<'_> {
        VariantName(self)
    }
}

/// The name of an enum's variant, without its fields.
#[derive(Clone, Copy)]
pub(crate) struct VariantName<'a>(&'a dyn Debug);

impl Loggable for VariantName<'_> {}

impl Debug for VariantName<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let with_fields = format!("{:?}", self.0);
        out.write_str(with_fields.split(['(', ' ']).next().unwrap_or_default())
    }
}

/// Returns `value`. The macros call this so that a value of any other type does not compile.
pub(crate) fn require_loggable(value: impl Loggable) -> impl Debug {
    value
}

/// The kind of the first I/O error among the causes of `error`. An error's own text is never logged.
pub(crate) fn io_error_kind(error: &anyhow::Error) -> Option<io::ErrorKind> {
    let io_error = error.chain().find_map(|cause| cause.downcast_ref::<io::Error>())?;
    Some(io_error.kind())
}

/// Logs an event at a `tracing` level. Without `--log`, the values are not evaluated.
macro_rules! event {
    ($level:ident, $message:literal $(, $name:ident = $value:expr)* $(,)?) => {
        // The message is an argument, since a format string could capture any variable.
        tracing::event!(tracing::Level::$level, $($name = ?$crate::log::require_loggable($value),)* "{}", $message)
    };
}

/// Logs something that is expected to happen: `log::info!("listening", port = address.port())`.
macro_rules! info {
    ($($arguments:tt)+) => { $crate::log::event!(INFO, $($arguments)+) };
}

/// Logs something that went wrong. It takes the same arguments as [`info`].
macro_rules! warning {
    ($($arguments:tt)+) => { $crate::log::event!(WARN, $($arguments)+) };
}

pub(crate) use event;
pub(crate) use info;
pub(crate) use warning;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_variant_is_logged_without_its_fields() {
        #[derive(Debug)]
        #[expect(dead_code, reason = "only `Debug` reads the fields")]
        enum Cause {
            Plain,
            Tuple(&'static str),
            Named { path: &'static str },
        }
        impl LoggableVariant for Cause {}

        let causes = [Cause::Plain, Cause::Tuple("secret"), Cause::Named { path: "secret" }];
        assert_eq!(format!("{:?}", causes.each_ref().map(Cause::variant_name)), "[Plain, Tuple, Named]");
    }
}
