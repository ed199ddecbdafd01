//! The walk: a strict decoding pass over a datum.
//!
//! Every byte is accounted for. Lengths and counts in the datum are untrusted, so no allocation is sized by them.

use std::hash::BuildHasher;

use super::logical::{LogicalChecks, LogicalFault, is_big_decimal, parse_uuid, shortest};
use super::plan::{Binary, Meaning, Node, NodeId, Plan, ROOT, Record};
use super::tape::{Cell, CellId, Decoded, InvalidValue, Tape, key_bit, linked, span};
use super::utf8::starts_with_utf8;
use super::wire::{Cursor, Malformed, TRUNCATED};
use crate::json::value::is_json_value;
use crate::path::{Step, pointer};
use crate::{Code, Limits, MAX_VIOLATIONS, Violation};

/// The largest tape that is kept for reuse, so that one huge record does not hold on to its memory.
const MAX_KEPT_CELLS: usize = 1 << 20;

const NOT_UTF8: Malformed = "needs a string in valid UTF-8";

impl Plan {
    /// Decodes all of `datum` onto `tape`.
    #[inline]
    pub(crate) fn decode(
        &self,
        datum: &[u8],
        limits: &Limits,
        checks: LogicalChecks,
        tape: &mut Tape,
    ) -> Result<(), Vec<Violation>> {
        if datum.len() > limits.max_bytes {
            let message = format!("needs to be at most {} bytes (limits.max_bytes)", limits.max_bytes);
            return Err(vec![Violation::new(Code::LimitExceeded, "", message)]);
        }
        let length = self.walk(ROOT, datum, limits, checks, tape).map_err(|violation| vec![violation])?;
        if length < datum.len() {
            let message = "needs to end with its last field, but bytes follow";
            return Err(vec![Violation::new(Code::Malformed, "", message)]);
        }
        if tape.invalid.is_empty() {
            return Ok(());
        }
        let decoded = Decoded { plan: self, cells: &tape.cells, datum };
        let violation =
            |value: InvalidValue| Violation::new(Code::InvalidValue, decoded.path(value.cell), value.message);
        Err(tape.invalid.drain(..).map(violation).collect())
    }

    /// Walks the value of `node` at the start of `bytes`, and gives its length.
    #[inline]
    pub(crate) fn walk(
        &self,
        node: NodeId,
        bytes: &[u8],
        limits: &Limits,
        checks: LogicalChecks,
        tape: &mut Tape,
    ) -> Result<usize, Violation> {
        if tape.cells.capacity() > MAX_KEPT_CELLS {
            *tape = Tape::default();
        }
        tape.cells.clear();
        tape.records_with_rules.clear();
        tape.invalid.clear();
        tape.cells.push(Cell::default());
        let input = Cursor { bytes, at: 0 };
        let mut walk = Walk { plan: self, input, tape, limits, checks, items_left: limits.max_items, depth: 0 };
        match walk.value(node, 0) {
            Ok(()) => Ok(walk.input.at),
            Err(error) => Err(Violation::new(error.code, pointer(error.steps.into_iter().rev()), error.message)),
        }
    }

    /// Whether every value of this type takes at least one byte. A record nested deeper than `depth` is assumed to.
    fn takes_bytes(&self, node: NodeId, depth: usize) -> bool {
        match self.node(node) {
            Node::Null => false,
            Node::Binary(binary) => binary.fixed.as_ref().is_none_or(|fixed| fixed.size > 0),
            Node::Record(record) => {
                depth == 0 || record.fields.iter().any(|field| self.takes_bytes(field.node, depth - 1))
            }
            _ => true,
        }
    }
}

/// Why the walk stopped. The path is gathered while the walk unwinds, so a passing record pays nothing for it.
struct WalkError<'a> {
    code: Code,
    message: String,
    steps: Vec<Step<'a>>,
}

type WalkResult<'a, T = ()> = Result<T, Box<WalkError<'a>>>;

impl From<Malformed> for Box<WalkError<'_>> {
    #[cold]
    fn from(message: Malformed) -> Self {
        Box::new(WalkError { code: Code::Malformed, message: message.into(), steps: Vec::new() })
    }
}

#[cold]
fn limit_exceeded<'a>(limit: usize, what: &str) -> Box<WalkError<'a>> {
    Box::new(WalkError {
        code: Code::LimitExceeded,
        message: format!("needs to have at most {limit} {what}"),
        steps: Vec::new(),
    })
}

#[cold]
fn add_step<'a>(mut error: Box<WalkError<'a>>, step: Step<'a>) -> Box<WalkError<'a>> {
    error.steps.push(step);
    error
}

struct Walk<'a, 't> {
    plan: &'a Plan,
    input: Cursor<'a>,
    tape: &'t mut Tape,
    limits: &'t Limits,
    checks: LogicalChecks,
    items_left: usize,
    depth: usize,
}

