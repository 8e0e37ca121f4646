//! The traffic, clients and origin that `scripts/bench.py` measures with. All of it stays on loopback.

mod files;
mod formats;
mod http2_origin;
mod other_games;
mod sockets;
mod traffic;

use std::{net::SocketAddr, path::PathBuf, time::Duration};

use anyhow::Result;
use clap::Parser;

use self::{sockets::Work, traffic::Flavour};

#[derive(Parser)]
enum Command {
    /// Decode made-up traffic into a store, and print its size on the wire
    Store {
        folder: PathBuf,
        flavour: Flavour,
        records: usize,
        #[arg(default_value_t = 1)]
        sessions: usize,
    },
    /// Write the same traffic as a packet capture
    Pcap { file: PathBuf, flavour: Flavour, records: usize },
    /// Answer calls and echo WebSocket messages over TLS, and print the port
    Origin { certificate: PathBuf, key: PathBuf },
    /// Answer HTTP/2 requests and gRPC calls over TLS with the content of these files, and print the port
    Http2Origin { certificate: PathBuf, key: PathBuf, json: PathBuf, grpc: PathBuf },
    /// Load the origin through a proxy, and print how many round trips took how many seconds
    Client {
        work: Work,
        proxy: SocketAddr,
        /// On localhost
        origin_port: u16,
        /// The proxy's CA
        trusted: PathBuf,
        seconds: f64,
        /// Stop early after this many round trips
        #[arg(default_value_t = u64::MAX)]
        most: u64,
    },
}

fn main() -> Result<()> {
    // A plain `cargo bench` has nothing to run here.
    if std::env::args().any(|argument| argument == "--bench") {
        return Ok(());
    }
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    match Command::parse() {
        Command::Store { folder, flavour, records, sessions } => files::store(&folder, flavour, records, sessions),
        Command::Pcap { file, flavour, records } => files::pcap(&file, flavour, records),
        Command::Origin { certificate, key } => runtime.block_on(sockets::origin(&certificate, &key)),
        Command::Http2Origin { certificate, key, json, grpc } => {
            runtime.block_on(http2_origin::serve(&certificate, &key, &json, &grpc))
        }
        Command::Client { work, proxy, origin_port, trusted, seconds, most } => {
            let origin = format!("localhost:{origin_port}");
            runtime.block_on(sockets::client(work, proxy, &origin, trusted, Duration::from_secs_f64(seconds), most))
        }
    }
}
