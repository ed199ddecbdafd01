//! The range of a loop with two variables over a map. The interpreter's own maps give their keys in hash order.

use cel::common::traits::{Indexer, Iterable};
use cel::common::types::{MAP_TYPE, Type};
use cel::common::value::Val;

static TYPE: Type = MAP_TYPE;

#[derive(Debug)]
pub(super) struct SortedMap<'v> {
    /// A list of the map's keys, in order.
    pub keys: Box<dyn Val + 'v>,
    pub entries: Box<dyn Val + 'v>,
}

impl Val for SortedMap<'_> {
    fn get_type(&self) -> &Type {
        &TYPE
    }

    fn cel_type() -> &'static Type {
        &TYPE
    }

    fn as_iterable<'b, 'v>(&'b self) -> Option<&'b (dyn Iterable + 'v)>
    where
        Self: 'v,
    {
        self.keys.as_iterable()
    }

    fn as_indexer<'b, 'v>(&'b self) -> Option<&'b (dyn Indexer + 'v)>
    where
        Self: 'v,
    {
        self.entries.as_indexer()
    }

    fn clone_as_boxed<'v>(&self) -> Box<dyn Val + 'v>
    where
        Self: 'v,
    {
        Box::new(SortedMap { keys: self.keys.clone_as_boxed(), entries: self.entries.clone_as_boxed() })
    }
}
