//! The product as users meet it: processes, sockets, TLS and files. One binary, so that it links once.

mod store;
mod support;
