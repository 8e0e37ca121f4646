//! The time by which a call into a script must end.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;

/// When the running call must end. Clones share it.
#[derive(Clone)]
pub(super) struct Deadline(Arc<Mutex<Instant>>);

impl Deadline {
    pub(super) fn after(time: Duration) -> Self {
        Self(Arc::new(Mutex::new(Instant::now() + time)))
    }

    pub(super) fn restart(&self, time: Duration) {
        *self.0.lock() = Instant::now() + time;
    }

    /// Fails once the time is up.
    pub(super) fn check(&self) -> mlua::Result<()> {
        if Instant::now() < *self.0.lock() { Ok(()) } else { Err(mlua::Error::runtime("its time is up")) }
    }
}
