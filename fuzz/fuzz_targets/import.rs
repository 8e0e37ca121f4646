//! Every kind of file that `import` reads. The input is also its own TLS key log.
#![no_main]

use shadowtap_fuzz::{GAMES, file, import, show};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let path = file("input", input);
    let key_log = input.starts_with(b"CLIENT_").then(|| path.clone());
    show(&GAMES, &import(path, key_log.as_slice()));
});
