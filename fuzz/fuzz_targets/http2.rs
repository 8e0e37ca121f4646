//! HTTP/2 frames, HPACK and gRPC, on a connection that is past its preface.
#![no_main]

use shadowtap::wire::http2::PREFACE;
use shadowtap_fuzz::{GAMES, converse, show};

libfuzzer_sys::fuzz_target!(|input: &[u8]| show(&GAMES, &converse(&GAMES, &[PREFACE, input].concat())));
