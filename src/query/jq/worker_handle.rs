//! Starts a worker process for a jq filter, sends it inputs and receives its outputs.

use std::{
    env,
    io::{self, BufReader, BufWriter, Write},
    process::{Child, ChildStdin, ChildStdout, Command, Stdio},
};

use super::{
    validated_filter::JqFilter,
    worker::{self, MAX_MEMORY_MIB, MAX_STACK_MIB},
    worker_protocol::{FilterOutput, FilterPurpose, FrameTag, PIPE_BUFFER_BYTES, read_frame, write_frame},
};
use crate::{
    log::{self, LoggableVariant},
    model::Json,
};

/// A process that runs one filter on any number of inputs. Dropping it ends the process.
pub struct WorkerProcess {
    child: Child,
    requests: BufWriter<ChildStdin>,
    replies: BufReader<ChildStdout>,
}

/// Why a worker process has ended, or never started.
#[derive(Debug, thiserror::Error)]
pub enum WorkerError {
    #[error("cannot start the process that runs the filter: {0}")]
    Start(io::Error),
    #[error("the filter did not end within its limit on time")]
    TimedOut,
    #[error(
        "the filter did not end within its limits of {MAX_MEMORY_MIB} MiB of memory and {MAX_STACK_MIB} MiB of stack"
    )]
    OutOfMemory,
    #[error("the filter crashed, which is a bug in shadowtap")]
    Panicked,
    #[error("the process that runs the filter was ended from outside")]
    Killed,
}

impl LoggableVariant for WorkerError {}

impl WorkerProcess {
    /// Starts a worker process that runs `filter`.
    pub fn start(filter: &JqFilter, purpose: FilterPurpose) -> Result<Self, WorkerError> {
        let mut child = match spawn() {
            Ok(child) => child,
            Err(error) => {
                log::warning!("cannot start a jq worker", io_error = error.kind());
                return Err(WorkerError::Start(error));
            }
        };
        log::info!("started a jq worker", pid = child.id());

        let requests = BufWriter::with_capacity(PIPE_BUFFER_BYTES, child.stdin.take().expect("it is piped"));
        let replies = BufReader::with_capacity(PIPE_BUFFER_BYTES, child.stdout.take().expect("it is piped"));
        let mut worker = Self { child, requests, replies };
        let tag = match purpose {
            FilterPurpose::Rule => FrameTag::RuleFilter,
            FilterPurpose::Search => FrameTag::SearchFilter,
        };
        write_frame(&mut worker.requests, tag, filter.code().as_bytes()).map_err(WorkerError::Start)?;
        worker.requests.flush().map_err(WorkerError::Start)?;
        Ok(worker)
    }

    /// Sends a batch of inputs. All outputs of the batch before it must have been received.
    pub fn send<'a>(&mut self, inputs: impl IntoIterator<Item = &'a Json>) -> Result<(), WorkerError> {
        let write = || {
            for input in inputs {
                write_frame(&mut self.requests, FrameTag::Input, input.as_bytes())?;
            }
            write_frame(&mut self.requests, FrameTag::EndOfBatch, &[])?;
            self.requests.flush()
        };
        if write().is_err() {
            let cause = self.exit_cause();
            return Err(self.log_failure(cause));
        }
        Ok(())
    }

    /// Waits for the next output. The inputs are answered in order.
    pub fn receive(&mut self) -> Result<FilterOutput, WorkerError> {
        let cause = loop {
            match read_frame(&mut self.replies) {
                Ok((FrameTag::Busy, _)) => {}
                Ok((FrameTag::Value, text)) => return Ok(FilterOutput::Value(Json::from_compact_unchecked(text))),
                Ok((FrameTag::End, _)) => return Ok(FilterOutput::End),
                Ok((FrameTag::Error, why)) => return Ok(FilterOutput::Error(why)),
                Ok((FrameTag::TimedOut, _)) => break WorkerError::TimedOut,
                Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => break self.exit_cause(),
                Ok(_) | Err(_) => break WorkerError::Panicked,
            }
        };
        Err(self.log_failure(cause))
    }

    /// Logs why the worker failed, and returns that cause.
    fn log_failure(&self, cause: WorkerError) -> WorkerError {
        log::warning!("a jq worker failed", pid = self.child.id(), cause = cause.variant_name());
        cause
    }

    /// Finds out why the worker has closed its pipes, which it does only by exiting.
    fn exit_cause(&mut self) -> WorkerError {
        let Ok(status) = self.child.wait() else { return WorkerError::Killed };
        if status.code() == Some(worker::PANIC_EXIT_CODE.into()) {
            WorkerError::Panicked
        } else if has_aborted(status) {
            WorkerError::OutOfMemory
        } else {
            WorkerError::Killed
        }
    }
}

impl Drop for WorkerProcess {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

fn spawn() -> io::Result<Child> {
    let mut command = Command::new(env::current_exe()?);
    command.arg(worker::WORKER_FLAG).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
    // The size of the allocator's first arena, which the worker makes its last.
    command.env("MIMALLOC_ARENA_RESERVE", format!("{MAX_MEMORY_MIB}MiB"));
    // Ctrl-C goes to a whole process group or console, and is meant only for the parent.
    #[cfg(unix)]
    std::os::unix::process::CommandExt::process_group(&mut command, 0);
    #[cfg(windows)]
    {
        const DETACHED_PROCESS: u32 = 0x8;
        std::os::windows::process::CommandExt::creation_flags(&mut command, DETACHED_PROCESS);
    }
    command.spawn()
}

/// Whether a process ended as a Rust program does when an allocation fails or its stack overflows.
#[cfg(unix)]
fn has_aborted(status: std::process::ExitStatus) -> bool {
    const SIGABRT: i32 = 6;
    std::os::unix::process::ExitStatusExt::signal(&status) == Some(SIGABRT)
}

/// Whether a process ended as a Rust program does when an allocation fails or its stack overflows.
#[cfg(windows)]
fn has_aborted(status: std::process::ExitStatus) -> bool {
    const STATUS_STACK_OVERFLOW: u32 = 0xC000_00FD;
    const STATUS_FAIL_FAST: u32 = 0xC000_0409;
    matches!(status.code().map(i32::cast_unsigned), Some(STATUS_STACK_OVERFLOW | STATUS_FAIL_FAST))
}
