//! Merges the feeds of all imported files by time, and passes their items to one decoder.

use std::{cmp::Reverse, collections::BinaryHeap};

use anyhow::Result;
use foldhash::HashMap;

use super::{
    ImportObserver,
    traffic_event_feed::{ConnectionAction, Feed, FeedItem, FeedState},
};
use crate::{
    decode::{Decoder, Games, RecentMap},
    model::{ConnectionId, Record, RecordId, RecordSink, Time},
};

/// A feed that is being merged, with the session's ids for the file's own numbers.
struct FeedCursor {
    /// `None` once the feed has ended.
    feed: Option<Box<dyn Feed>>,
    /// The items that were read ahead, with the next one last.
    buffered: Vec<FeedItem>,
    /// The session's id for each of the file's open connections.
    connection_ids: HashMap<ConnectionId, ConnectionId>,
    /// The session's id and the time of each record that may get an answer, by the file's id for it.
    unanswered: RecentMap<RecordId, (RecordId, Time)>,
}

/// Decodes all feeds into `sink`, the earliest item first. Returns how many items held traffic.
pub(super) fn decode_feeds(
    feeds: Vec<Box<dyn Feed>>,
    games: &Games,
    observer: &dyn ImportObserver,
    sink: &mut dyn RecordSink,
) -> Result<u64> {
    let mut cursors: Vec<FeedCursor> = feeds.into_iter().map(FeedCursor::new).collect();
    // Each cursor that has an item is queued with that item's time.
    let mut queue = BinaryHeap::new();
    for (position, cursor) in cursors.iter_mut().enumerate() {
        if let Some(nanos) = cursor.peek_time(observer)? {
            queue.push(Reverse((nanos, position)));
        }
    }

    let mut decoder = Decoder::new(games.clone());
    let mut connection_count = 0;
    let mut traffic_items = 0;
    while let Some(Reverse((_, position))) = queue.pop() {
        let cursor = &mut cursors[position];
        let item = cursor.buffered.pop().expect("a cursor is queued only while it has an item");
        let conn = *cursor.connection_ids.entry(item.conn).or_insert_with(|| {
            connection_count += 1;
            connection_count
        });

        match item.action {
            ConnectionAction::Open(host) => decoder.open(conn, host),
            ConnectionAction::Event(dir, event) => {
                traffic_items += 1;
                decoder.event(conn, dir, item.time, event, sink);
            }
            ConnectionAction::Record(record) => {
                traffic_items += 1;
                cursor.add_record(Record { conn, ..*record }, &mut decoder, sink);
            }
            ConnectionAction::Close => {
                cursor.connection_ids.remove(&item.conn);
                decoder.close(conn, sink);
            }
        }

        if let Some(nanos) = cursor.peek_time(observer)? {
            queue.push(Reverse((nanos, position)));
        }
    }
    decoder.close_all(sink);
    Ok(traffic_items)
}

impl FeedCursor {
    fn new(feed: Box<dyn Feed>) -> Self {
        Self {
            feed: Some(feed),
            buffered: Vec::new(),
            connection_ids: HashMap::default(),
            unanswered: RecentMap::default(),
        }
    }

    /// Returns the time of the next item in nanoseconds, or `None` if the feed has ended or the import was stopped.
    fn peek_time(&mut self, observer: &dyn ImportObserver) -> Result<Option<i64>> {
        while self.buffered.is_empty()
            && !observer.is_stopped()
            && let Some(feed) = &mut self.feed
        {
            if feed.read_next(&mut self.buffered)? == FeedState::Ended {
                self.feed = None;
            }
            self.buffered.reverse();
        }
        Ok(self.buffered.last().map(|item| item.time.nanos()))
    }

    /// Passes a record to the decoder, with the file's ids in it replaced by the session's.
    fn add_record(&mut self, mut record: Record, decoder: &mut Decoder, sink: &mut dyn RecordSink) {
        let is_answer = record.is_answer();
        if is_answer
            && let Some(request_id_in_file) = record.pair
            && let Some((request_id, request_time)) = self.unanswered.remove(&request_id_in_file)
        {
            record.pair = Some(request_id);
            record.took = Some(record.took.unwrap_or(record.time.since(request_time)));
        } else {
            record.pair = None;
            record.took = None;
        }

        let id_in_file = record.id;
        let time = record.time;
        let id = decoder.add_record(record, sink);
        if id_in_file != 0 && !is_answer {
            self.unanswered.insert(id_in_file, (id, time));
        }
    }
}
