//! A sink record that a reader has picked out, before it becomes a typed item.

use dropgate_records::RecordView;
use dropgate_schemas::Violation;

/// A record's position in the sink, and the metadata that came with it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Place {
    /// Its partition in the sink.
    pub partition: i32,
    /// Its offset in that partition.
    pub offset: i64,
    /// Its position in staging. `None` if it did not come through the gate.
    pub origin: Option<String>,
    /// Its Kafka key.
    pub key: Option<Vec<u8>>,
    /// The version that it was written in, if the reader's folder or the route's contracts topic has that.
    pub version: Option<u32>,
    /// The warn-mode rules that it broke.
    pub warnings: Vec<String>,
    /// The operators who have changed it since its agent sent it, the latest last.
    pub mended_by: Vec<String>,
}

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
    pub(crate) fn new(record: &impl RecordView, version: Option<u32>, datum: Result<Vec<u8>, DecodeError>) -> Self {
        let place = Place {
            partition: record.partition(),
            offset: record.offset(),
            origin: record.origin().map(|origin| origin.to_string()),
            key: record.key().map(Into::into),
            version,
            warnings: record.warnings(),
            mended_by: record.mended_by(),
        };
        Self { place, datum }
    }
}
