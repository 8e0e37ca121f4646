//! A user's profile, then a zero byte, then traffic to read with it.
#![no_main]

use shadowtap::games::{self, Keys};
use shadowtap_fuzz::{converse, file, halves, show};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let (profile, traffic) = halves(input);
    if let Ok(games) = games::load(&[file("own.toml", profile).display().to_string()], &Keys::default()) {
        show(&games, &converse(&games, traffic));
    }
});
