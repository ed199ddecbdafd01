//! Reading the letters that operators have replayed to one group.

use std::time::Duration;

use dropgate_bus::{BusError, Isolation, PartitionTail, Tailed};
use dropgate_config::{Config, Route};
use dropgate_records::stage::Requeue;
use dropgate_records::{OwnedRecord, RecordView};

/// One step through the requeued topic.
pub(crate) struct Requeued {
    /// The offset that follows.
    pub next: i64,
    /// The record before `next`, if it is for this group. Its position is the one that it has in the sink.
    pub record: Option<OwnedRecord>,
}

pub(crate) struct RequeuedTail {
    tail: PartitionTail,
    group: String,
    sink: String,
}

impl RequeuedTail {
    pub fn open(config: &Config, route: &Route, group: &str, offset: i64) -> Result<Self, BusError> {
        let tail = PartitionTail::open_at(config, &route.stage_topics.requeued, 0, offset, Isolation::ReadCommitted)?;
        Ok(Self { tail, group: group.into(), sink: route.sink.clone() })
    }

    /// `None` if nothing has been fetched.
    pub fn next(&mut self) -> Result<Option<Requeued>, BusError> {
        Ok(self.tail.next(Duration::ZERO)?.map(|tailed| match tailed {
            Tailed::End(next) => Requeued { next, record: None },
            Tailed::Record(record) => {
                let requeue = Requeue::of(&record).filter(|to| to.group == self.group && to.input.topic == self.sink);
                let in_sink = |Requeue { input, .. }| OwnedRecord {
                    partition: input.partition,
                    offset: input.offset,
                    ..OwnedRecord::copy_of(&record)
                };
                Requeued { next: record.offset() + 1, record: requeue.map(in_sink) }
            }
        }))
    }
}
