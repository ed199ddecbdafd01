//! The typed reader.

use std::marker::PhantomData;
use std::time::Duration;

use dropgate_producer::{Client, OpenError};
use dropgate_schemas::typed::{Body, from_datum};
use dropgate_schemas::{Judge, Limits};

use crate::{AnyReader, Place, ReadError, Selected};

/// A drop from the sink.
#[derive(Clone, Debug, PartialEq)]
pub struct Received<T, S = <T as Body>::Stamp> {
    pub stamp: S,
    pub body: T,
    pub place: Place,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Item<T, S = <T as Body>::Stamp> {
    Drop(Received<T, S>),
    /// A record that may be of this contract, and that cannot be had as `T`.
    Undecodable {
        place: Place,
        reason: String,
    },
}

impl<T: Body> Item<T> {
    pub(crate) fn decode(selected: &Selected, judge: &mut Judge) -> Self {
        let datum = selected.datum.as_ref().map_err(String::clone);
        let place = selected.place.clone();
        match datum.and_then(|datum| from_datum(judge, datum).map_err(|violations| violations[0].to_string())) {
            Ok((stamp, body)) => Self::Drop(Received { stamp, body, place }),
            Err(reason) => Self::Undecodable { place, reason },
        }
    }
}

/// Reads one contract's drops from the sink: every version as `T`, each `drop_id` once, in each partition's order.
pub struct Reader<T: Body> {
    reader: AnyReader,
    judge: Judge,
    body: PhantomData<fn() -> T>,
}

impl<T: Body> Reader<T> {
    /// Readers of one contract with the same `name` share its drops, and their progress. A new name starts at the beginning.
    pub fn open(client: &Client, name: &str) -> Result<Self, OpenError> {
        let reader = AnyReader::open(client, client.contract_like(T::contract())?, name)?;
        // What `AnyReader` gives has been decoded within the limits that apply to it.
        Ok(Self { reader, judge: Judge::new(Limits::CEILING), body: PhantomData })
    }

    /// The first item that is not finished, so the same one until [`finish`](Self::finish). `None` if none came within `wait`.
    ///
    /// A record whose schema cannot be had is never passed. If it still waits after `wait`, the error says why.
    pub fn next(&mut self, wait: Duration) -> Result<Option<Item<T>>, ReadError> {
        Ok(self.reader.next(wait)?.map(|selected| Item::decode(selected, &mut self.judge)))
    }

    /// Says that the last item is done with. Only what is finished is ever committed.
    pub fn finish(&mut self) -> Result<(), ReadError> {
        self.reader.finish()
    }

    /// Commits what was finished, and leaves the group. Dropping the reader does the same, without the error.
    pub fn close(mut self) -> Result<(), ReadError> {
        self.reader.close()
    }
}
