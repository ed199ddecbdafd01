//! The typed reader that blocks its thread.

use std::marker::PhantomData;
use std::time::Duration;

use dropgate_producer::{Client, OpenError};
use dropgate_schemas::typed::Body;

use crate::any_reader::AnyReader;
use crate::error::ReadError;
use crate::item::{Item, ItemDecoder};

/// A reader of one contract's drops: every version as `T`, without retries, in each partition's order.
///
/// The [crate's example](crate) shows its loop. A tokio program uses [`aio::Reader`](crate::aio::Reader).
pub struct Reader<T: Body> {
    reader: AnyReader,
    decoder: ItemDecoder,
    body: PhantomData<fn() -> T>,
}

impl<T: Body> Reader<T> {
    /// Readers of one contract with the same `name` share its drops and their progress. A new name starts at the beginning.
    pub fn open(client: &Client, name: &str) -> Result<Self, OpenError> {
        let reader = AnyReader::open_generated(client, T::contract(), name)?;
        Ok(Self { reader, decoder: ItemDecoder::new(), body: PhantomData })
    }

    /// The first item that is not finished, so the same one until [`finish`](Self::finish). `None` after `timeout`.
    ///
    /// A record whose schema is unavailable is never skipped. If it still waits after `timeout`, the error says why.
    pub fn next(&mut self, timeout: Duration) -> Result<Option<Item<T>>, ReadError> {
        Ok(self.reader.next(timeout)?.map(|selected| self.decoder.decode(selected)))
    }

    /// Marks the last item as handled. Only what is finished is ever committed.
    pub fn finish(&mut self) -> Result<(), ReadError> {
        self.reader.finish()
    }

    /// Makes a dead letter of the last item, and finishes it. A replay of the letter gives it to this reader again.
    ///
    /// `reason` is masked like a sensitive field. After an error the item is still unfinished.
    pub fn reject(&mut self, reason: &str) -> Result<(), ReadError> {
        self.reader.reject(reason)
    }

    /// Commits what was finished, and leaves the group. Dropping the reader does the same, and only logs an error.
    pub fn close(mut self) -> Result<(), ReadError> {
        self.reader.close()
    }
}
