//! Going on exactly after a broker has lost a transaction's markers.
//!
//! Kafka 4.4.0 skips the marker for a partition that has no leader just then (KAFKA-20734), as when a sole broker stops
//! or starts. The transaction stays open there, and its producer's next marker decides it, whatever was committed. It
//! shows as offsets that never settle. The gate then notes doubt on the last settled offsets, aborts whatever is open,
//! and judges from those offsets again, passing over each record of which a copy was committed.

use std::collections::BTreeSet;
use std::time::Duration;

use dropgate_bus::{BusError, OffsetAndMetadata, Scan, TransactionalProducer, await_transactions_on, last_settled};
use dropgate_records::OffsetNote;
use dropgate_records::RecordView;

use super::Session;
use crate::start::Start;

const PATIENCE: Duration = Duration::from_secs(5);

fn doubt(partition: i32, OffsetAndMetadata { offset, metadata: note }: &OffsetAndMetadata) -> (i32, OffsetAndMetadata) {
    (
        partition,
        OffsetAndMetadata {
            offset: *offset,
            metadata: OffsetNote { doubt: true, ..OffsetNote::parse(note) }.to_json(),
        },
    )
}

impl Session<'_> {
    /// The group's offsets. If they stay unsettled, this settles them for the next session.
    pub(super) fn settled_bookmarks(&self, partitions: &[i32]) -> Result<Vec<Option<OffsetAndMetadata>>, BusError> {
        self.member.bookmarks(partitions).or_else(|cause| {
            self.pulse.beat()?;
            let mut unsettled = Vec::new();
            // Also other gates' partitions, since they may have been this one's.
            for (partition, offset) in (0..).zip(last_settled(&self.lane.shared.config, &self.lane.route)?) {
                self.pulse.beat()?;
                unsettled.extend((!self.member.is_settled(partition)).then_some((partition, offset)));
            }
            let Some(&(partition, _)) = unsettled.first() else { return Err(cause) };
            tracing::warn!(route = self.lane.route.name, "the group's offsets are unsettled; ending what is open");
            // A partition's first commit has no records, so one without an offset is in no doubt.
            let doubts = Vec::from_iter(
                unsettled.iter().filter_map(|(partition, found)| Some(doubt(*partition, found.as_ref()?))),
            );
            if !doubts.is_empty() {
                self.member.commit_plainly(&doubts)?;
            }
            self.abort_what_hangs(partition)?;
            Err(cause)
        })
    }

    /// The session's own producer is fenced after this.
    fn abort_what_hangs(&self, partition: i32) -> Result<(), BusError> {
        // A dummy offset, so that the abort also writes a marker to `__consumer_offsets`.
        let offset = doubt(partition, &OffsetAndMetadata { offset: 0, metadata: String::new() });
        let (route, Some(outlets)) = (&self.lane.route, &self.topology.outlets) else { return Ok(()) };
        let topics = [(&route.sink, &outlets.sink), (&route.dead, &outlets.dead), (&route.verdicts, &outlets.verdicts)]
            .map(|(name, topic)| (name.as_str(), topic.layout.partitions()));
        self.pulse.beat()?;
        let id = self.pulse.transactional_id(route);
        TransactionalProducer::write_abort_markers(&self.lane.shared.config, &id, &topics, &self.member, &[offset])
    }

    /// The offsets from the start on that are in the sink or among the dead letters already.
    pub(super) fn find_copied(&self, start: &Start) -> Result<BTreeSet<i64>, BusError> {
        let (config, route, mut copied) = (&self.lane.shared.config, &self.lane.route, BTreeSet::new());
        let Some(outlets) = &self.topology.outlets else { return Ok(copied) };
        for (topic, partition) in
            [(&route.sink, start.partition), (&route.dead, outlets.dead_partition(start.partition))]
        {
            self.pulse.beat()?;
            await_transactions_on(config, topic, |found| *found == partition, PATIENCE)
                .or_else(|open| self.abort_what_hangs(start.partition).and(Err(open)))?;
            let (mut unread, mut width) =
                (Scan::extent(config, topic)?.remove(&partition).unwrap_or_default(), 1 << 16);
            // Backwards, until a copy from before the start shows.
            while !unread.is_empty() {
                let stretch = (unread.end - width).max(unread.start)..unread.end;
                (unread.end, width) = (stretch.start, 4 * width);
                let mut scan = Scan::open_ranges(config, topic, &[(partition, stretch)].into())?;
                while let Some(record) = scan.next_stored()? {
                    self.pulse.beat()?;
                    let is_letter = *topic == route.dead;
                    let is_current = start.note.copies_from.is_none_or(|from| from.includes(&record, is_letter));
                    match record
                        .origin()
                        .filter(|origin| origin.topic == route.staging && origin.partition == start.partition)
                    {
                        Some(origin) if is_current && origin.offset >= start.offset => {
                            copied.insert(origin.offset);
                        }
                        Some(_) => unread.end = unread.start,
                        None => {}
                    }
                }
            }
        }
        tracing::warn!(
            route = route.name,
            start.partition,
            start.offset,
            copied = copied.len(),
            "going on after a doubtful commit"
        );
        Ok(copied)
    }
}
