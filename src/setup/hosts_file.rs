//! Adds a capture's lines to the hosts file and removes them, including those that a crashed capture left.

use std::{
    env,
    fs::{self, File, OpenOptions},
    io::{self, ErrorKind, Read, Seek, Write},
    net::{IpAddr, Ipv4Addr, UdpSocket},
    path::{Path, PathBuf},
    thread,
    time::Duration,
};

use anyhow::{Context, Result, anyhow};

use super::{
    CommandLine,
    hosts_text::{HostsEntry, HostsText, LeaseId},
};
use crate::os_user;

/// The system's hosts file, or the one that `--hosts-file` names.
#[derive(Clone, Debug)]
pub struct HostsFile {
    /// `None` for the system's.
    custom_path: Option<PathBuf>,
}

/// A running capture's claim to its lines in the hosts file.
///
/// Each line carries the lease's id, which is the number of a UDP port that the lease holds. So any process, of any
/// user, can tell that a capture has died by finding its port free, and there is no lock file to leave behind.
pub struct HostsLease {
    hosts: HostsFile,
    id: LeaseId,
    addresses: Vec<IpAddr>,
    names: Vec<String>,
    _port: UdpSocket,
}

impl HostsFile {
    pub fn new(custom_path: Option<PathBuf>) -> Self {
        Self { custom_path }
    }

    pub fn path(&self) -> PathBuf {
        if let Some(path) = &self.custom_path {
            return path.clone();
        }
        if cfg!(windows) {
            let system_root = env::var_os("SystemRoot").unwrap_or(r"C:\Windows".into());
            return Path::new(&system_root).join(r"System32\drivers\etc\hosts");
        }
        "/etc/hosts".into()
    }

    /// The file's entries. A file that does not exist has none.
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

    /// The command that removes the lines that a crashed capture left.
    pub fn cleanup_command(&self) -> CommandLine {
        let command = CommandLine::new("shadowtap doctor --fix").option("--hosts-file", self.custom_path.as_ref());
        if self.needs_administrator() { command.elevated() } else { command }
    }

    /// Whether this process lacks the permission to change the file.
    pub(super) fn needs_administrator(&self) -> bool {
        self.open_for_writing().is_err_and(|error| error.kind() == ErrorKind::PermissionDenied)
    }

    pub(super) fn check_writable(&self) -> Result<()> {
        self.open_for_writing().map_err(|error| self.write_error(&error))?;
        Ok(())
    }

    /// Adds a line for each name and address, under a new lease.
    pub(super) fn add_leased_lines(&self, addresses: &[IpAddr], names: &[String]) -> Result<HostsLease> {
        let port = UdpSocket::bind((Ipv4Addr::LOCALHOST, 0)).context("cannot open a port on loopback")?;
        let id = port.local_addr()?.port();
        let lease =
            HostsLease { hosts: self.clone(), id, addresses: addresses.into(), names: names.into(), _port: port };
        lease.write_lines()?;
        Ok(lease)
    }

    /// Removes these leases' lines, also from other programs' backups, which they would later copy over the file.
    fn remove_from_file_and_backups(&self, leases: &[LeaseId]) -> Result<()> {
        for backup in self.backups() {
            let has_lines = backup.read().is_ok_and(|text| text.leases().iter().any(|lease| leases.contains(lease)));
            if has_lines {
                // A failure is ignored: lines that come back are leftovers like any others.
                let _ = backup.edit(|text| text.remove(leases));
            }
        }
        self.edit(|text| text.remove(leases))
    }

    /// The files beside the hosts file that are named after it, such as `hosts.openverse.bak`.
    fn backups(&self) -> Vec<Self> {
        let path = std::path::absolute(self.path()).unwrap_or_default();
        let mut backups = Vec::new();
        if let Some(folder) = path.parent()
            && let Some(name) = path.file_name()
            && let Ok(entries) = fs::read_dir(folder)
        {
            let prefix = format!("{}.", name.display());
            for entry in entries.flatten() {
                let is_file = entry.file_type().is_ok_and(|kind| kind.is_file());
                if is_file && entry.file_name().to_string_lossy().starts_with(&prefix) {
                    backups.push(Self::new(Some(entry.path())));
                }
            }
        }
        backups
    }

