//! HTTP, WebSocket, Engine.IO, Socket.IO, TCP framing, and every game's decoder.
#![no_main]

use shadowtap_fuzz::{GAMES, converse, show};

libfuzzer_sys::fuzz_target!(|input: &[u8]| show(&GAMES, &converse(&GAMES, input)));
