//! The search for every place where a record of one schema may be unreadable as another.

use std::collections::HashSet;

use jsonptr::Pointer;
use serde::Serialize;

use super::matching::{source_field, target_branch, target_symbol};
use crate::avro::plan::{Enum, Node, NodeId, Plan, ROOT, Record, short_name};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Direction {
    /// Readers of the newer version read the older one's records.
    Backward,
    /// Readers of the older version read the newer one's records.
    Forward,
}

/// A place where readers of one version cannot read the records of another.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Break {
    pub direction: Direction,
    /// A JSON Pointer, with `*` for any item or key.
    pub path: String,
    pub message: String,
    /// What to change in the newer version.
    pub fix: String,
    /// The newer version's innermost record on the path.
    #[serde(skip)]
    pub(crate) record: String,
    /// The field of that record on the path.
    #[serde(skip)]
    pub(crate) field: Option<String>,
}

pub(crate) fn breaks(older: &Plan, newer: &Plan, direction: Direction) -> Vec<Break> {
    let mut search = Search {
        written: direction.pick(older, newer),
        wanted: direction.pick(newer, older),
        direction,
        in_progress: HashSet::new(),
        compatible: HashSet::new(),
        found: Vec::new(),
    };
    search.compare(ROOT, ROOT, Place { path: Pointer::root(), record: newer.node(ROOT).branch_name(), field: None });
    search.found
}

impl Direction {
    fn pick<T>(self, backward: T, forward: T) -> T {
        match self {
            Self::Backward => backward,
            Self::Forward => forward,
        }
    }
}

/// The limit on reported breaks. Types that are reused inside reused types have more paths than anyone would read.
const MAX_BREAKS: usize = 200;

/// The position of the search, as a [`Break`] reports it.
#[derive(Clone, Copy)]
struct Place<'a> {
    path: &'a Pointer,
    record: &'a str,
    field: Option<&'a str>,
}

struct Search<'a> {
    written: &'a Plan,
    wanted: &'a Plan,
    direction: Direction,
    /// The pairs of a written and a wanted type that are being compared, so that recursive types end.
    in_progress: HashSet<(NodeId, NodeId)>,
    /// The pairs that had no break.
    compatible: HashSet<(NodeId, NodeId)>,
    found: Vec<Break>,
}

impl Search<'_> {
    fn report(&mut self, place: Place<'_>, message: String, fix: impl Into<String>) {
        self.found.push(Break {
            direction: self.direction,
            path: place.path.to_string(),
            message,
            fix: fix.into(),
            record: place.record.into(),
            field: place.field.map(Into::into),
        });
    }

    fn compare(&mut self, written: NodeId, wanted: NodeId, place: Place<'_>) {
        let pair = (written, wanted);
        if self.found.len() >= MAX_BREAKS || self.compatible.contains(&pair) || !self.in_progress.insert(pair) {
            return;
        }
        let found_before = self.found.len();
        for &branch in self.written.branches(&written) {
            match target_branch(self.written.node(branch), self.wanted, wanted) {
                Ok(target) => self.compare_contents(branch, target.node, place),
                Err(message) => self.report(place, message, self.fix_for_type(written, branch, wanted)),
            }
        }
        self.in_progress.remove(&pair);
        if self.found.len() == found_before {
            self.compatible.insert(pair);
        }
    }

    /// The advice for when `branch` of `written` cannot be read as `wanted`.
    fn fix_for_type(&self, written: NodeId, branch: NodeId, wanted: NodeId) -> String {
        if self.written.branches(&written).len() > 1 {
            return self
                .direction
                .pick("keep the branch", "update every reader before a producer writes the new branch")
                .into();
        }
        match (self.written.node(branch), self.wanted.node(wanted)) {
            (node @ Node::Record(_), Node::Record(_)) | (node @ Node::Enum(_), Node::Enum(_)) => {
                let backward =
                    format!("keep the name, or list \"{}\" in its `aliases`", short_name(node.branch_name()));
                self.direction.pick(backward, "keep the name".into())
            }
            _ => "keep the type, and put the new one in a new field with a default".into(),
        }
    }

    fn compare_contents(&mut self, written: NodeId, wanted: NodeId, place: Place<'_>) {
        match (self.written.node(written), self.wanted.node(wanted)) {
            (Node::Array(written), Node::Array(wanted)) | (Node::Map(written), Node::Map(wanted)) => {
                self.compare(*written, *wanted, Place { path: &place.path.with_trailing_token("*"), ..place });
            }
            (Node::Enum(written), Node::Enum(wanted)) => self.compare_symbols(written, wanted, place),
            (Node::Record(written), Node::Record(wanted)) => self.compare_fields(written, wanted, place.path),
            _ => {}
        }
    }

    fn compare_symbols(&mut self, written: &Enum, wanted: &Enum, place: Place<'_>) {
        let fix = self
            .direction
            .pick("keep the symbol, or give the enum a `default`", "update every reader before a producer writes it");
        for lost in written.symbols.iter().filter(|symbol| target_symbol(wanted, symbol).is_none()) {
            self.report(place, format!("the reader's {} has no symbol `{lost}`", wanted.name), fix);
        }
    }

    fn compare_fields(&mut self, written: &Record, wanted: &Record, path: &Pointer) {
        let newer_record = self.direction.pick(&wanted.name, &written.name);
        let fix =
            self.direction.pick("give the field a `default`, or list its old name in `aliases`", "keep the field");
        for (position, field) in wanted.fields.iter().enumerate() {
            let path = path.with_trailing_token(&field.name);
            let place = Place { path: &path, record: newer_record, field: Some(&field.name) };
            if let Some(source) = source_field(written, field, position) {
                self.compare(written.fields[source].node, field.node, place);
            } else if field.default.is_none() {
                self.report(place, format!("the reader needs `{}`, which the record lacks", field.name), fix);
            }
        }
    }
}
