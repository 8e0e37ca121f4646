//! Decrypts, decodes and stores a retired game's traffic.
//!
//! | To | Use |
//! |---|---|
//! | Decode a connection's bytes | [`wire::Conversation`] and [`decode::Decoder`], as below |
//! | Decode one payload with no context | [`decode::Games::read_loose`] |
//! | Read a HAR, pcap or other capture file | [`import::import`], into a `Vec` of [`model::Record`]s |
//! | Encode a record again, with another body | [`decode::Games::rewrite`] |
//! | Give keys, or add a game's profile | [`games::load`] |
//! | Use Shadowverse's ciphers alone | [`games::shadowverse`] |
//!
//! # Decoding without the proxy
//!
//! [`wire`] turns bytes into messages and [`decode`] turns those into records. Neither does any I/O, so the
//! bytes may come from anywhere, in pieces of any size. Here is one call to Shadowverse's API. No header gives
//! the player's UDID away, so the request opens only once the response has revealed its IV.
//!
//! ```
//! use shadowtap::{
//!     decode::Decoder,
//!     games,
//!     model::{Dir, Record, Time},
//!     wire::{Conversation, Origin},
//! };
//!
//! let request = b"POST /shadowverse/deck/info HTTP/1.1\r\nHost: utoongaize.shadowverse.jp\r\n\
//!     Content-Length: 128\r\n\r\n\
//!     \xeb\x59\x51\xa5\x91\x32\xd7\x92\x59\x2f\x99\x95\xdb\xb8\x32\xa4\xf1\x1a\x12\xfa\xd6\xed\x4b\x72\
//!     \xc0\x6e\x66\x71\xd8\xef\x80\x29\xdd\x4d\xa3\x9f\x49\x19\x92\xe5\xb1\x64\xe0\x7b\xec\x11\x01\x3b\
//!     \xd4\x39\xc6\x69\x60\xcd\x52\x33\xc4\x15\xfa\x7f\x06\x28\x20\xdc\x03\x82\x8c\x7d\xdb\x3c\x80\x6f\
//!     \x1a\xd2\xe3\xb3\x9a\x49\xe8\x2c\x15\x2d\x10\xbb\x56\x24\xb2\x7f\xe4\xb1\x0d\x70\x50\xd4\x6d\xb8\
//!     0123456789abcdefghijklmnopqrstuv";
//! let response = b"HTTP/1.1 200 OK\r\nContent-Length: 128\r\n\r\n\
//!     3o8RK2KEF8fdjM1SfiicS2TXXWa65LAGhGdSGMH3UIOcM6CUeKkK+PQ8r7TQpoyInPhHzgMLyM3W\
//!     S7yVcK8qPjAxMjM0NTY3ODlhYmNkZWZnaGlqa2xtbm9wcXJzdHV2";
//!
//! let (mut conversation, mut decoder) = (Conversation::new(Origin::default()), Decoder::new(games::builtin()));
//! let mut records: Vec<Record> = Vec::new();
//! for (dir, bytes) in [(Dir::Up, &request[..]), (Dir::Down, &response[..])] {
//!     let mut input = bytes.to_vec().into();
//!     while let Some(event) = conversation.step(dir, &mut input) {
//!         decoder.event(1, dir, Time::now(), event, &mut records);
//!     }
//! }
//!
//! assert_eq!(records[0].name, "deck/info");
//! assert_eq!(records[0].node().text(), r#"{"viewer_id":"7","deck_format":1}"#);
//! assert_eq!(records[1].node().value()["data"]["deck_name"], "進化");
//! ```

#![warn(unreachable_pub)]

// A module imports only from those before it; `docs/architecture.md` has the reasons. The hidden ones are the program:
// they are public for its binary, tests and benchmarks, and may change in any release.

mod log;

mod os_user;

mod files;

pub mod model;

pub mod wire;

pub mod decode;

#[doc(hidden)]
pub mod present;

#[doc(hidden)]
pub mod store;

#[doc(hidden)]
pub mod query;

#[doc(hidden)]
pub mod scrub;

#[doc(hidden)]
pub mod analyse;

#[doc(hidden)]
pub mod export;

pub mod import;

#[doc(hidden)]
pub mod ca;

#[doc(hidden)]
pub mod net;

#[doc(hidden)]
pub mod proxy;

#[doc(hidden)]
pub mod setup;

#[doc(hidden)]
pub mod replay;

pub mod games;

#[doc(hidden)]
pub mod view;

#[doc(hidden)]
pub mod report;

#[doc(hidden)]
pub mod tui;

#[doc(hidden)]
pub mod cli;

#[cfg(test)]
mod testing;
