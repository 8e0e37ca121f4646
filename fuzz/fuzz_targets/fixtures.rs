//! A folder of fixtures: its manifest, then a zero byte, then the file `1.json`.
#![no_main]

use shadowtap_fuzz::{GAMES, file, halves, import, show};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let (manifest, listed) = halves(input);
    file("fixtures/1.json", listed);
    show(&GAMES, &import(file("fixtures/manifest.json", manifest), &[]));
});
