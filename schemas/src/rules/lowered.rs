//! Lowered rules, which read the tape directly and allocate nothing.

use std::cmp::Ordering;

use regex::Regex;

use super::budget::BYTES_PER_STEP;
use super::subject::{Failure, Subject};
use super::value::Value;
use crate::avro::logical::CALENDAR;
use crate::avro::tape::{CellId, Decoded};

/// The number of variables that can be in scope: `this`, `stamp`, and those of nested loops.
pub(super) const SLOTS: usize = 5;
pub(super) const THIS: usize = 0;
pub(super) const STAMP: usize = 1;

/// The largest search that costs no steps, since it is as quick as any look-up.
const MAX_FREE_SEARCH: usize = 16;

#[derive(Debug)]
#[repr(u8)]
pub(super) enum Expr {
    Constant(Value<'static>),
    String(Box<[u8]>),
    Bytes(Box<[u8]>),
    StagedAt,
    Variable(usize),
    /// A field of a variable that is known to hold one type of record.
    Field {
        slot: usize,
        position: usize,
    },
    Select(Box<Select>),
    Has(Box<Select>),
    Index(Box<[Expr; 2]>),
    Size(Box<Expr>),
    Arithmetic(Arithmetic, Box<[Expr; 2]>),
    Conditional(Box<[Expr; 3]>),
    Not(Box<Expr>),
    And(Box<[Expr; 2]>),
    Or(Box<[Expr; 2]>),
    Equal(Box<[Expr; 2]>),
    /// True if the operands' order is either of these.
    Order([Ordering; 2], Box<[Expr; 2]>),
    /// `Order` for operands that are known to be ints.
    IntOrder([Ordering; 2], [IntOperand; 2]),
    In(Box<[Expr; 2]>),
    InConstants(Box<Expr>, Vec<Expr>),
    Text(fn(&str, &str) -> bool, Box<[Expr; 2]>),
    Matches(Box<Matches>),
    /// `exists`, which stops at true, or `all`, which stops at false. Its parts are the range and the predicate.
    Loop {
        stops_at: bool,
        /// True with two variables: an index or a key in `slot`, and its value in the next.
        has_key: bool,
        slot: usize,
        parts: Box<[Expr; 2]>,
    },
}

#[derive(Clone, Copy, Debug)]
pub(super) enum IntOperand {
    Constant(i64),
    Field { slot: usize, position: usize },
}

/// The selection `from.name`, of a record's field or a map's entry.
#[derive(Debug)]
pub(super) struct Select {
    pub from: Expr,
    pub name: String,
    /// The field's position in each record type that has it, by node.
    pub positions: Box<[Option<u16>]>,
}

#[derive(Debug)]
pub(super) struct Matches {
    pub text: Expr,
    pub regex: Regex,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Arithmetic {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
}

/// Why evaluation stopped early.
enum Halt {
    /// An error or a rare case, which is left to the interpreter.
    Defer,
    OutOfSteps,
}

/// The value of a variable.
#[derive(Clone, Copy, Default)]
struct Slot {
    cell: CellId,
    /// If `cell` is a key of a map, that map. [`INDEX`] if it is an index into a list. Otherwise 0.
    key_of: CellId,
}

const INDEX: CellId = CellId::MAX;

struct Evaluator<'a, 's> {
    drop: &'s Decoded<'a>,
    staged_at: i64,
    slots: [Slot; SLOTS],
    steps: u64,
    loop_depth: usize,
}

impl Expr {
    /// Whether the rule holds, or `None` if the interpreter must decide.
    #[inline]
    pub fn run(&self, subject: &Subject<'_>, steps: &mut u64) -> Option<Result<bool, Failure>> {
        let mut evaluator = Evaluator {
            drop: &subject.drop,
            staged_at: subject.staged_at,
            slots: Default::default(),
            steps: *steps,
            loop_depth: 0,
        };
        evaluator.slots[THIS].cell = subject.this;
        evaluator.slots[STAMP].cell = subject.stamp;
        let outcome = match evaluator.test(self) {
            Ok(holds) => Ok(holds),
            Err(Halt::OutOfSteps) => Err(Failure::OutOfSteps),
            Err(Halt::Defer) => return None,
        };
        *steps = evaluator.steps;
        Some(outcome)
    }
}

impl<'a> Evaluator<'a, '_> {
    /// Evaluates a condition. Only the comparison of two ints is inlined.
    #[inline(always)]
    fn test(&mut self, expr: &'a Expr) -> Result<bool, Halt> {
        let Expr::IntOrder(wanted, operands) = expr else { return self.test_other(expr) };
        let read = |operand| match operand {
            IntOperand::Constant(value) => value,
            IntOperand::Field { slot, position } => {
                self.drop.cell(self.drop.field(self.slots[slot].cell, position)).word as i64
            }
        };
        let found = read(operands[0]).cmp(&read(operands[1]));
        Ok(found == wanted[0] || found == wanted[1])
    }

