//! Reads terminal events on a thread of its own, because a read from a terminal that has hung up may never return.

use std::{
    io,
    sync::{
        Arc, Weak,
        mpsc::{self, Receiver, Sender},
    },
    thread,
    time::Duration,
};

use parking_lot::{FairMutex, FairMutexGuard};
use ratatui::crossterm::event::{self, Event, MouseEventKind};

/// How long the thread waits for one event before it checks whether it should pause or end.
const POLL_TIMEOUT: Duration = Duration::from_millis(200);

/// The longest that pausing waits for the thread, which may be stuck in a read.
const PAUSE_TIMEOUT: Duration = Duration::from_secs(2);

/// The handle of the thread that reads keys and mouse events. Dropping the handle ends the thread.
pub(super) struct InputThread {
    pub(super) events: Receiver<Event>,
    /// The thread reads from the terminal only while it holds this lock.
    read_lock: Arc<FairMutex<()>>,
}

impl InputThread {
    pub(super) fn start() -> Self {
        let (sender, events) = mpsc::channel();
        let read_lock = Arc::new(FairMutex::new(()));
        let weak_lock = Arc::downgrade(&read_lock);
        thread::spawn(move || read_events(&weak_lock, &sender));
        Self { events, read_lock }
    }

    /// Keeps the thread from reading until the guard is dropped, so that another program gets the keys. Returns
    /// `None` if the thread did not pause in time.
    pub(super) fn pause(&self) -> Option<FairMutexGuard<'_, ()>> {
        self.read_lock.try_lock_for(PAUSE_TIMEOUT)
    }
}

fn read_events(read_lock: &Weak<FairMutex<()>>, sender: &Sender<Event>) -> io::Result<()> {
    while let Some(read_lock) = read_lock.upgrade() {
        let _reading = read_lock.lock();
        if !event::poll(POLL_TIMEOUT)? {
            continue;
        }
        let event = event::read()?;
        let is_mouse_move = matches!(&event, Event::Mouse(mouse) if mouse.kind == MouseEventKind::Moved);
        if !is_mouse_move {
            let _ = sender.send(event);
        }
    }
    Ok(())
}
