//! The worker process, which runs one filter for its parent within limits on time, memory and stack.
//!
//! Past the limit on time it tells its parent and exits. Past the other two it aborts, as any Rust program does.

use std::{
    fs::File,
    io::{self, BufWriter, Write},
    process::{self, ExitCode},
    sync::Arc,
    thread,
    time::Duration,
};

use parking_lot::Mutex;

use super::{
    compile_and_run::Program,
    worker_protocol::{FilterPurpose, FrameTag, PIPE_BUFFER_BYTES, read_frame, write_frame},
};
use crate::model::{Json, limits};

/// The first argument that makes the program a worker.
pub const WORKER_FLAG: &str = "--jq-worker";

pub(super) const MAX_MEMORY_MIB: usize = 1024;
pub(super) const MAX_STACK_MIB: usize = 64;

/// The exit status after a panic, which tells a bug from a filter that passed a limit.
pub(super) const PANIC_EXIT_CODE: u8 = 101;

/// How often the watchdog looks at a running filter.
const WATCHDOG_TICK: Duration = Duration::from_millis(50);

/// What the filter's thread shares with the watchdog.
struct WorkerState {
    replies: BufWriter<File>,
    /// How much longer the filter may run on the current input. `None` between inputs.
    time_left: Option<Duration>,
}

/// The worker process's entry point. It runs until the parent closes its end of stdin or stdout.
pub fn main() -> ExitCode {
    #[cfg(unix)]
    let _ = rlimit::Resource::CORE.set(0, 0);
    let Ok(stdout) = unbuffered_stdout() else { return ExitCode::FAILURE };
    let state = Arc::new(Mutex::new(WorkerState {
        replies: BufWriter::with_capacity(PIPE_BUFFER_BYTES, stdout),
        time_left: None,
    }));
    let watched = state.clone();
    thread::spawn(move || watchdog(&watched));

    // The allocator has by now reserved one arena, whose size the parent set. It may take no more from the system.
    // This costs nothing for each allocation, and works alike on every system.
    mimalloc::option_set_enabled(mimalloc::sys::mi_option_disallow_os_alloc, true);

    let filter_thread = thread::Builder::new().stack_size(MAX_STACK_MIB << 20).spawn(move || serve(&state));
    match filter_thread.map(thread::JoinHandle::join) {
        Ok(Ok(_parent_has_gone)) => ExitCode::SUCCESS,
        Ok(Err(_panic)) => ExitCode::from(PANIC_EXIT_CODE),
        Err(_no_room_for_the_stack) => ExitCode::FAILURE,
    }
}

/// Standard output as a plain file. `Stdout` would search all that it writes for line ends, and write at each.
fn unbuffered_stdout() -> io::Result<File> {
    #[cfg(unix)]
    let handle = std::os::fd::AsFd::as_fd(&io::stdout()).try_clone_to_owned();
    #[cfg(windows)]
    let handle = std::os::windows::io::AsHandle::as_handle(&io::stdout()).try_clone_to_owned();
    handle.map(File::from)
}

/// Ends the process when the filter's time is up, or when the parent has gone.
///
/// It counts ticks instead of reading the clock, so that neither a suspended machine nor a parent that is slow to read
/// uses up the filter's time.
fn watchdog(state: &Mutex<WorkerState>) {
    loop {
        thread::sleep(WATCHDOG_TICK);
        let mut state = state.lock();
        let Some(time_left) = state.time_left else { continue };
        state.time_left = time_left.checked_sub(WATCHDOG_TICK);
        let tag = if state.time_left.is_some() { FrameTag::Busy } else { FrameTag::TimedOut };
        let sent = write_frame(&mut state.replies, tag, &[]).and_then(|()| state.replies.flush());
        if tag == FrameTag::TimedOut || sent.is_err() {
            process::exit(0);
        }
    }
}

/// Reads the filter, and then runs it on each input. Returns only when a pipe to the parent fails.
fn serve(state: &Mutex<WorkerState>) -> io::Result<()> {
    let mut requests = io::BufReader::with_capacity(PIPE_BUFFER_BYTES, io::stdin().lock());
    let (tag, code) = read_frame(&mut requests)?;
    let purpose = if tag == FrameTag::RuleFilter { FilterPurpose::Rule } else { FilterPurpose::Search };
    let program = Program::compile(&code).expect("the parent has compiled it");
    loop {
        let mut batch = Vec::new();
        while let (FrameTag::Input, text) = read_frame(&mut requests)? {
            batch.push(Json::from_compact_unchecked(text));
        }
        for input in batch {
            state.lock().time_left = Some(purpose.time_limit(input.as_str().len()));
            let ending = match purpose {
                FilterPurpose::Rule => send_only_output(&program, input, state)?,
                FilterPurpose::Search => send_each_output(&program, input, state)?,
            };
            let mut state = state.lock();
            state.time_left = None;
            match ending {
                Ok(()) => write_frame(&mut state.replies, FrameTag::End, &[])?,
                Err(why) => write_frame(&mut state.replies, FrameTag::Error, why.as_bytes())?,
            }
            // The next input may abort the process, and must not take this answer with it.
            state.replies.flush()?;
        }
    }
}

/// Sends every output for one input. The outer error is the pipe's, and the inner one the filter's.
fn send_each_output(program: &Program, input: Json, state: &Mutex<WorkerState>) -> io::Result<Result<(), String>> {
    let mut text = Vec::new();
    for output in program.run(input) {
        text.clear();
        match output {
            Ok(value) => value.write(&mut text),
            Err(why) => return Ok(Err(why)),
        }
        write_frame(&mut state.lock().replies, FrameTag::Value, &text)?;
    }
    Ok(Ok(()))
}

/// Sends a rule's one output for one input. The outer error is the pipe's, and the inner one the filter's.
fn send_only_output(program: &Program, input: Json, state: &Mutex<WorkerState>) -> io::Result<Result<(), String>> {
    match new_body(program, input) {
        Ok(body) => write_frame(&mut state.lock().replies, FrameTag::Value, body.as_bytes()).map(Ok),
        Err(why) => Ok(Err(why)),
    }
}

/// Runs a rule's filter, and checks that the proxy can safely use its output as a body.
fn new_body(program: &Program, input: Json) -> Result<Json, String> {
    let old_length = input.as_str().len();
    let mut outputs = program.run(input);
    let body = outputs.next().ok_or("the filter gave no body")??;
    if outputs.next().transpose()?.is_some() {
        return Err("the filter gave more than one body".into());
    }
    let mut text = Vec::with_capacity(old_length);
    body.write(&mut text);
    if text.len() > old_length + limits::MAX_MESSAGE_BYTES {
        return Err(format!(
            "the filter added more than the limit of {} MiB to the body",
            limits::MAX_MESSAGE_BYTES >> 20
        ));
    }
    Json::parse(text).map_err(|why| format!("the filter's result cannot be a body: {why}"))
}