    fn test_other(&mut self, expr: &'a Expr) -> Result<bool, Halt> {
        Ok(match expr {
            Expr::Not(operand) => !self.test(operand)?,
            Expr::And(operands) => self.test(&operands[0])? && self.test(&operands[1])?,
            Expr::Or(operands) => self.test(&operands[0])? || self.test(&operands[1])?,
            Expr::Equal(operands) => equal(self.value(&operands[0])?, self.value(&operands[1])?)?,
            Expr::Order(wanted, operands) => order(self.value(&operands[0])?, self.value(&operands[1])?)?
                .is_some_and(|found| found == wanted[0] || found == wanted[1]),
            Expr::Loop { stops_at, has_key, slot, parts } => self.run_loop(*stops_at, *has_key, *slot, parts)?,
            _ => match self.value(expr)? {
                Value::Bool(holds) => holds,
                _ => return Err(Halt::Defer),
            },
        })
    }

    /// Evaluates any expression. Only fields and constants are inlined.
    #[inline(always)]
    fn value(&mut self, expr: &'a Expr) -> Result<Value<'a>, Halt> {
        match expr {
            Expr::Field { slot, position } => Ok(self.read(self.drop.field(self.slots[*slot].cell, *position))),
            Expr::Constant(value) => Ok(*value),
            _ => self.compute(expr),
        }
    }

    fn compute(&mut self, expr: &'a Expr) -> Result<Value<'a>, Halt> {
        Ok(match expr {
            Expr::String(text) => Value::String(text),
            Expr::Bytes(bytes) => Value::Bytes(bytes),
            Expr::StagedAt => Value::staged_at(self.staged_at),
            Expr::Variable(slot) => match self.slots[*slot] {
                Slot { cell, key_of: 0 } => self.read(cell),
                Slot { cell, key_of: INDEX } => Value::Int(cell.into()),
                Slot { cell, .. } => Value::String(self.drop.bytes(cell)),
            },
            Expr::Select(select) => {
                let from = self.value(&select.from)?;
                let cell = self.select(from, select)?;
                self.read(cell.ok_or(Halt::Defer)?)
            }
            Expr::Has(select) => Value::Bool(match self.value(&select.from)? {
                Value::Null => false,
                from => self.select(from, select)?.is_some_and(|cell| !matches!(self.read(cell), Value::Null)),
            }),
            Expr::Index(operands) => {
                let cell = self.index(&operands[0], &operands[1])?;
                self.read(cell.ok_or(Halt::Defer)?)
            }
            Expr::Size(operand) => Value::Int(match self.value(operand)? {
                Value::String(text) => count_characters(self.scan(text)?),
                Value::Bytes(bytes) => bytes.len(),
                Value::List(cell) | Value::Map(cell) => self.drop.cell(cell).length(),
                _ => return Err(Halt::Defer),
            } as i64),
            Expr::Arithmetic(operator, operands) => {
                calculate(*operator, self.value(&operands[0])?, self.value(&operands[1])?).ok_or(Halt::Defer)?
            }
            Expr::Conditional(parts) => {
                let branch = if self.test(&parts[0])? { 1 } else { 2 };
                self.value(&parts[branch])?
            }
            Expr::In(operands) => Value::Bool(match (self.value(&operands[0])?, self.value(&operands[1])?) {
                (wanted, Value::List(list)) => {
                    self.spend(self.drop.cell(list).length())?;
                    contains(self.drop.items(list).map(|item| Ok(self.read(item))), wanted)?
                }
                (Value::String(key), Value::Map(map)) => self.look_up(map, key)?.is_some(),
                _ => return Err(Halt::Defer),
            }),
            Expr::InConstants(wanted, constants) => {
                let wanted = self.value(wanted)?;
                Value::Bool(contains(constants.iter().map(|constant| self.value(constant)), wanted)?)
            }
            Expr::Text(holds, operands) => Value::Bool(holds(self.text(&operands[0])?, self.text(&operands[1])?)),
            Expr::Matches(matches) => Value::Bool(matches.regex.is_match(self.text(&matches.text)?)),
            Expr::Field { .. } | Expr::Constant(_) => self.value(expr)?,
            Expr::Not(_)
            | Expr::And(_)
            | Expr::Or(_)
            | Expr::Equal(_)
            | Expr::Order(..)
            | Expr::IntOrder(..)
            | Expr::Loop { .. } => Value::Bool(self.test(expr)?),
        })
    }

    #[inline(always)]
    fn read(&self, cell: CellId) -> Value<'a> {
        Value::read(self.drop, cell)
    }

    fn text(&mut self, expr: &'a Expr) -> Result<&'a str, Halt> {
        match self.value(expr)? {
            Value::String(text) => simdutf8::basic::from_utf8(self.scan(text)?).map_err(|_| Halt::Defer),
            _ => Err(Halt::Defer),
        }
    }

    #[inline]
    fn spend(&mut self, steps: usize) -> Result<(), Halt> {
        self.steps = self.steps.checked_sub(steps as u64).ok_or(Halt::OutOfSteps)?;
        Ok(())
    }

    /// Charges for scanning `text`, and gives it back.
    fn scan(&mut self, text: &'a [u8]) -> Result<&'a [u8], Halt> {
        self.spend(text.len() / BYTES_PER_STEP)?;
        Ok(text)
    }

    /// Charges for a linear search. A long one inside a loop is left to the interpreter, whose collections are indexed.
    fn search(&mut self, items: usize) -> Result<(), Halt> {
        if items <= MAX_FREE_SEARCH {
            Ok(())
        } else if self.loop_depth == 0 {
            self.spend(items)
        } else {
            Err(Halt::Defer)
        }
    }

    #[inline]
    fn select(&mut self, from: Value<'a>, selector: &Select) -> Result<Option<CellId>, Halt> {
        match from {
            Value::Record(record) => {
                let position = selector.positions[self.drop.cell(record).node as usize];
                Ok(position.map(|position| self.drop.field(record, position.into())))
            }
            Value::Map(map) => self.look_up(map, selector.name.as_bytes()),
            _ => Err(Halt::Defer),
        }
    }

    fn look_up(&mut self, map: CellId, key: &[u8]) -> Result<Option<CellId>, Halt> {
        self.search(self.drop.cell(map).length())?;
        Ok(self.drop.items(map).find(|found| self.drop.bytes(*found) == key).map(|found| found + 1))
    }

    fn index(&mut self, from: &'a Expr, index: &'a Expr) -> Result<Option<CellId>, Halt> {
        match (self.value(from)?, index, self.value(index)?) {
            // A loop's key is followed by its value, so `map[key]` needs no search.
            (Value::Map(map), Expr::Variable(slot), _) if self.slots[*slot].key_of == map => {
                Ok(Some(self.slots[*slot].cell + 1))
            }
            (Value::Map(map), _, Value::String(key)) => self.look_up(map, key),
            (Value::List(list), _, Value::Int(index)) if (0..self.drop.cell(list).length() as i64).contains(&index) => {
                self.search(index as usize)?;
                Ok(self.drop.items(list).nth(index as usize))
            }
            _ => Err(Halt::Defer),
        }
    }

    fn run_loop(
        &mut self,
        stops_at: bool,
        has_key: bool,
        slot: usize,
        [range, predicate]: &'a [Expr; 2],
    ) -> Result<bool, Halt> {
        let (collection, key_of) = match self.value(range)? {
            Value::List(list) => (list, 0),
            Value::Map(map) => (map, map),
            _ => return Err(Halt::Defer),
        };
        let mut stopped = false;
        self.loop_depth += 1;
        for (index, cell) in (0..).zip(self.drop.items(collection)) {
            self.spend(1)?;
            self.slots[slot] = Slot { cell, key_of };
            if has_key && key_of == 0 {
                self.slots[slot] = Slot { cell: index, key_of: INDEX };
                self.slots[slot + 1] = Slot { cell, key_of: 0 };
            } else if has_key {
                self.slots[slot + 1] = Slot { cell: cell + 1, key_of: 0 };
            }
            stopped = self.test(predicate)? == stops_at;
            if stopped {
                break;
            }
        }
        self.loop_depth -= 1;
        Ok(stopped == stops_at)
    }
}

/// The number of characters in UTF-8, which is that of the bytes that do not continue one.
#[inline]
fn count_characters(text: &[u8]) -> usize {
    text.iter().filter(|byte| !(0x80..0xc0).contains(*byte)).count()
}

fn contains<'a>(items: impl Iterator<Item = Result<Value<'a>, Halt>>, wanted: Value<'a>) -> Result<bool, Halt> {
    for item in items {
        if equal(item?, wanted)? {
            return Ok(true);
        }
    }
    Ok(false)
}

#[inline(always)]
fn equal(left: Value<'_>, right: Value<'_>) -> Result<bool, Halt> {
    match (left, right) {
        (Value::String(left), Value::String(right)) => Ok(left == right),
        (Value::Null, other) | (other, Value::Null) => Ok(matches!(other, Value::Null)),
        _ => Ok(order(left, right)? == Some(Ordering::Equal)),
    }
}

/// The order of two values, or `None` if either is NaN.
#[inline(always)]
fn order(left: Value<'_>, right: Value<'_>) -> Result<Option<Ordering>, Halt> {
    Ok(match (left, right) {
        (Value::Int(left), Value::Int(right)) => Some(left.cmp(&right)),
        (Value::Double(left), Value::Double(right)) => left.partial_cmp(&right),
        (Value::Int(left), Value::Double(right)) => (left as f64).partial_cmp(&right),
        (Value::Double(left), Value::Int(right)) => left.partial_cmp(&(right as f64)),
        (Value::Timestamp(left), Value::Timestamp(right)) | (Value::Duration(left), Value::Duration(right)) => {
            Some(left.cmp(&right))
        }
        (Value::String(left), Value::String(right)) | (Value::Bytes(left), Value::Bytes(right)) => {
            Some(left.cmp(right))
        }
        (Value::Bool(left), Value::Bool(right)) => Some(left.cmp(&right)),
        _ => return Err(Halt::Defer),
    })
}

#[inline]
fn calculate<'a>(operator: Arithmetic, left: Value<'a>, right: Value<'a>) -> Option<Value<'a>> {
    use Arithmetic::{Add, Divide, Multiply, Remainder, Subtract};
    let timestamp = |nanos: i128| CALENDAR.contains(&nanos).then_some(Value::Timestamp(nanos));
    match (left, right) {
        (Value::Int(left), Value::Int(right)) => match operator {
            Add => left.checked_add(right),
            Subtract => left.checked_sub(right),
            Multiply => left.checked_mul(right),
            Divide => left.checked_div(right),
            Remainder => left.checked_rem(right),
        }
        .map(Value::Int),
        (Value::Double(left), Value::Double(right)) => Some(Value::Double(match operator {
            Add => left + right,
            Subtract => left - right,
            Multiply => left * right,
            Divide => left / right,
            Remainder => return None,
        })),
        (Value::Timestamp(time), Value::Duration(span)) => match operator {
            Add => timestamp(time + span),
            Subtract => timestamp(time - span),
            _ => None,
        },
        (Value::Timestamp(left), Value::Timestamp(right)) if matches!(operator, Subtract) => {
            i64::try_from(left - right).ok().map(|nanos| Value::Duration(nanos.into()))
        }
        _ => None,
    }
}
