//! A user's profile, then a zero byte, then traffic to read with it.
#![no_main]

use shadowtap::games::{self, Keys};
use shadowtap_fuzz::{consume, converse, file};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let (profile, traffic) = input.split_at(input.iter().position(|&byte| byte == 0).unwrap_or(input.len()));
    if let Ok(games) = games::load(&[file("own.toml", profile).display().to_string()], &Keys::default()) {
        consume(&games, converse(&games, traffic.get(1..).unwrap_or_default()));
    }
});
