//! The records of a route's keys topic, in which the gates keep the keyed drops that they have accepted.

use std::hash::{Hash, Hasher};
use std::ops::Range;

use bytes::{Buf, BufMut};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed, xxh3_128_with_seed};

use crate::TopicId;

const MAGIC: &[u8] = b"DGK";
const FORMAT: u8 = 1;
const HEAD_BYTES: usize = 25;
const SOURCE_BYTES: usize = 13;
const KEY_BYTES: usize = 38;

/// A 96-bit hash of what makes two keyed drops the same drop.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct KeyId([u8; 12]);

/// It is hashed as two numbers, which takes far fewer instructions than a slice does.
impl Hash for KeyId {
    #[inline]
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        let mut bytes = &self.0[..];
        hasher.write_u64(bytes.get_u64_le());
        hasher.write_u32(bytes.get_u32_le());
    }
}

impl KeyId {
    /// The sink counts, because one that was created again holds none of the earlier drops.
    #[inline]
    pub fn of(sink: Option<TopicId>, contract: &str, drop_id: &str) -> Self {
        let seed = xxh3_64_with_seed(contract.as_bytes(), sink.map_or(0, |id| id.0));
        let hash = xxh3_128_with_seed(drop_id.as_bytes(), seed).to_le_bytes();
        Self(*hash.first_chunk().expect("the hash has 16 bytes"))
    }
}

/// A 16-bit hash of an agent's name. Names are untrusted, so their number is capped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct AgentId(u16);

impl AgentId {
    #[inline]
    pub fn of(name: &str) -> Self {
        Self(xxh3_64(name.as_bytes()) as u16)
    }
}

/// A partition of a route's staging topic or of its replay topic.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct KeySource {
    pub is_replay_topic: bool,
    pub topic_id: TopicId,
    pub partition: i32,
}

/// One accepted drop.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StoredKey {
    pub id: KeyId,
    pub body_digest: u64,
    /// An index into the sources of its batch.
    pub source: u32,
    pub offset: i64,
    /// Seconds since 1970.
    pub staged_at: u32,
    pub agent: AgentId,
}

/// The name of one transaction's batches, or of one snapshot's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct BatchLabel {
    /// A number that each gate draws at its start.
    pub writer: u64,
    pub number: u64,
}

/// The value of a record in the log or in a snapshot.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct KeyBatch {
    pub label: BatchLabel,
    /// Whether no other batch with this label follows.
    pub is_last: bool,
    pub sources: Vec<KeySource>,
    pub keys: Vec<StoredKey>,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum KeyBatchError {
    #[error("it was not written by a gate")]
    Foreign,
    #[error("its format {0} comes from a newer Dropgate; upgrade this gate")]
    Newer(u8),
}

impl From<bytes::TryGetError> for KeyBatchError {
    fn from(_: bytes::TryGetError) -> Self {
        Self::Foreign
    }
}

impl KeyBatch {
    /// The partition of the keys topic to which each transaction appends its keys.
    pub const LOG_PARTITION: i32 = 0;
    /// The partition for copies of all keys, which spare a starting gate most of the log.
    pub const SNAPSHOT_PARTITION: i32 = 1;

    /// The number of keys that surely fit a value of this size.
    pub fn capacity(bytes: usize) -> usize {
        (bytes.saturating_sub(HEAD_BYTES) / (KEY_BYTES + SOURCE_BYTES)).max(1)
    }

    /// Adds a key, whose own `source` is replaced.
    #[inline]
    pub fn push(&mut self, key: StoredKey, source: KeySource) {
        // Keys come in long runs from one partition, so the search starts at the last one.
        let last = self.keys.last().map(|last| last.source as usize).filter(|last| self.sources[*last] == source);
        let index = last.or_else(|| self.sources.iter().position(|known| *known == source)).unwrap_or_else(|| {
            self.sources.push(source);
            self.sources.len() - 1
        });
        self.keys.push(StoredKey { source: index as u32, ..key });
    }

