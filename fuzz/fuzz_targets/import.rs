//! Every kind of file that `import` reads. The input is also its own TLS key log.
#![no_main]

use std::rc::Rc;

use shadowtap::import::{Watcher, import};
use shadowtap_fuzz::{GAMES, consume, file};

struct Nobody;

impl Watcher for Nobody {
    fn expect(&self, _: u64) {}

    fn advance(&self, _: u64) {}

    fn warn(&self, _: &str) {}

    fn is_stopped(&self) -> bool {
        false
    }
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let (paths, mut records) = ([file("input", input)], Vec::new());
    let key_logs = if input.windows(7).any(|word| word == b"CLIENT_") { &paths[..] } else { &[] };
    let _ = import(&paths, key_logs, &GAMES, Rc::new(Nobody), &mut records);
    consume(&GAMES, records);
});
