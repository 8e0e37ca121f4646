//! Changing the hosts file, and knowing whose lines are in it.

use std::{
    fs::{self, File, OpenOptions},
    io::{self, ErrorKind, Read, Seek, Write},
    net::{IpAddr, Ipv4Addr, UdpSocket},
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, anyhow};

use super::{
    CommandLine,
    hosts_text::{HostsEntry, HostsText, LeaseId},
};
use crate::os_user;

#[derive(Clone, Debug)]
pub struct HostsFile {
    /// In place of the system's.
    custom_path: Option<PathBuf>,
}

/// Lines that stay for as long as this lives. They carry the number of a port that it holds, so any process, of
/// any user, can tell that their capture has died, and there is no other file to leave behind.
pub struct HostsLease {
    hosts: HostsFile,
    id: LeaseId,
    addresses: Vec<IpAddr>,
    names: Vec<String>,
    _port: UdpSocket,
}

impl HostsFile {
    pub fn new(given: Option<PathBuf>) -> Self {
        Self { custom_path: given }
    }

    pub fn path(&self) -> PathBuf {
        let windows = || PathBuf::from(std::env::var_os("SystemRoot").unwrap_or(r"C:\Windows".into()));
        let system = || if cfg!(windows) { windows().join(r"System32\drivers\etc\hosts") } else { "/etc/hosts".into() };
        self.custom_path.clone().unwrap_or_else(system)
    }

    /// A file that is not there has none.
    pub(super) fn entries(&self) -> Result<Vec<HostsEntry>> {
        Ok(self.read()?.entries())
    }

    /// Whether a capture that has ended left lines behind.
    pub fn has_leftovers(&self) -> Result<bool> {
        Ok(!abandoned_leases(&self.read()?).is_empty())
    }

    pub fn remove_leftovers(&self) -> Result<()> {
        self.remove_from_file_and_backups(&abandoned_leases(&self.read()?))
    }

    /// The command that removes leftovers.
    pub fn cleanup_command(&self) -> CommandLine {
        let command = CommandLine::new("shadowtap doctor --fix").option("--hosts-file", self.custom_path.as_ref());
        if self.needs_administrator() { command.elevated() } else { command }
    }

    pub(super) fn needs_administrator(&self) -> bool {
        self.open_for_writing().is_err_and(|error| error.kind() == ErrorKind::PermissionDenied)
    }

    pub(super) fn check_writable(&self) -> Result<()> {
        self.open_for_writing().map(drop).map_err(|error| self.write_error(&error))
    }

    pub(super) fn add_leased_lines(&self, addresses: &[IpAddr], names: &[String]) -> Result<HostsLease> {
        let port = UdpSocket::bind((Ipv4Addr::LOCALHOST, 0)).context("cannot open a port on loopback")?;
        let owner = port.local_addr()?.port();
        let lease = HostsLease {
            hosts: self.clone(),
            id: owner,
            addresses: addresses.into(),
            names: names.into(),
            _port: port,
        };
        lease.write_lines()?;
        Ok(lease)
    }

    /// Also takes those owners' lines out of backups, which their programs would later copy over the file.
    fn remove_from_file_and_backups(&self, owners: &[LeaseId]) -> Result<()> {
        for backup in self.backups() {
            let has_lines = backup.read().is_ok_and(|text| text.leases().iter().any(|owner| owners.contains(owner)));
            if has_lines {
                // If they do come back, they are leftovers like any others.
                let _ = backup.edit(|text| text.remove(owners));
            }
        }
        self.edit(|text| text.remove(owners))
    }