    fn read(&self) -> Result<HostsText> {
        match read_locked(&self.path()) {
            Ok(bytes) => Ok(HostsText::parse(&bytes)),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(HostsText::parse(b"")),
            Err(error) => Err(error).with_context(|| format!("cannot read {}", self.path().display())),
        }
    }

    fn edit(&self, change: impl FnOnce(&mut HostsText)) -> Result<()> {
        self.edit_in_place(change).map_err(|error| self.write_error(&error))?;
        if self.custom_path.is_none() {
            flush_dns_cache();
        }
        Ok(())
    }

    /// Overwrites the file instead of replacing it, which keeps its owner, permissions, links and mounts.
    fn edit_in_place(&self, change: impl FnOnce(&mut HostsText)) -> io::Result<()> {
        let mut file = self.open_for_writing()?;
        file.lock()?;
        let mut old = Vec::new();
        file.read_to_end(&mut old)?;
        let mut text = HostsText::parse(&old);
        change(&mut text);

        // Padded to the old length, so that it is a valid hosts file even before it is truncated.
        let result = overwrite(&file, &text.to_padded_bytes(old.len()), text.to_bytes().len());
        if result.is_err() {
            let _ = overwrite(&file, &old, old.len());
        }
        result
    }

    /// Opens the file as administrator. Windows's resolver and antivirus each hold it for a moment after a change, so
    /// that failure is retried.
    fn open_for_writing(&self) -> io::Result<File> {
        const ERROR_SHARING_VIOLATION: i32 = 32;
        const MAX_RETRIES: usize = 40;
        const RETRY_INTERVAL: Duration = Duration::from_millis(25);

        let open = || os_user::as_administrator(|| OpenOptions::new().read(true).write(true).open(self.path()));
        for _ in 0..MAX_RETRIES {
            match open() {
                Err(error) if error.raw_os_error() == Some(ERROR_SHARING_VIOLATION) => thread::sleep(RETRY_INTERVAL),
                result => return result,
            }
        }
        open()
    }

    fn write_error(&self, error: &io::Error) -> anyhow::Error {
        let advice = match error.kind() {
            ErrorKind::PermissionDenied if cfg!(windows) => {
                "; use a terminal opened with \"Run as administrator\". If this is one, the file is read-only or an antivirus guards it"
            }
            ErrorKind::PermissionDenied => "; that needs root",
            _ => "",
        };
        anyhow!("cannot change {}: {error}{advice}", self.path().display())
    }
}

impl HostsLease {
    /// Whether the lease's lines are all in the file, and no other program's entry overrides them.
    pub(super) fn is_in_effect(&self) -> Result<bool> {
        Ok(self.hosts.read()?.is_in_effect(self.id, &self.addresses, &self.names))
    }

    /// Puts the lease's lines at the top of the file, in place of any with its id: its own, or a dead capture's.
    pub(super) fn write_lines(&self) -> Result<()> {
        self.hosts.edit(|text| {
            text.remove(&[self.id]);
            text.add(self.id, &self.addresses, &self.names);
        })
    }

    /// Removes the lease's lines from the hosts file.
    pub fn release(&self) -> Result<()> {
        self.hosts.remove_from_file_and_backups(&[self.id]).map_err(|error| {
            anyhow!("{error}. The game stays redirected until you run: {}", self.hosts.cleanup_command())
        })
    }
}

/// The leases in `text` whose port no process holds any more.
fn abandoned_leases(text: &HostsText) -> Vec<LeaseId> {
    let is_held =
        |port| UdpSocket::bind((Ipv4Addr::LOCALHOST, port)).is_err_and(|error| error.kind() == ErrorKind::AddrInUse);
    text.leases().into_iter().filter(|&lease| !is_held(lease)).collect()
}

fn read_locked(path: &Path) -> io::Result<Vec<u8>> {
    let mut file = File::open(path)?;
    file.lock_shared()?;
    let mut bytes = Vec::new();
    file.read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// Writes `bytes` from the start of `file`, and then truncates it to `length`.
fn overwrite(mut file: &File, bytes: &[u8], length: usize) -> io::Result<()> {
    file.rewind()?;
    file.write_all(bytes)?;
    file.set_len(length as u64)?;
    file.sync_all()
}

fn flush_dns_cache() {
    let command = match env::consts::OS {
        "windows" => "ipconfig /flushdns",
        "macos" => "dscacheutil -flushcache",
        _ => return,
    };
    let _ = CommandLine::new(command).run();
}
