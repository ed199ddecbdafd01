//! The cache of what schema ids stand for.

use std::time::{Duration, Instant};

use dropgate_records::Lookup;
use dropgate_schemas::SchemaId;
use foldhash::HashMap;

/// The least time between two requests for an id that the registry does not have.
pub const ASK_AGAIN_AFTER: Duration = Duration::from_millis(500);

/// A flood of distinct ids must not grow the cache without bound.
const MAX_IDS: usize = 10_000;

/// A registry's answer, and what the cache's user has made of it.
pub struct CachedSchema<T> {
    pub lookup: Lookup,
    pub value: T,
    pub answered_at: Instant,
}

impl<T> CachedSchema<T> {
    /// Whether the id was unknown, and may have been registered since.
    pub fn is_expired(&self, now: Instant) -> bool {
        matches!(self.lookup, Lookup::Unknown) && now - self.answered_at >= ASK_AGAIN_AFTER
    }
}

pub struct SchemaCache<T>(HashMap<SchemaId, CachedSchema<T>>);

impl<T> Default for SchemaCache<T> {
    fn default() -> Self {
        Self(HashMap::default())
    }
}

impl<T> SchemaCache<T> {
    #[inline]
    pub fn get(&self, id: SchemaId) -> Option<&CachedSchema<T>> {
        self.0.get(&id)
    }

    /// A full cache first forgets the ids without a schema, so that a flood of those costs no real one its place.
    pub fn insert(&mut self, id: SchemaId, entry: CachedSchema<T>) {
        if self.0.len() >= MAX_IDS {
            self.0.retain(|_, entry| matches!(entry.lookup, Lookup::Avro(_)));
            if self.0.len() >= MAX_IDS / 2 {
                self.0.clear();
            }
        }
        self.0.insert(id, entry);
    }

    /// Whether [`resolve`](Self::resolve) would answer without the registry.
    pub fn has(&self, id: SchemaId) -> bool {
        self.get(id).is_some_and(|entry| matches!(entry.lookup, Lookup::Avro(_)) || !entry.is_expired(Instant::now()))
    }

    /// The value for `id`. If it is not cached, `look_up` asks the registry and `interpret` makes the value.
    pub fn resolve<E>(
        &mut self,
        id: SchemaId,
        look_up: impl FnOnce() -> Result<Lookup, E>,
        interpret: impl FnOnce(&Lookup) -> T,
    ) -> Result<&T, E> {
        if !self.has(id) {
            let lookup = look_up()?;
            self.insert(id, CachedSchema { value: interpret(&lookup), lookup, answered_at: Instant::now() });
        }
        Ok(&self.0[&id].value)
    }

    /// Keeps the entries for which `keep`, which may change them, is true.
    pub fn retain(&mut self, mut keep: impl FnMut(SchemaId, &mut CachedSchema<T>) -> bool) {
        self.0.retain(|id, entry| keep(*id, entry));
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use dropgate_schemas::Schema;

    use super::*;

    fn entry(lookup: Lookup, answered_at: Instant) -> CachedSchema<u32> {
        CachedSchema { lookup, value: 1, answered_at }
    }

    fn avro() -> Lookup {
        Lookup::Avro(Arc::new(Schema::parse(r#""string""#, &[]).unwrap()))
    }

    #[test]
    fn a_flood_of_unknown_ids_is_bounded_and_evicts_no_real_schema() {
        let mut cache = SchemaCache::default();
        cache.insert(SchemaId::Id(0), entry(avro(), Instant::now()));
        for id in 1..3 * MAX_IDS as u32 {
            cache.insert(SchemaId::Id(id), entry(Lookup::Unknown, Instant::now()));
        }
        assert!(cache.0.len() <= MAX_IDS);
        assert!(cache.has(SchemaId::Id(0)));
    }

    #[test]
    fn only_an_unknown_id_is_looked_up_again() {
        for (lookup, expected) in [(avro(), 1), (Lookup::Unusable("Protobuf".into()), 1), (Lookup::Unknown, 2)] {
            let mut cache = SchemaCache::default();
            cache.insert(SchemaId::Id(7), entry(lookup, Instant::now() - ASK_AGAIN_AFTER));
            assert_eq!(cache.resolve(SchemaId::Id(7), || Ok::<_, ()>(avro()), |_| 2), Ok(&expected));
        }
    }
}
