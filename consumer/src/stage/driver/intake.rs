//! Turning fetched records into the engine's arrivals.

use std::hash::BuildHasher;
use std::ops::Range;
use std::sync::Arc;

use dropgate_producer::Cause;
use dropgate_records::{OwnedRecord, RecordView};
use dropgate_schemas::Code;
use foldhash::quality::RandomState;

use crate::error::ReadError;
use crate::recent::Identity;
use crate::selected::Selected;
use crate::stage::core::{Arrival, Content, Failure, Position, Source};
use crate::stage::shared::Input;
use crate::versions::Versions;

pub(super) struct Intake {
    versions: Versions,
    /// A process keeps one, since drops with one key must have one hash across sessions.
    key_hasher: RandomState,
}

impl Intake {
    pub fn new(versions: Versions, key_hasher: RandomState) -> Self {
        Self { versions, key_hasher }
    }

    /// It fails while the record has to wait for its schema.
    pub fn unfinished(&mut self, position: Position, record: &impl RecordView) -> Result<Arrival<Input>, ReadError> {
        let mut identity = None;
        let mut stamp_json = Vec::new();
        let selected = self.versions.select_or_wait(record, |own, drop| {
            identity = Identity::of_drop(own, drop);
            stamp_json = own.stamp_fields_json(drop, |name| Cause::needs_field(own, name));
        })?;
        let content = match selected {
            Some(selected) => {
                let key = record.key().map(|key| self.key_hasher.hash_one(key));
                content_of(Input { selected, stamp_json, record: OwnedRecord::copy_of(record) }, key)
            }
            None => Content::Other,
        };
        Ok(Arrival { position, size: record.size(), identity, content })
    }

    /// A record that only refills the retry window.
    pub fn finished(&mut self, position: Position, record: &impl RecordView) -> Result<Arrival<Input>, ReadError> {
        let mut identity = None;
        self.versions.select(record, |own, drop| identity = Identity::of_drop(own, drop))?;
        Ok(Arrival { position, size: record.size(), identity, content: Content::Other })
    }
}

/// The arrival that becomes the letter for records that were deleted unread.
pub(super) fn deleted(partition: i32, offsets: &Range<i64>) -> Arrival<Input> {
    let offset = offsets.end - 1;
    let record = OwnedRecord { partition, offset, ..OwnedRecord::default() };
    let input = Input { selected: Selected::of_deleted(partition, offsets), stamp_json: Vec::new(), record };
    let position = Position { partition, source: Source::Sink, offset };
    Arrival { position, size: 0, identity: None, content: content_of(input, None) }
}

fn content_of(input: Input, key: Option<u64>) -> Content<Input> {
    match input.selected.datum.as_ref().map_err(ToString::to_string) {
        Ok(_) => Content::Drop { input: Arc::new(input), key },
        Err(reason) => Content::Unreadable { input: Arc::new(input), failure: Failure::new(Code::Unreadable, reason) },
    }
}
