//! Constraints on a field's value, such as `maximum` or `pattern`, with JSON Schema's meanings.

mod compile;
mod keyword;

use serde_json::Value;

use self::keyword::Test;
pub(crate) use self::keyword::{KEYWORDS, UNSUPPORTED_KEYWORDS, is_keyword};
use crate::avro::plan::{Node, NodeId};
use crate::avro::tape::{CellId, Decoded};
use crate::digest::Digester;
use crate::{Code, MAX_VIOLATIONS, Violation};

/// A contract's constraints, by the record type whose fields have them.
#[derive(Debug)]
pub(crate) struct Constraints {
    /// Empty if there are no constraints.
    by_record: Vec<Vec<FieldConstraints>>,
}

#[derive(Debug)]
pub(crate) struct FieldConstraints {
    pub position: usize,
    max_depth: usize,
    pub constraints: Vec<Constraint>,
}

#[derive(Debug)]
pub(crate) struct Constraint {
    /// The type that it applies to, and the number of arrays and maps between that and the field.
    pub node: NodeId,
    pub depth: usize,
    /// The keyword and its value, as they are written.
    pub name: &'static str,
    pub stated: Value,
    /// The message for a value that breaks it.
    pub needs: String,
    test: Test,
}

impl Constraints {
    pub fn of_record(&self, record: NodeId) -> &[FieldConstraints] {
        self.by_record.get(record as usize).map_or(&[], Vec::as_slice)
    }

    pub fn is_empty(&self) -> bool {
        self.by_record.is_empty()
    }
}

/// The check of one datum.
pub(crate) struct Checker<'a> {
    pub drop: Decoded<'a>,
    pub digester: &'a Digester,
    /// Scratch space.
    pub digests: &'a mut Vec<u64>,
    pub violations: &'a mut Vec<Violation>,
}

impl Checker<'_> {
    #[inline]
    pub fn check_records(&mut self, constraints: &Constraints, records: &[CellId]) {
        for &record in records {
            for field in constraints.of_record(self.drop.cell(record).node) {
                self.check_value(field, self.drop.field(record, field.position), 0);
            }
        }
    }

    /// `depth` is 0 for the field's own value.
    pub fn check_value(&mut self, field: &FieldConstraints, cell: CellId, depth: usize) {
        let drop = self.drop;
        let node = drop.cell(cell).node;
        for constraint in field.constraints.iter().filter(|own| own.node == node && own.depth == depth) {
            if self.violations.len() < MAX_VIOLATIONS
                && !constraint.test.passes(drop, cell, self.digester, self.digests)
            {
                self.violations.push(Violation::new(Code::InvalidValue, drop.path(cell), &constraint.needs));
            }
        }
        // A map's value is in the cell after its key.
        let to_value = match drop.node(cell) {
            Node::Array(_) if depth < field.max_depth => 0,
            Node::Map(_) if depth < field.max_depth => 1,
            _ => return,
        };
        for item in drop.items(cell) {
            self.check_value(field, item + to_value, depth + 1);
        }
    }
}
