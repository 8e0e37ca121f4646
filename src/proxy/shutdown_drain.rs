//! Waits, before the proxy stops, until the relays have read the bytes that are already in their sockets.
//!
//! The relays take no part in this, so it costs them nothing while the proxy runs.

use std::{
    sync::mpsc,
    thread,
    time::{Duration, Instant},
};

use tokio::runtime::Runtime;

use super::recorder_queue::RecorderQueue;

/// The shortest timer that Tokio has, and the interval at which its workers are checked.
const POLL_INTERVAL: Duration = Duration::from_millis(1);

/// Blocks until a pass over all sockets gives the recorder nothing new. Returns `false` if `timeout` passed first.
pub(super) fn wait_until_drained(runtime: &Runtime, queue: &RecorderQueue, timeout: Duration) -> bool {
    let deadline = Instant::now() + timeout;
    while Instant::now() < deadline {
        let pushed_before = queue.total_pushed();
        // While the queue is full the relays do not read, so their being idle would prove nothing.
        let could_read = queue.has_room();
        if !wait_for_socket_poll(runtime, deadline) || !wait_for_idle_workers(runtime, deadline) {
            return false;
        }
        if could_read && queue.total_pushed() == pushed_before {
            return true;
        }
    }
    false
}

/// Blocks until the runtime has woken the task of every readable socket. Returns `false` at the deadline.
fn wait_for_socket_poll(runtime: &Runtime, deadline: Instant) -> bool {
    let (sender, receiver) = mpsc::channel();
    runtime.spawn(async move {
        // Tokio fires timers only after it has polled the sockets.
        tokio::time::sleep(POLL_INTERVAL).await;
        let _ = sender.send(());
    });
    receiver.recv_timeout(deadline.saturating_duration_since(Instant::now())).is_ok()
}

/// Blocks until no task of the runtime is running or ready to run. Returns `false` at the deadline.
fn wait_for_idle_workers(runtime: &Runtime, deadline: Instant) -> bool {
    let metrics = runtime.metrics();
    // A worker's count is odd while it is parked.
    let is_parked = |worker| metrics.worker_park_unpark_count(worker) % 2 == 1;
    while metrics.global_queue_depth() > 0 || !(0..metrics.num_workers()).all(is_parked) {
        if Instant::now() >= deadline {
            return false;
        }
        thread::sleep(POLL_INTERVAL);
    }
    true
}

#[cfg(test)]
mod tests {
    use std::{io::Write, net::TcpStream, sync::Arc};

    use tokio::{io::AsyncReadExt, runtime::Builder};

    use super::*;
    use crate::{net, proxy::recorder_queue::RecorderInput};

    fn runtime_with(workers: usize) -> Runtime {
        Builder::new_multi_thread().worker_threads(workers).enable_all().build().unwrap()
    }

    #[test]
    fn waits_for_a_slow_reader_to_take_all_that_has_arrived() {
        for workers in [1, 3] {
            let runtime = runtime_with(workers);
            let queue = Arc::new(RecorderQueue::default());
            let listener = runtime.block_on(async { net::bind(([127, 0, 0, 1], 0).into()) }).unwrap();
            let mut client = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
            let (mut socket, _) = runtime.block_on(listener.accept()).unwrap();
            let readers_queue = queue.clone();
            runtime.spawn(async move {
                while socket.read_u8().await.is_ok() {
                    thread::sleep(Duration::from_millis(20));
                    readers_queue.push([RecorderInput::Close { conn: 1 }]);
                }
            });

            client.write_all(b"abcd").unwrap();
            assert!(wait_until_drained(&runtime, &queue, Duration::from_secs(60)));
            assert_eq!(queue.total_pushed(), 4);
        }
    }

    #[test]
    fn gives_up_on_a_task_that_stays_busy() {
        let runtime = runtime_with(1);
        let (_keep_busy, released) = mpsc::channel::<()>();
        runtime.spawn(async move { released.recv() });
        assert!(!wait_until_drained(&runtime, &RecorderQueue::default(), Duration::from_millis(20)));
    }
}
