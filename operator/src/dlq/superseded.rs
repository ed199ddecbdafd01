//! Decides which letters are superseded: those whose drop has been accepted since they were staged. It does no I/O.
//!
//! A later sink record with a letter's contract and `drop_id` is the same drop if its body is equal. For a keyed letter
//! it also is if it comes from the same agent, which has mended the drop and sent it again. Any other shared `drop_id`
//! is a clash between two drops, and must not hide either.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{BuildHasher, RandomState};
use std::ops::Range;

use dropgate_bus::Extent;
use dropgate_records::{Origin, RecordView};
use dropgate_schemas::Code;
use uuid::{Uuid, Version};

use super::letter::Letter;
use crate::decoder::Fingerprint;

/// A letter's position in the dead-letter topic.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Place {
    partition: i32,
    offset: i64,
}

impl Place {
    const FIRST: Self = Self { partition: i32::MIN, offset: i64::MIN };

    fn is_in(self, stored: &Extent) -> bool {
        stored.get(&self.partition).is_some_and(|offsets| offsets.start <= self.offset)
    }
}

/// The letters that are known to be superseded, each with the origin of the accepted drop.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct Superseded {
    by_place: BTreeMap<Place, Origin>,
}

impl Superseded {
    pub fn by(&self, partition: i32, offset: i64) -> Option<&Origin> {
        self.by_place.get(&Place { partition, offset })
    }

    pub fn is_empty(&self) -> bool {
        self.by_place.is_empty()
    }

    pub fn count_within(&self, partition: i32, offsets: &Range<i64>) -> usize {
        self.by_place
            .range(Place { partition, offset: offsets.start }..Place { partition, offset: offsets.end })
            .count()
    }
}

/// One way in which a letter can be superseded. The order of the fields puts a sink record's matches side by side.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Awaited {
    /// A hash of what the sink record must share with the letter.
    hash: u64,
    staged_at: i64,
    /// The offset in staging orders the records of one millisecond.
    staged_offset: i64,
    place: Place,
}

#[derive(Default)]
pub(crate) struct Matcher {
    awaited: BTreeSet<Awaited>,
    /// These join `awaited` all at once, which is several times faster than one by one.
    added: Vec<Awaited>,
    hasher: RandomState,
    pub superseded: Superseded,
}

impl Matcher {
    /// The number of matches that are still looked for.
    pub fn awaited(&self) -> usize {
        self.awaited.len() + self.added.len()
    }

    pub fn add_letter(&mut self, letter: &Letter<impl RecordView>, drop: &Fingerprint) {
        let awaited = Awaited {
            hash: self.same_body(drop),
            staged_at: letter.staged_at().timestamp_millis(),
            staged_offset: letter.id.offset,
            place: Place { partition: letter.record.partition(), offset: letter.record.offset() },
        };
        self.added.push(awaited);
        // A letter that was refused for its key is known to be another drop than the one that holds the key.
        let is_keyed = letter.fullest_record().is_idempotent() || is_made_from_a_key(&drop.drop_id);
        if is_keyed && !letter.was_refused_as(Code::KeyReused) {
            self.added.push(Awaited { hash: self.same_agent(drop), ..awaited });
        }
    }

    /// Takes a sink record that was staged at `origin`.
    pub fn add_accepted(&mut self, drop: &Fingerprint, origin: &Origin, staged_at: i64) {
        self.index_added();
        for hash in [self.same_body(drop), self.same_agent(drop)] {
            let first = Awaited { hash, staged_at: i64::MIN, staged_offset: i64::MIN, place: Place::FIRST };
            let own = Awaited { staged_at, staged_offset: origin.offset, ..first };
            for earlier in self.awaited.extract_if(first..own, |_| true) {
                self.superseded.by_place.entry(earlier.place).or_insert_with(|| origin.clone());
            }
        }
    }

    /// Forgets the letters that the dead-letter topic has deleted.
    pub fn retain(&mut self, stored: &Extent) {
        self.added.retain(|awaited| awaited.place.is_in(stored));
        self.awaited.retain(|awaited| awaited.place.is_in(stored));
        self.superseded.by_place.retain(|place, _| place.is_in(stored));
    }

    fn index_added(&mut self) {
        if !self.added.is_empty() {
            self.awaited.append(&mut BTreeSet::from_iter(std::mem::take(&mut self.added)));
        }
    }

    fn same_body(&self, drop: &Fingerprint) -> u64 {
        self.hasher.hash_one(("body", &drop.contract, &drop.drop_id, drop.body_digest))
    }

    fn same_agent(&self, drop: &Fingerprint) -> u64 {
        self.hasher.hash_one(("agent", &drop.contract, &drop.drop_id, &drop.agent))
    }
}

/// Whether a `drop_id` is a name-based UUID, as a door makes of an idempotency key. Stored letters may lack the header.
fn is_made_from_a_key(drop_id: &str) -> bool {
    Uuid::try_parse(drop_id).is_ok_and(|id| id.get_version() == Some(Version::Sha1))
}

#[cfg(test)]
mod tests {
    use dropgate_records::OwnedRecord;

    use super::*;
    use crate::testing::{fingerprint, keyed_letter, letter, origin};

    /// Whether a sink record that is staged at this offset and time supersedes a letter of the agent `a` with the body 1.
    fn supersedes(letter: &Letter<OwnedRecord>, accepted: &Fingerprint, offset: i64, staged_at: i64) -> bool {
        let mut matcher = Matcher::default();
        matcher.add_letter(letter, &fingerprint("id", "a", 1));
        matcher.add_accepted(accepted, &origin(offset), staged_at);
        matcher.superseded.by(0, letter.record.offset) == Some(&origin(offset))
    }

    #[test]
    fn an_equal_body_supersedes_any_letter_and_a_mended_one_only_a_keyed_letter_of_its_agent() {
        let letters = [letter(5), keyed_letter(5, Code::RuleFailed), keyed_letter(5, Code::KeyReused)];
        for (accepted, expected) in [
            (fingerprint("id", "b", 1), [true, true, true]),
            (fingerprint("id", "a", 2), [false, true, false]),
            (fingerprint("id", "b", 2), [false; 3]),
            (fingerprint("other", "a", 1), [false; 3]),
            (Fingerprint { contract: "other".into(), ..fingerprint("id", "a", 1) }, [false; 3]),
        ] {
            assert_eq!(letters.each_ref().map(|letter| supersedes(letter, &accepted, 9, 9)), expected);
        }
    }

    #[test]
    fn only_a_drop_that_was_staged_later_supersedes() {
        let letter = keyed_letter(5, Code::RuleFailed);
        let mended = fingerprint("id", "a", 2);
        for (offset, staged_at, expected) in [(9, 4, false), (4, 5, false), (6, 5, true), (0, 6, true)] {
            assert_eq!(supersedes(&letter, &mended, offset, staged_at), expected, "{offset} at {staged_at}");
        }
    }

    #[test]
    fn a_letter_without_the_header_is_keyed_if_its_id_was_made_from_a_key() {
        let id = "e58fe146-2484-556b-b310-ef54b6a952bf";
        let mut matcher = Matcher::default();
        matcher.add_letter(&letter(5), &fingerprint(id, "a", 1));
        matcher.add_accepted(&fingerprint(id, "a", 2), &origin(9), 9);
        assert_eq!(matcher.superseded.count_within(0, &(5..6)), 1);

        matcher.retain(&[(0, 6..9)].into());
        assert_eq!(matcher.superseded.by(0, 5), None);
        assert_eq!(matcher.awaited(), 0);
    }
}
