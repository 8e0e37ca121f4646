//! The files that users save: settings, card names, keys and the hosts file.
#![no_main]

use shadowtap::{
    cli::Cli,
    games::{self, Keys},
    setup::Hosts,
};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let path = shadowtap_fuzz::file("saved", input);
    for flag in ["--config", "--cards"] {
        let _ = Cli::read(vec!["shadowtap".into(), "capture".into(), flag.into(), path.clone().into()]);
    }
    let _ = Keys::read(std::slice::from_ref(&path), &[]).and_then(|keys| games::load(&[], &keys));
    let _ = Hosts::new(Some(path)).has_leftovers();
});
