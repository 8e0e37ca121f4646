//! HTTP, WebSocket, Engine.IO, Socket.IO, TCP framing, and every game's reader.
#![no_main]

use shadowtap_fuzz::{GAMES, consume, converse};

libfuzzer_sys::fuzz_target!(|input: &[u8]| consume(&GAMES, converse(&GAMES, input)));