    /// The files beside it that are named after it, such as `hosts.openverse.bak`.
    fn backups(&self) -> Vec<Self> {
        let path = std::path::absolute(self.path()).unwrap_or_default();
        let (Some(folder), Some(name)) = (path.parent(), path.file_name()) else {
            return Vec::new();
        };
        let prefix = format!("{}.", name.display());
        let mut backups = Vec::new();
        for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
            let is_file = entry.file_type().is_ok_and(|kind| kind.is_file());
            if is_file && entry.file_name().to_string_lossy().starts_with(&prefix) {
                backups.push(Self::new(Some(entry.path())));
            }
        }
        backups
    }

    fn read(&self) -> Result<HostsText> {
        let mut bytes = Vec::new();
        match File::open(self.path())
            .and_then(|mut file| file.lock_shared().and_then(|()| file.read_to_end(&mut bytes)))
        {
            Err(error) if error.kind() != ErrorKind::NotFound => {
                Err(error).with_context(|| format!("cannot read {}", self.path().display()))
            }
            _ => Ok(HostsText::parse(&bytes)),
        }
    }

    /// In place, which keeps the file's owner, permissions, links and mounts.
    fn edit(&self, edit: impl FnOnce(&mut HostsText)) -> Result<()> {
        let change = || {
            let (mut file, mut old) = (self.open_for_writing()?, Vec::new());
            file.lock()?;
            file.read_to_end(&mut old)?;
            let mut text = HostsText::parse(&old);
            edit(&mut text);
            // Padded to the old length, so that it is a whole hosts file even before it is cut.
            overwrite(&file, &text.to_padded_bytes(old.len()), text.to_padded_bytes(0).len())
                .inspect_err(|_| drop(overwrite(&file, &old, old.len())))
        };
        change().map_err(|error| self.write_error(&error))?;
        if self.custom_path.is_none() {
            flush_dns_cache();
        }
        Ok(())
    }

    fn open_for_writing(&self) -> io::Result<File> {
        open_with_retries(OpenOptions::new().read(true).write(true), &self.path())
    }

    fn write_error(&self, error: &io::Error) -> anyhow::Error {
        let cure = match error.kind() {
            ErrorKind::PermissionDenied if cfg!(windows) => {
                "; use a terminal opened with \"Run as administrator\". If this is one, the file is read-only or an antivirus guards it"
            }
            ErrorKind::PermissionDenied => "; that needs root",
            _ => "",
        };
        anyhow!("cannot change {}: {error}{cure}", self.path().display())
    }
}

impl HostsLease {
    pub(super) fn is_in_effect(&self) -> Result<bool> {
        Ok(self.hosts.read()?.is_in_effect(self.id, &self.addresses, &self.names))
    }

    /// Puts its lines at the top, in place of any that have its number: its own, or a dead capture's.
    pub(super) fn write_lines(&self) -> Result<()> {
        self.hosts.edit(|text| {
            text.remove(&[self.id]);
            text.add(self.id, &self.addresses, &self.names);
        })
    }

    /// Takes its lines out.
    pub fn release(&self) -> Result<()> {
        let removed = self.hosts.remove_from_file_and_backups(&[self.id]);
        removed.map_err(|error| {
            anyhow!("{error}. The game stays redirected until you run: {}", self.hosts.cleanup_command())
        })
    }
}

fn abandoned_leases(text: &HostsText) -> Vec<LeaseId> {
    let is_held =
        |port| UdpSocket::bind((Ipv4Addr::LOCALHOST, port)).is_err_and(|error| error.kind() == ErrorKind::AddrInUse);
    text.leases().into_iter().filter(|&owner| !is_held(owner)).collect()
}

fn overwrite(mut file: &File, bytes: &[u8], length: usize) -> io::Result<()> {
    file.rewind()?;
    file.write_all(bytes)?;
    file.set_len(length as u64)?;
    file.sync_all()
}

/// Windows's resolver and antivirus each hold the file for a moment after a change.
fn open_with_retries(options: &OpenOptions, path: &Path) -> io::Result<File> {
    const SHARING_VIOLATION: i32 = 32;
    for _ in 0..40 {
        match os_user::as_administrator(|| options.open(path)) {
            Err(error) if error.raw_os_error() == Some(SHARING_VIOLATION) => {
                std::thread::sleep(Duration::from_millis(25))
            }
            opened => return opened,
        }
    }
    options.open(path)
}

fn flush_dns_cache() {
    let command = match std::env::consts::OS {
        "windows" => "ipconfig /flushdns",
        "macos" => "dscacheutil -flushcache",
        _ => return,
    };
    let _ = CommandLine::new(command).run();
}
