//! Plays several feeds into one decoder, the earliest step first.

use std::{cmp::Reverse, collections::BinaryHeap};

use anyhow::Result;
use foldhash::HashMap;

use super::{
    ImportObserver,
    feed::{Feed, Item, Step},
};
use crate::{
    decode::{Decoder, Games, RecentMap},
    model::{ConnectionId, Record, RecordId, RecordSink, Time},
};

/// A feed, and what its own numbers stand for in the session.
struct Lane {
    feed: Option<Box<dyn Feed>>,
    /// The next step is last.
    ahead: Vec<Item>,
    conns: HashMap<ConnectionId, ConnectionId>,
    asked: RecentMap<RecordId, (RecordId, Time)>,
}

/// Gives the number of steps that held traffic.
pub(super) fn play(
    feeds: Vec<Box<dyn Feed>>,
    games: &Games,
    watcher: &dyn ImportObserver,
    sink: &mut dyn RecordSink,
) -> Result<u64> {
    let lane =
        |feed| Lane { feed: Some(feed), ahead: Vec::new(), conns: HashMap::default(), asked: RecentMap::default() };
    let mut lanes: Vec<Lane> = feeds.into_iter().map(lane).collect();
    let mut turns = BinaryHeap::new();
    for (number, lane) in lanes.iter_mut().enumerate() {
        turns.extend(lane.next_time(watcher)?.map(|time| Reverse((time, number))));
    }
    let (mut decoder, mut conns, mut traffic) = (Decoder::new(games.clone()), 0, 0);
    while let Some(Reverse((_, number))) = turns.pop() {
        let lane = &mut lanes[number];
        let Item { time, conn: own, step } = lane.ahead.pop().expect("a lane has a turn only with a step ahead");
        let conn = *lane.conns.entry(own).or_insert_with(|| {
            conns += 1;
            conns
        });
        traffic += u64::from(matches!(step, Step::Event(..) | Step::Record(_)));
        match step {
            Step::Open(host) => decoder.open(conn, host),
            Step::Event(dir, event) => decoder.event(conn, dir, time, event, sink),
            Step::Record(record) => lane.record(Record { conn, ..*record }, &mut decoder, sink),
            Step::Close => {
                lane.conns.remove(&own);
                decoder.close(conn, sink);
            }
        }
        turns.extend(lane.next_time(watcher)?.map(|time| Reverse((time, number))));
    }
    decoder.close_all(sink);
    Ok(traffic)
}

impl Lane {
    fn next_time(&mut self, watcher: &dyn ImportObserver) -> Result<Option<i64>> {
        while self.ahead.is_empty()
            && !watcher.is_stopped()
            && let Some(feed) = &mut self.feed
        {
            if !feed.read(&mut self.ahead)? {
                self.feed = None;
            }
            self.ahead.reverse();
        }
        Ok(self.ahead.last().map(|item| item.time.nanos()))
    }

    fn record(&mut self, mut record: Record, decoder: &mut Decoder, sink: &mut dyn RecordSink) {
        let asked = record.pair.filter(|_| record.is_answer()).and_then(|own| self.asked.remove(&own));
        record.pair = asked.map(|(id, _)| id);
        record.took = asked.map(|(_, time)| record.took.unwrap_or(record.time.since(time)));
        let (own, time, may_ask) = (record.id, record.time, !record.is_answer());
        let id = decoder.add_record(record, sink);
        if own != 0 && may_ask {
            self.asked.insert(own, (id, time));
        }
    }
}
