//! A set of one topic's records, in one bit for each offset.

use foldhash::HashMap;

use super::snapshot::Position;

const WORDS_PER_BLOCK: usize = 64;
const OFFSETS_PER_BLOCK: i64 = WORDS_PER_BLOCK as i64 * 64;

#[derive(Default)]
pub(crate) struct PositionSet {
    /// By the position of each block's first offset.
    blocks: HashMap<Position, Box<[u64; WORDS_PER_BLOCK]>>,
}

/// The place of one position's bit.
struct Bit {
    block: Position,
    word: usize,
    mask: u64,
}

impl Bit {
    fn of(position: Position) -> Self {
        let index = position.offset.rem_euclid(OFFSETS_PER_BLOCK);
        let block = Position { offset: position.offset - index, ..position };
        Self { block, word: index as usize / 64, mask: 1 << (index % 64) }
    }
}

impl PositionSet {
    pub fn insert(&mut self, position: Position) {
        let bit = Bit::of(position);
        self.blocks.entry(bit.block).or_insert_with(|| Box::new([0; _]))[bit.word] |= bit.mask;
    }

    pub fn contains(&self, position: Position) -> bool {
        let bit = Bit::of(position);
        self.blocks.get(&bit.block).is_some_and(|block| block[bit.word] & bit.mask != 0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_holds_exactly_what_was_inserted() {
        let offsets = [0, 63, 64, 4095, 4096, 9000];
        let mut set = PositionSet::default();
        for offset in offsets {
            set.insert(Position { partition: 1, offset });
        }
        assert_eq!(
            Vec::from_iter((0..10_000).filter(|&offset| set.contains(Position { partition: 1, offset }))),
            offsets
        );
        assert!(!set.contains(Position { partition: 0, offset: 63 }));
    }
}
