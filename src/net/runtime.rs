//! The async runtime on which a command's sockets run.

use std::{io, thread};

use tokio::runtime::{Builder, Runtime};

const MAX_WORKER_THREADS: usize = 4;

/// Builds a runtime that uses at most half of the cores. Few threads relay with the least overhead, and leave cores
/// to the game.
pub fn build_runtime() -> io::Result<Runtime> {
    let cores = thread::available_parallelism().map_or(1, usize::from);
    Builder::new_multi_thread().worker_threads((cores / 2).clamp(1, MAX_WORKER_THREADS)).enable_all().build()
}
