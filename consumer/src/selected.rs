//! A sink record that a reader has picked out, before it becomes a typed item.

use std::ops::Range;

use dropgate_records::{Place, RecordView};
use dropgate_schemas::Violation;

/// The reason why a record cannot be read in the reader's shape.
#[doc(hidden)]
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum DecodeError {
    #[error("the record is a tombstone")]
    Tombstone,
    /// Its frame is bad, or its id stands for no Avro schema.
    #[error("{0}")]
    NoSchema(Violation),
    #[error("it cannot be read as {contract}: {violation}")]
    Incompatible { contract: String, violation: Violation },
    #[error("offsets {first} to {last} were deleted before this reader got to them")]
    Deleted { first: i64, last: i64 },
}

/// A record that is, or may be, of the reader's contract.
#[doc(hidden)]
#[derive(Clone, Debug)]
pub struct Selected {
    pub place: Place,
    /// Its Avro datum in the reader's shape.
    pub datum: Result<Vec<u8>, DecodeError>,
}

impl Selected {
    /// The item that stands for records that were deleted unread.
    pub(crate) fn of_deleted(partition: i32, offsets: &Range<i64>) -> Self {
        let place = Place { partition, offset: offsets.start, ..Place::default() };
        Self { place, datum: Err(DecodeError::Deleted { first: offsets.start, last: offsets.end - 1 }) }
    }

    pub(crate) fn new(record: &impl RecordView, version: Option<u32>, datum: Result<Vec<u8>, DecodeError>) -> Self {
        Self { place: Place::of(record, version), datum }
    }
}