    /// Puts each agent's keys side by side, in their order.
    pub fn group_by_agent(&mut self) {
        self.keys.sort_by_key(|key| key.agent);
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let mut bytes =
            Vec::with_capacity(HEAD_BYTES + self.sources.len() * SOURCE_BYTES + self.keys.len() * KEY_BYTES);
        bytes.put_slice(MAGIC);
        bytes.put_u8(FORMAT);
        bytes.put_u64(self.label.writer);
        bytes.put_u64(self.label.number);
        bytes.put_u8(self.is_last.into());
        bytes.put_u32(self.sources.len() as u32);
        for source in &self.sources {
            bytes.put_u8(source.is_replay_topic.into());
            bytes.put_u64(source.topic_id.0);
            bytes.put_i32(source.partition);
        }
        for key in &self.keys {
            bytes.put_slice(&key.id.0);
            bytes.put_u64(key.body_digest);
            bytes.put_u32(key.source);
            bytes.put_i64(key.offset);
            bytes.put_u32(key.staged_at);
            bytes.put_u16(key.agent.0);
        }
        bytes
    }

    pub fn parse(value: &[u8]) -> Result<Self, KeyBatchError> {
        let mut rest = value.strip_prefix(MAGIC).ok_or(KeyBatchError::Foreign)?;
        let format = rest.try_get_u8()?;
        if format > FORMAT {
            return Err(KeyBatchError::Newer(format));
        }
        let label = BatchLabel { writer: rest.try_get_u64()?, number: rest.try_get_u64()? };
        let is_last = rest.try_get_u8()? != 0;
        let mut sources = Vec::new();
        for _ in 0..rest.try_get_u32()? {
            let is_replay_topic = rest.try_get_u8()? != 0;
            let topic_id = TopicId(rest.try_get_u64()?);
            sources.push(KeySource { is_replay_topic, topic_id, partition: rest.try_get_i32()? });
        }
        let (keys, []) = rest.as_chunks() else { return Err(KeyBatchError::Foreign) };
        let keys = Vec::from_iter(keys.iter().map(parse_key));
        if keys.iter().any(|key| key.source as usize >= sources.len()) {
            return Err(KeyBatchError::Foreign);
        }
        Ok(Self { label, is_last, sources, keys })
    }
}

#[inline]
fn parse_key(bytes: &[u8; KEY_BYTES]) -> StoredKey {
    let (id, mut rest) = bytes.split_first_chunk().expect("a key starts with its id");
    StoredKey {
        id: KeyId(*id),
        body_digest: rest.get_u64(),
        source: rest.get_u32(),
        offset: rest.get_i64(),
        staged_at: rest.get_u32(),
        agent: AgentId(rest.get_u16()),
    }
}

/// The JSON record that says where a finished snapshot is.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct KeySnapshot {
    pub v: u32,
    pub label: BatchLabel,
    /// The offsets of the snapshot partition among which its batches are.
    pub batches: Range<i64>,
    /// It has the keys of the log before this offset.
    pub log_offset: i64,
}

impl KeySnapshot {
    pub const FORMAT: u32 = 1;
    /// The partition of the keys topic that has these records.
    pub const PARTITION: i32 = 2;
}

#[cfg(test)]
mod tests {
    use super::*;

    const STORED: &str = "44474b0100000000000000010000000000000002010000000101000000000000000700000008474fe575a99ee71f0c4e3c01000000000000000400000000000000000000000500000006516f";

    fn batch() -> KeyBatch {
        let mut batch = KeyBatch { label: BatchLabel { writer: 1, number: 2 }, is_last: true, ..KeyBatch::default() };
        let id = KeyId::of(Some(TopicId(3)), "summary", "drop-1");
        let key = StoredKey { id, body_digest: 4, source: 9, offset: 5, staged_at: 6, agent: AgentId::of("reader") };
        batch.push(key, KeySource { is_replay_topic: true, topic_id: TopicId(7), partition: 8 });
        batch
    }

    #[test]
    fn a_stored_batch_opens_whole_and_its_hashes_stay_the_same() {
        assert_eq!(hex::encode(batch().to_bytes()), STORED);
        assert_eq!(KeyBatch::parse(&hex::decode(STORED).unwrap()), Ok(batch()));
    }

    #[test]
    fn other_bytes_are_told_from_a_newer_format() {
        let whole = batch().to_bytes();
        for length in [0, 3, 10, 30, whole.len() - 1] {
            assert_eq!(KeyBatch::parse(&whole[..length]), Err(KeyBatchError::Foreign));
        }
        assert_eq!(KeyBatch::parse(b"DGK\x02"), Err(KeyBatchError::Newer(2)));
    }

    #[test]
    fn a_full_batch_fits_even_if_each_key_has_its_own_source() {
        let mut batch = batch();
        while batch.keys.len() < KeyBatch::capacity(1000) {
            batch.push(batch.keys[0], KeySource { partition: 100 + batch.keys.len() as i32, ..batch.sources[0] });
        }
        assert!((950..=1000).contains(&batch.to_bytes().len()));
    }
}
