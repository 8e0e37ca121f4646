//! Counts a connection's messages that wait for their rules, so that a peer which sends faster than the rules run is
//! slowed down. A send queue cannot do that for HTTP/2, whose streams are many and can be reset while they wait.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    task::Context,
};

use futures_util::task::AtomicWaker;

use crate::model::Dir;

/// How many messages may wait in one direction before the relay stops reading it.
const MAX_WAITING_MESSAGES: usize = 1024;

/// The most that one read takes while messages may be held. A message can be a few bytes long, and takes kilobytes in
/// the editing stage.
pub(super) const MAX_READ_BYTES: u64 = 16 << 10;

/// The waiting messages of one connection. Its arrays are indexed by [`Dir`].
#[derive(Default)]
pub(super) struct EditingBacklog {
    counts: [AtomicUsize; 2],
    readers: [AtomicWaker; 2],
}

/// Counts as one waiting message until it is dropped.
pub(super) struct BacklogEntry {
    backlog: Arc<EditingBacklog>,
    dir: Dir,
}

impl EditingBacklog {
    pub(super) fn add(self: &Arc<Self>, dir: Dir) -> BacklogEntry {
        self.counts[dir].fetch_add(1, Ordering::SeqCst);
        BacklogEntry { backlog: self.clone(), dir }
    }

    /// Returns whether that direction may be read. If not, `context` is woken once it may.
    pub(super) fn has_room(&self, dir: Dir, context: &Context) -> bool {
        let is_below_limit = || self.counts[dir].load(Ordering::SeqCst) < MAX_WAITING_MESSAGES;
        if is_below_limit() {
            return true;
        }
        self.readers[dir].register(context.waker());
        is_below_limit()
    }
}

impl Drop for BacklogEntry {
    fn drop(&mut self) {
        if self.backlog.counts[self.dir].fetch_sub(1, Ordering::SeqCst) == MAX_WAITING_MESSAGES {
            self.backlog.readers[self.dir].wake();
        }
    }
}

#[cfg(test)]
mod tests {
    use std::task::{Wake, Waker};

    use super::*;

    #[derive(Default)]
    struct WakeCounter(AtomicUsize);

    impl Wake for WakeCounter {
        fn wake(self: Arc<Self>) {
            self.0.fetch_add(1, Ordering::SeqCst);
        }
    }

    #[test]
    fn a_full_direction_alone_waits_and_is_woken_when_it_has_room() {
        let wakes = Arc::new(WakeCounter::default());
        let waker = Waker::from(wakes.clone());
        let context = Context::from_waker(&waker);
        let backlog = Arc::new(EditingBacklog::default());
        let mut entries: Vec<_> = (0..=MAX_WAITING_MESSAGES).map(|_| backlog.add(Dir::Up)).collect();
        assert!(!backlog.has_room(Dir::Up, &context) && backlog.has_room(Dir::Down, &context));

        entries.pop();
        assert_eq!(wakes.0.load(Ordering::SeqCst), 0);
        entries.pop();
        assert_eq!(wakes.0.load(Ordering::SeqCst), 1);
        assert!(backlog.has_room(Dir::Up, &context));
    }
}
