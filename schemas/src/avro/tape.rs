//! The tape, which is the output of the walk: one cell for each value, for the rules and the JSON writer to read.

use super::plan::{Node, NodeId, Plan};
use crate::path::{Step, pointer};

/// An index into the tape. The root is cell 0.
pub type CellId = u32;

/// One decoded value. A union has no cell of its own: `node` is the branch that was taken.
///
/// A record's fields lie side by side. Items of an array are linked by `next`, and so are the keys of a map, each
/// with its value in the following cell.
#[derive(Clone, Copy, Debug, Default)]
pub struct Cell {
    pub node: NodeId,
    pub next: CellId,
    /// A number's bits, a symbol's index, or a [`span`]: of bytes in the datum, or of a first child and a count.
    pub word: u64,
}

/// Packs a start and a length into a cell's `word`.
#[inline(always)]
pub(crate) fn span(start: usize, length: usize) -> u64 {
    (length as u64) << 32 | start as u64
}

impl Cell {
    #[inline(always)]
    pub fn start(self) -> u32 {
        self.word as u32
    }

    #[inline(always)]
    pub fn length(self) -> usize {
        (self.word >> 32) as usize
    }

    #[inline(always)]
    pub fn bytes(self, datum: &[u8]) -> &[u8] {
        &datum[self.start() as usize..][..self.length()]
    }
}

/// A cheap hash of a key to one bit of 64. Most keys differ in it, so that their bytes need not be compared.
#[inline(always)]
pub(crate) fn key_bit(key: &[u8]) -> u64 {
    let Some(first) = key.first() else { return 1 };
    let last = key.last().unwrap_or(first);
    1 << ((usize::from(*last) + 11 * usize::from(*first) + 5 * key.len()) % 64)
}

/// A value that decodes but that its logical type forbids.
pub(crate) struct InvalidValue {
    pub cell: CellId,
    pub message: String,
}

/// The walk's buffers. They are reused from record to record, so that a passing record allocates nothing.
#[derive(Default)]
pub(crate) struct Tape {
    pub cells: Vec<Cell>,
    /// The records that have rules or constraints, innermost first.
    pub records_with_rules: Vec<CellId>,
    pub invalid: Vec<InvalidValue>,
    /// The hash table that finds a repeated map key.
    pub key_table: Vec<CellId>,
    pub key_hasher: foldhash::fast::RandomState,
}

/// A decoded datum, whose values are addressed by [`CellId`].
#[derive(Clone, Copy)]
pub struct Decoded<'a> {
    pub plan: &'a Plan,
    pub(crate) cells: &'a [Cell],
    pub(crate) datum: &'a [u8],
}

impl<'a> Decoded<'a> {
    #[inline(always)]
    pub fn cell(&self, id: CellId) -> Cell {
        self.cells[id as usize]
    }

    #[inline(always)]
    pub fn node(&self, id: CellId) -> &'a Node {
        self.plan.node(self.cell(id).node)
    }

    #[inline(always)]
    pub fn bytes(&self, id: CellId) -> &'a [u8] {
        self.cell(id).bytes(self.datum)
    }

    /// A string or a map key, which the walk found to be UTF-8.
    pub fn text(&self, id: CellId) -> &'a str {
        simdutf8::basic::from_utf8(self.bytes(id)).unwrap_or_default()
    }

    #[inline(always)]
    pub fn field(&self, record: CellId, position: usize) -> CellId {
        self.cell(record).start() + position as CellId
    }

    /// The items of an array, or the keys of a map.
    #[inline(always)]
    pub fn items(&self, collection: CellId) -> impl ExactSizeIterator<Item = CellId> + use<'a> {
        linked(self.cells, self.cell(collection))
    }

    /// The JSON Pointer of `target`.
    pub fn path(&self, target: CellId) -> String {
        let mut steps = Vec::new();
        self.find(0, target, &mut steps);
        pointer(steps.into_iter().rev())
    }

    /// Whether `target` lies within `from`. If so, the steps to it are appended, innermost first.
    fn find(&self, from: CellId, target: CellId, steps: &mut Vec<Step<'a>>) -> bool {
        // All that an item holds lies between it and the next item, so only one item needs to be searched.
        let nearest_item = || self.items(from).enumerate().take_while(|(_, item)| *item <= target).last();
        if from == target {
            return true;
        }
        let step = match self.node(from) {
            Node::Record(record) => (0..record.fields.len())
                .find(|position| self.find(self.field(from, *position), target, steps))
                .map(|position| record.fields[position].step()),
            Node::Array(_) => {
                nearest_item().filter(|(_, item)| self.find(*item, target, steps)).map(|(index, _)| Step::Index(index))
            }
            Node::Map(_) => nearest_item()
                .filter(|(_, key)| self.find(key + 1, target, steps))
                .map(|(_, key)| Step::Key(self.text(key))),
            _ => None,
        };
        let Some(step) = step else { return false };
        steps.push(step);
        true
    }
}

/// The items of an array, or the keys of a map, by following their `next` links.
#[inline(always)]
pub(crate) fn linked(cells: &[Cell], collection: Cell) -> impl ExactSizeIterator<Item = CellId> + use<'_> {
    let mut next = collection.start();
    (0..collection.length()).map(move |_| {
        let item = next;
        next = cells[item as usize].next;
        item
    })
}