impl<'a> Walk<'a, '_> {
    #[inline(always)]
    fn value(&mut self, mut node: NodeId, cell: usize) -> WalkResult<'a> {
        let word = loop {
            break match self.plan.node(node) {
                Node::Null => 0,
                Node::Boolean => match self.input.array()? {
                    [byte @ (0 | 1)] => u64::from(byte),
                    _ => return Err("needs a boolean: the byte 0 or 1".into()),
                },
                Node::Int => self.input.int()? as u64,
                Node::Long => self.input.long()? as u64,
                Node::Float => f64::from(f32::from_le_bytes(self.input.array()?)).to_bits(),
                Node::Double => u64::from_le_bytes(self.input.array()?),
                Node::String => {
                    let text = self.string()?;
                    self.just_read(text)
                }
                Node::Uuid => self.uuid(cell)?,
                Node::Json => self.json(cell)?,
                Node::Temporal(temporal) => {
                    let value = if temporal.is_int() { self.input.int()? } else { self.input.long()? };
                    if !temporal.allows(value) {
                        self.invalid(cell, LogicalFault::Temporal(*temporal));
                    }
                    value as u64
                }
                Node::Binary(binary) => self.binary(binary, cell)?,
                Node::Enum(symbols) => match self.input.int()? as u64 {
                    index if index < symbols.symbols.len() as u64 => index,
                    _ => return Err("needs the index of one of the enum's symbols".into()),
                },
                Node::Union(branches) => {
                    let index = usize::try_from(self.input.int()?).ok();
                    node = *index
                        .and_then(|at| branches.get(at))
                        .ok_or("needs the index of one of the union's branches")?;
                    continue;
                }
                Node::Array(item) => self.array(*item)?,
                Node::Map(value) => self.map(*value)?,
                Node::Record(record) => self.record(record, cell)?,
            };
        };
        // By now the tape ends with all that this value holds, which is where a following item will start.
        self.tape.cells[cell] = Cell { node, next: self.tape.cells.len() as CellId, word };
        Ok(())
    }

    /// The span of `bytes`, which end at the cursor.
    #[inline(always)]
    fn just_read(&self, bytes: &[u8]) -> u64 {
        span(self.input.at - bytes.len(), bytes.len())
    }

    #[inline(always)]
    fn just_read_utf8(&self, bytes: &[u8]) -> bool {
        starts_with_utf8(&self.input.bytes[self.input.at - bytes.len()..], bytes.len())
    }

    #[inline(always)]
    fn string(&mut self) -> WalkResult<'a, &'a [u8]> {
        let bytes = self.input.sized()?;
        if self.just_read_utf8(bytes) { Ok(bytes) } else { Err(NOT_UTF8.into()) }
    }

    fn uuid(&mut self, cell: usize) -> WalkResult<'a, u64> {
        let bytes = self.input.sized()?;
        if parse_uuid(bytes).is_none() {
            if !self.just_read_utf8(bytes) {
                return Err(NOT_UTF8.into());
            }
            self.invalid(cell, LogicalFault::Uuid);
        }
        Ok(self.just_read(bytes))
    }

    #[inline(never)]
    fn json(&mut self, cell: usize) -> WalkResult<'a, u64> {
        let text = self.string()?;
        if self.checks != LogicalChecks::None && !is_json_value(text) {
            self.invalid(cell, LogicalFault::Json);
        }
        Ok(self.just_read(text))
    }

    fn binary(&mut self, binary: &Binary, cell: usize) -> WalkResult<'a, u64> {
        let bytes = match &binary.fixed {
            Some(fixed) => self.input.take(fixed.size)?,
            None => self.input.sized()?,
        };
        if matches!(binary.meaning, Meaning::BigDecimal) && !is_big_decimal(bytes) {
            self.invalid(cell, LogicalFault::BigDecimal);
        }
        let Meaning::Decimal(decimal) = &binary.meaning else { return Ok(self.just_read(bytes)) };
        if !decimal.allows(bytes) {
            self.invalid(cell, LogicalFault::Decimal(decimal));
        }
        // Any amount of sign padding is valid. It is stripped here, so that a rule does not scan it at each read.
        Ok(self.just_read(if binary.fixed.is_none() { shortest(bytes) } else { bytes }))
    }

    #[cold]
    fn invalid(&mut self, cell: usize, fault: LogicalFault<'_>) {
        if fault.is_violation(self.checks) && self.tape.invalid.len() < MAX_VIOLATIONS {
            self.tape.invalid.push(InvalidValue { cell: cell as CellId, message: fault.message() });
        }
    }

    #[inline(always)]
    fn descend(&mut self) -> WalkResult<'a> {
        self.depth += 1;
        if self.depth > self.limits.max_depth {
            return Err(limit_exceeded(self.limits.max_depth, "nested records, arrays or maps (limits.max_depth)"));
        }
        Ok(())
    }

    fn record(&mut self, record: &'a Record, cell: usize) -> WalkResult<'a, u64> {
        self.descend()?;
        let first = self.tape.cells.len();
        // A field may take no bytes and does not count as an item, so neither limit alone would bound the tape.
        let max_values = self.limits.max_bytes + 2 * self.limits.max_items;
        if first > max_values {
            return Err(limit_exceeded(max_values, "values"));
        }
        self.tape.cells.resize(first + record.fields.len(), Cell::default());
        for (position, field) in record.fields.iter().enumerate() {
            self.value(field.node, first + position).map_err(|error| add_step(error, field.step()))?;
        }
        if record.ruled {
            self.tape.records_with_rules.push(cell as CellId);
        }
        self.depth -= 1;
        Ok(span(first, record.fields.len()))
    }

    fn array(&mut self, item: NodeId) -> WalkResult<'a, u64> {
        let mut blocks = self.start_collection()?;
        while self.next_item(&mut blocks, Some(item))? {
            let cell = self.tape.cells.len();
            self.tape.cells.push(Cell::default());
            self.value(item, cell).map_err(|error| add_step(error, Step::Index(blocks.count - 1)))?;
        }
        Ok(span(blocks.first, blocks.count))
    }

    fn map(&mut self, value: NodeId) -> WalkResult<'a, u64> {
        let mut blocks = self.start_collection()?;
        let mut key_bits = 0;
        let mut repeated_bits = 0;
        while self.next_item(&mut blocks, None)? {
            let key = self.string()?;
            repeated_bits |= key_bits & key_bit(key);
            key_bits |= key_bit(key);
            let cell = self.tape.cells.len();
            self.tape.cells.extend([Cell { word: self.just_read(key), ..Cell::default() }, Cell::default()]);
            self.value(value, cell + 1)
                .map_err(|error| add_step(error, Step::Key(str::from_utf8(key).unwrap_or_default())))?;
            self.tape.cells[cell].next = self.tape.cells.len() as CellId;
        }
        let word = span(blocks.first, blocks.count);
        if repeated_bits != 0 && self.repeats_a_key(Cell { word, ..Cell::default() }) {
            return Err("needs each map key to appear once".into());
        }
        Ok(word)
    }

    fn repeats_a_key(&mut self, map: Cell) -> bool {
        let Tape { cells, key_table: table, key_hasher, .. } = &mut *self.tape;
        let text = |key: CellId| cells[key as usize].bytes(self.input.bytes);
        let mask = (map.length() * 4).next_power_of_two() - 1;
        table.clear();
        // Cell 0 is the root and never a key, so 0 marks a free slot.
        table.resize(mask + 1, 0);
        linked(cells, map).any(|key| {
            let mut slot = key_hasher.hash_one(text(key)) as usize & mask;
            while table[slot] != 0 {
                if text(table[slot]) == text(key) {
                    return true;
                }
                slot = (slot + 1) & mask;
            }
            table[slot] = key;
            false
        })
    }

    #[inline(always)]
    fn start_collection(&mut self) -> WalkResult<'a, Blocks> {
        self.descend()?;
        Ok(Blocks { first: self.tape.cells.len(), count: 0, left: 0, end: None })
    }

    /// Moves to the next item of an array of `item`s, or of a map. After the last, it leaves the collection and gives false.
    #[inline(always)]
    fn next_item(&mut self, blocks: &mut Blocks, item: Option<NodeId>) -> WalkResult<'a, bool> {
        if blocks.left == 0 {
            if blocks.end.is_some_and(|end| end != self.input.at as i128) {
                return Err("needs a block size that matches the block".into());
            }
            let count = self.input.long()?;
            if count == 0 {
                self.depth -= 1;
                return Ok(false);
            }
            blocks.end = if count < 0 { Some(i128::from(self.input.long()?) + self.input.at as i128) } else { None };
            blocks.left = usize::try_from(count.unsigned_abs()).unwrap_or(usize::MAX);
            let bytes_left = self.input.bytes.len() - self.input.at;
            if blocks.left > bytes_left && item.is_none_or(|item| self.plan.takes_bytes(item, self.limits.max_depth)) {
                return Err(TRUNCATED.into());
            }
            if blocks.left > self.items_left {
                return Err(limit_exceeded(self.limits.max_items, "items in its arrays and maps (limits.max_items)"));
            }
            self.items_left -= blocks.left;
        }
        blocks.left -= 1;
        blocks.count += 1;
        Ok(true)
    }
}

/// Progress through the blocks of one array or map.
struct Blocks {
    /// The cell of the first item.
    first: usize,
    /// The number of items so far, over all blocks.
    count: usize,
    /// The number of items left in the current block.
    left: usize,
    /// The offset at which the current block ends, if it declares its size.
    end: Option<i128>,
}
