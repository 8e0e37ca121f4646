//! The `shadowtap` program: the command line, or the jq worker process that the command line starts.

use shadowtap::query::jq::worker;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// How long the allocator keeps freed memory. Its default lets a busy capture's peak grow.
const PURGE_DELAY_MILLISECONDS: std::ffi::c_long = 25;

fn main() -> std::process::ExitCode {
    mimalloc::option_set(mimalloc::sys::mi_option_purge_delay, PURGE_DELAY_MILLISECONDS);
    if std::env::args_os().nth(1).is_some_and(|first| first == worker::WORKER_FLAG) {
        return worker::main();
    }
    shadowtap::cli::main()
}
