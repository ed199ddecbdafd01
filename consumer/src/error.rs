//! The errors of reading.

use std::fmt;
use std::path::PathBuf;

use dropgate_bus::{BusError, RegistryError};
use dropgate_schemas::SchemaId;

/// A fault of the system. Nothing is skipped, so reading again is safe.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ReadError {
    /// Kafka has failed.
    #[error(transparent)]
    Bus(#[from] BusError),
    /// The registry gave no usable answer.
    #[error(transparent)]
    Registry(#[from] RegistryError),
    /// The registry lacks the next record's schema.
    #[error(transparent)]
    MissingSchema(#[from] MissingSchema),
}

/// A record that a gate has passed, and whose schema id the reader cannot resolve yet.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub struct MissingSchema {
    /// The record's partition in the sink.
    pub partition: i32,
    /// The record's offset.
    pub offset: i64,
    /// The id that the record names.
    pub id: SchemaId,
    /// The lock that lacks the id. `None` with a remote registry, or without a folder.
    pub lock_file: Option<PathBuf>,
}

impl fmt::Display for MissingSchema {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { partition, offset, id, lock_file } = self;
        write!(f, "offset {offset} of the sink's partition {partition} waits for its schema: ")?;
        match lock_file {
            Some(file) => write!(
                f,
                "{} has no {id}, so it is behind the gate's. Update that file, and the reader goes on",
                file.display()
            ),
            None => write!(
                f,
                "the registry has no {id} for this reader, though it had for the gate. Check the reader's \
                `[registry]` settings and permissions, or restore the schema"
            ),
        }?;
        f.write_str(". The route's contracts topic lacks it too, or this reader may not read that")
    }
}
