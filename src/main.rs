#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    // Freed memory goes back after this many milliseconds. The default lets a busy capture's peak grow.
    mimalloc::option_set(mimalloc::sys::mi_option_purge_delay, 25);
    shadowtap::cli::main()
}
