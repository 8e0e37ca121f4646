//! Following other programs' changes to the hosts file while a capture runs.
//!
//! A launcher such as OpenVerse's adds its entries just before it starts the game, and later copies a backup over the
//! whole file. The first says where the server is. The second may take the capture's lines away.

use std::{
    fmt, fs,
    sync::{
        Arc,
        mpsc::{self, RecvTimeoutError, Sender},
    },
    thread::{self, JoinHandle},
    time::{Duration, Instant, SystemTime},
};

use anyhow::{Result, ensure};

use super::{HostsLease, Redirect};
use crate::net::{ResolveOverride, Resolver};

const POLL_INTERVAL: Duration = Duration::from_millis(100);
const RETRY_INTERVAL: Duration = Duration::from_secs(2);

/// A program that guards the file undoes every change at once, and is not fought without end.
const MAX_REWRITES: usize = 5;
const REWRITE_PERIOD: Duration = Duration::from_secs(60);

pub enum HostsEvent {
    /// Another program's entry says where this server is.
    Upstream(ResolveOverride),
    /// The capture's lines were removed or overridden, and have been put back.
    Rewritten,
    Failed(anyhow::Error),
}

impl HostsEvent {
    pub fn is_warning(&self) -> bool {
        !matches!(self, Self::Upstream(_))
    }
}

impl fmt::Display for HostsEvent {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Upstream(ResolveOverride { name, address }) => {
                write!(out, "{name} has another entry in the hosts file, so its upstream is {address}")
            }
            Self::Rewritten => out.write_str(
                "another program overwrote shadowtap's lines in the hosts file, and they were put back. If the game connected meanwhile, restart it",
            ),
            Self::Failed(error) => write!(out, "the game may no longer be redirected: {error:#}"),
        }
    }
}

/// Watches until it is dropped.
pub struct HostsWatcher {
    stop: Sender<()>,
    thread: Option<JoinHandle<()>>,
}

impl HostsWatcher {
    /// New upstreams are set in `resolver`, except for names that the overrides in `given` have.
    pub fn start(
        redirect: Redirect,
        lease: Arc<HostsLease>,
        given: Vec<ResolveOverride>,
        resolver: Arc<Resolver>,
        report: impl Fn(HostsEvent) + Send + 'static,
    ) -> Self {
        let (stop, stopped) = mpsc::channel();
        let mut state = WatcherState { redirect, lease, given, resolver, rewrites: Vec::new(), has_failed: false };
        let thread = thread::spawn(move || {
            let mut previous = state.version();
            let mut handled = None;
            while stopped.recv_timeout(if state.has_failed { RETRY_INTERVAL } else { POLL_INTERVAL })
                == Err(RecvTimeoutError::Timeout)
            {
                let current = state.version();
                // A file that is still changing may be half written.
                if current == previous && (handled != Some(current) || state.has_failed) {
                    state.handle_change(&report);
                    handled = Some(current);
                }
                previous = current;
            }
        });
        Self { stop, thread: Some(thread) }
    }
}

impl Drop for HostsWatcher {
    fn drop(&mut self) {
        let _ = self.stop.send(());
        if let Some(thread) = self.thread.take() {
            let _ = thread.join();
        }
    }
}

struct WatcherState {
    redirect: Redirect,
    lease: Arc<HostsLease>,
    given: Vec<ResolveOverride>,
    resolver: Arc<Resolver>,
    /// When the lines were put back, within the last [`REWRITE_PERIOD`].
    rewrites: Vec<Instant>,
    has_failed: bool,
}

impl WatcherState {
    /// Changes when the file does. The file is not opened, which on Windows could fail another program's write.
    fn version(&self) -> Option<(SystemTime, u64)> {
        let metadata = fs::metadata(self.redirect.hosts.path()).ok()?;
        Some((metadata.modified().ok()?, metadata.len()))
    }

    fn handle_change(&mut self, report: &impl Fn(HostsEvent)) {
        let result = self.update_upstreams(report).and_then(|()| self.keep_lines(report));
        let had_failed = std::mem::replace(&mut self.has_failed, result.is_err());
        if let Err(error) = result
            && !had_failed
        {
            report(HostsEvent::Failed(error));
        }
    }

    /// An entry that has gone stays in force: DNS would send the game's requests to a server that the user never chose.
    fn update_upstreams(&self, report: &impl Fn(HostsEvent)) -> Result<()> {
        for server in self.redirect.upstream_overrides_except(&self.given)? {
            if self.resolver.set_override(server.clone()) {
                report(HostsEvent::Upstream(server));
            }
        }
        Ok(())
    }

    fn keep_lines(&mut self, report: &impl Fn(HostsEvent)) -> Result<()> {
        if self.lease.is_in_effect()? {
            return Ok(());
        }
        self.rewrites.retain(|time| time.elapsed() < REWRITE_PERIOD);
        ensure!(
            self.rewrites.len() < MAX_REWRITES,
            "another program, such as an antivirus, keeps overwriting shadowtap's lines in the hosts file. Stop it, and restart the game"
        );
        self.lease.write_lines()?;
        self.rewrites.push(Instant::now());
        report(HostsEvent::Rewritten);
        Ok(())
    }
}
