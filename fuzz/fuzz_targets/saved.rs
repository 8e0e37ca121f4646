//! The files that users save: settings, card names, keys and the hosts file.
#![no_main]

use shadowtap::{
    cli::Cli,
    games::{self, Keys},
    setup::HostsFile,
};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let path = shadowtap_fuzz::file("saved", input);
    for flag in ["--config", "--cards"] {
        let _ = Cli::parse_with_config(vec!["shadowtap".into(), "capture".into(), flag.into(), path.clone().into()]);
    }
    let _ = Keys::read(std::slice::from_ref(&path), &[]).and_then(|keys| games::load(&[], &keys));
    let _ = HostsFile::new(Some(path)).has_leftovers();
});
