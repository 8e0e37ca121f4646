//! Relays an HTTP/2 connection on which messages may be held or changed.
//!
//! Bytes cannot just be held back in HTTP/2: header blocks share a table, streams must open in the order of their ids,
//! and a sender stops when its window is used up. So the editor writes every frame anew, with header blocks that use no
//! table, with stream ids of its own where it must, and with separate flow control on each side. It can take over a
//! connection between any two frames, so a breakpoint also applies to calls that were open before it was set.

mod editor;
mod outgoing;
mod stream;

pub(super) use editor::Http2Editor;
