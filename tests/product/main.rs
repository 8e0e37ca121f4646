//! The product as users meet it: processes, sockets, TLS and files. One binary, so that it links once.

mod export;
mod import;
mod replay;
mod setup;
mod store;
mod support;
