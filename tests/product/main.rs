//! The product as users meet it: processes, sockets, TLS and files. One binary, so that it links once.

mod analyse;
mod architecture;
mod decoding;
mod desync;
mod envelopes;
mod export;
mod games;
mod import;
mod inspector;
mod layers;
mod log;
mod loss;
mod proxy;
mod relay;
mod replay;
mod report;
mod setup;
mod store;
mod support;
mod tcp;
mod toolkit;
