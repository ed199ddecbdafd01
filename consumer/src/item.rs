//! What a typed reader gives.

use dropgate_producer::{AsCause, Cause};
use dropgate_records::Place;
use dropgate_schemas::typed::{Body, from_datum, to_json};
use dropgate_schemas::{Judge, Limits, Violation};

use crate::selected::Selected;

/// A drop from the sink.
#[derive(Clone, Debug, PartialEq)]
pub struct Received<T, S = <T as Body>::Stamp> {
    /// Who published it, in which run, and when.
    pub stamp: S,
    /// Its other fields.
    pub body: T,
    /// Its position in the sink.
    pub place: Place,
}

impl<T: Body> AsCause for Received<T> {
    fn as_cause(&self) -> Result<Cause<'_>, Violation> {
        Ok(Cause { contract: T::contract(), stamp: to_json(&self.stamp)?, place: &self.place })
    }
}

/// One result of reading. Either kind must be finished before the next comes.
#[derive(Clone, Debug, PartialEq)]
pub enum Item<T, S = <T as Body>::Stamp> {
    /// A drop of the reader's contract.
    Drop(Received<T, S>),
    /// A record that may be of this contract, and that cannot be read as `T`.
    Undecodable {
        /// Its position in the sink.
        place: Place,
        /// What is wrong with it.
        reason: String,
    },
}

/// The last step of reading: from a datum in the reader's shape to its generated type.
pub(crate) struct ItemDecoder(Judge);

impl ItemDecoder {
    pub fn new() -> Self {
        // A selected record has been decoded already, within the limits that apply to it.
        Self(Judge::new(Limits::CEILING))
    }

    pub fn decode<T: Body>(&mut self, selected: &Selected) -> Item<T> {
        let place = selected.place.clone();
        match &selected.datum {
            Ok(datum) => match from_datum(&mut self.0, datum) {
                Ok((stamp, body)) => Item::Drop(Received { stamp, body, place }),
                Err(violations) => Item::Undecodable { place, reason: violations[0].to_string() },
            },
            Err(cause) => Item::Undecodable { place, reason: cause.to_string() },
        }
    }
}
