//! The group's offsets, with their metadata as the note that the core works with.

use dropgate_bus::{BusError, OffsetAndMetadata, last_settled};
use dropgate_records::OffsetNote;

use super::lane::Lane;
use crate::core::NotedOffset;

pub(super) fn with_note(partition: i32, committed: &OffsetAndMetadata) -> NotedOffset {
    NotedOffset { partition, offset: committed.offset, note: OffsetNote::parse(&committed.metadata) }
}

pub(super) fn with_metadata(offsets: &[NotedOffset]) -> Vec<(i32, OffsetAndMetadata)> {
    let convert = |next: &NotedOffset| OffsetAndMetadata { offset: next.offset, metadata: next.note.to_json() };
    offsets.iter().map(|next| (next.partition, convert(next))).collect()
}

/// By partition: the group's offset, leaving out those of open transactions.
pub(super) fn settled_offsets(lane: &Lane) -> Result<Vec<Option<NotedOffset>>, BusError> {
    let offsets = last_settled(&lane.shared.config, &lane.route)?;
    Ok((0..).zip(offsets).map(|(partition, committed)| Some(with_note(partition, &committed?))).collect())
}
