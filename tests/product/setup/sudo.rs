//! Under `sudo`, files stay the user's. The tests run as root, with the variables that sudo sets.

use std::{
    os::unix::fs::{MetadataExt, PermissionsExt, chown},
    path::{Path, PathBuf},
    process::Command,
};

use super::*;

const NOBODY: u32 = 65534;

/// Root's hosts file, and the home of a user who runs a sudo that keeps `HOME`.
fn setup_with_home() -> Offline {
    let setup = Offline::new(HOSTS);
    fs::set_permissions(setup.tap.path(""), fs::Permissions::from_mode(0o755)).unwrap();
    fs::create_dir(setup.tap.path("home")).unwrap();
    chown(setup.tap.path("home"), Some(NOBODY), Some(NOBODY)).unwrap();
    setup
}

fn sudo(setup: &Offline, words: &str) -> Command {
    let mut command = setup.tap.command(&split(words));
    command.env_remove("SHADOWTAP_STORE").env_remove("SHADOWTAP_CERTS").env_remove("XDG_DATA_HOME");
    command.env("HOME", setup.tap.path("home")).env("SUDO_UID", NOBODY.to_string());
    command
}

fn all_within(folder: &Path) -> Vec<PathBuf> {
    let mut paths = Vec::new();
    for entry in fs::read_dir(folder).into_iter().flatten() {
        let path = entry.unwrap().path();
        paths.extend(all_within(&path));
        paths.push(path);
    }
    paths
}

#[test]
#[ignore = "needs root"]
fn a_capture_uses_root_only_for_the_hosts_file_and_low_ports() {
    let setup = setup_with_home();
    let words = setup.flags("capture --quiet --name evening --listen 127.0.0.77:981 --redirect --redirect-port 0");
    let capture = Running::start(sudo(&setup, &words), &setup.tap);
    assert_eq!(setup.entries("::1 utoongaize"), 1);
    capture.stop();
    assert_eq!(setup.hosts(), HOSTS);

    let files = all_within(&setup.tap.path("home"));
    assert!(files.iter().any(|file| file.ends_with(".local/share/shadowtap/certs/ca.key")), "{files:?}");
    assert!(files.iter().any(|file| file.ends_with("captures/sessions/000001")), "{files:?}");
    for file in files {
        assert_eq!(file.metadata().unwrap().uid(), NOBODY, "{file:?}");
    }
}

#[test]
#[ignore = "needs root"]
fn folders_of_roots_own_are_used_as_root() {
    let setup = setup_with_home();
    assert!(sudo(&setup, "ca --certs certs").output().unwrap().status.success());
    assert_eq!(setup.tap.path("certs/ca.key").metadata().unwrap().uid(), 0);
    assert_eq!(all_within(&setup.tap.path("home")), Vec::<PathBuf>::new());
}

#[test]
#[ignore = "needs root"]
fn what_root_left_in_the_home_is_named_with_its_cure() {
    let setup = setup_with_home();
    assert!(sudo(&setup, "ca").output().unwrap().status.success());
    chown(setup.tap.path("home/.local/share/shadowtap/certs"), Some(0), Some(0)).unwrap();
    let said = String::from_utf8(sudo(&setup, "ca").output().unwrap().stderr).unwrap();
    assert!(said.contains("sudo chown -R nobody"), "{said}");
}
