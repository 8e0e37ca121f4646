//! Every way in which the system asks a program to end, as one flag.

use std::{
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use anyhow::Result;
use parking_lot::{Condvar, Mutex};

/// Whether the command ends itself after a signal, and so drops what it holds.
static IS_HEEDED: AtomicBool = AtomicBool::new(false);

static HAS_ARRIVED: AtomicBool = AtomicBool::new(false);

/// Whether a signal would leave it to the command to end itself.
pub(super) fn are_caught() -> bool {
    IS_HEEDED.load(Ordering::Relaxed)
}

/// Whether a signal has asked the command to end.
pub(super) fn has_arrived() -> bool {
    HAS_ARRIVED.load(Ordering::Relaxed)
}

#[derive(Clone, Default)]
pub(super) struct StopFlag(Arc<(Mutex<bool>, Condvar)>);

impl StopFlag {
    /// From now on, Ctrl-C and its kin set it instead of ending the process.
    pub(super) fn on_signals() -> Result<Self> {
        let stop = Self::default();
        let flag = stop.clone();
        IS_HEEDED.store(true, Ordering::Relaxed);
        let request_stop = move || {
            HAS_ARRIVED.store(true, Ordering::Relaxed);
            flag.set();
        };
        #[cfg(windows)]
        super::log_off::on_log_off(request_stop.clone());
        after_signal(request_stop)?;
        Ok(stop)
    }

    pub(super) fn is_set(&self) -> bool {
        *self.0.0.lock()
    }

    pub(super) fn set(&self) {
        *self.0.0.lock() = true;
        self.0.1.notify_all();
    }

    /// Says whether it is set, after at most that long.
    pub(super) fn wait(&self, longest: Duration) -> bool {
        let mut is_set = self.0.0.lock();
        self.0.1.wait_while_for(&mut is_set, |is_set| !*is_set, longest);
        *is_set
    }
}

/// Where a signal would end the process on the spot, it removes that folder first.
pub(super) fn remove_on_signal(folder: PathBuf) -> Result<()> {
    static FOLDERS: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());
    FOLDERS.lock().push(folder);
    after_signal(|| {
        if !are_caught() {
            // More than once, since the command may still be adding files.
            FOLDERS
                .lock()
                .iter()
                .flat_map(|folder| [folder; 3])
                .for_each(|folder| drop(std::fs::remove_dir_all(folder)));
            super::log_file::finish(super::exit_status::INTERRUPTED);
            std::process::exit(super::exit_status::INTERRUPTED.into());
        }
    })
}

fn after_signal(act: impl FnOnce() + Send + 'static) -> Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build()?;
    let signal = runtime.block_on(async { any_signal() })?;
    std::thread::spawn(move || {
        runtime.block_on(signal);
        act();
    });
    Ok(())
}

#[cfg(unix)]
fn any_signal() -> std::io::Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    let mut hangup = signal(SignalKind::hangup())?;
    // With a handler, passing a limit on file size fails the write, as a full disk does, and kills nobody.
    const FILE_TOO_LARGE: i32 = 25;
    let _ = signal(SignalKind::from_raw(FILE_TOO_LARGE))?;
    Ok(async move {
        tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {}, _ = hangup.recv() => {} }
    })
}

/// Closing the console leaves the process some seconds, for as long as it keeps running.
#[cfg(windows)]
fn any_signal() -> std::io::Result<impl Future<Output = ()>> {
    use tokio::signal::windows::{ctrl_break, ctrl_c, ctrl_close, ctrl_logoff, ctrl_shutdown};
    let (mut interrupt, mut pause, mut close) = (ctrl_c()?, ctrl_break()?, ctrl_close()?);
    let (mut logoff, mut shutdown) = (ctrl_logoff()?, ctrl_shutdown()?);
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = pause.recv() => {}
            _ = close.recv() => {}
            _ = logoff.recv() => {}
            _ = shutdown.recv() => {}
        }
    })
}
