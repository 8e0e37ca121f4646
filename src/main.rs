use shadowtap::query::jq::worker;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    // Freed memory goes back after this many milliseconds. The default lets a busy capture's peak grow.
    mimalloc::option_set(mimalloc::sys::mi_option_purge_delay, 25);
    if std::env::args_os().nth(1).is_some_and(|first| first == worker::WORKER_FLAG) {
        return worker::main();
    }
    shadowtap::cli::main()
}
