//! Every place where a record of one schema may be unreadable as another.

use std::collections::HashSet;

use serde::Serialize;

use super::matching::{source, symbol, target};
use crate::avro::plan::{Node, NodeId, Plan, ROOT, short_name};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Direction {
    /// Readers of the newer version read the older one's records.
    Backward,
    /// Readers of the older version read the newer one's records.
    Forward,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Break {
    pub direction: Direction,
    /// A JSON Pointer, with `*` for any item or key.
    pub path: String,
    pub message: String,
    /// What to change in the newer version.
    pub fix: String,
    /// The newer version's innermost record on the path, and its field there.
    #[serde(skip)]
    pub(crate) place: (String, Option<String>),
}

pub(crate) fn breaks(older: &Plan, newer: &Plan, direction: Direction) -> Vec<Break> {
    let (written, wanted) = if direction == Direction::Backward { (older, newer) } else { (newer, older) };
    let mut search =
        Search { written, wanted, direction, open: HashSet::new(), clean: HashSet::new(), found: Vec::new() };
    search.compare(ROOT, ROOT, "", (newer.node(ROOT).branch_name(), None));
    search.found
}

/// A type that is used in many places, each in turn used in many, has more paths than anyone would read.
const MAX_BREAKS: usize = 200;

type Place<'a> = (&'a str, Option<&'a str>);

struct Search<'a> {
    written: &'a Plan,
    wanted: &'a Plan,
    direction: Direction,
    /// The pairs of types that are being compared, and those that had no break.
    open: HashSet<(NodeId, NodeId)>,
    clean: HashSet<(NodeId, NodeId)>,
    found: Vec<Break>,
}

impl<'a> Search<'a> {
    fn either<T>(&self, backward: T, forward: T) -> T {
        if self.direction == Direction::Backward { backward } else { forward }
    }

    fn report(&mut self, path: &str, (record, field): Place<'_>, message: String, fix: String) {
        let place = (record.into(), field.map(Into::into));
        self.found.push(Break { direction: self.direction, path: path.into(), message, fix, place });
    }

    fn compare(&mut self, written: NodeId, wanted: NodeId, path: &str, place: Place<'a>) {
        let pair = (written, wanted);
        if self.found.len() >= MAX_BREAKS || self.clean.contains(&pair) || !self.open.insert(pair) {
            return;
        }
        let (before, branches) = (self.found.len(), self.written.branches(&written));
        for &branch in branches {
            let node = self.written.node(branch);
            match target(node, self.wanted, wanted) {
                Ok((_, taker)) => self.look_inside(branch, taker, path, place),
                Err(message) => {
                    let fix = match (node, self.wanted.node(wanted)) {
                        _ if branches.len() > 1 => self
                            .either("keep the branch", "update every reader before a producer writes the new branch")
                            .into(),
                        (Node::Record(_), Node::Record(_)) | (Node::Enum(_), Node::Enum(_)) => {
                            let aliased = format!(
                                "keep the name, or list \"{}\" in its `aliases`",
                                short_name(node.branch_name())
                            );
                            self.either(aliased, "keep the name".into())
                        }
                        _ => "keep the type, and put the new one in a new field with a default".into(),
                    };
                    self.report(path, place, message, fix);
                }
            }
        }
        self.open.remove(&pair);
        if self.found.len() == before {
            self.clean.insert(pair);
        }
    }

    fn look_inside(&mut self, written: NodeId, wanted: NodeId, path: &str, place: Place<'a>) {
        match (self.written.node(written), self.wanted.node(wanted)) {
            (Node::Array(written), Node::Array(wanted)) | (Node::Map(written), Node::Map(wanted)) => {
                self.compare(*written, *wanted, &format!("{path}/*"), place);
            }
            (Node::Enum(written), Node::Enum(wanted)) => {
                for lost in written.symbols.iter().filter(|own| symbol(wanted, own).is_none()) {
                    let fix = self.either(
                        "keep the symbol, or give the enum a `default`",
                        "update every reader before a producer writes it",
                    );
                    self.report(
                        path,
                        place,
                        format!("the reader's {} has no symbol `{lost}`", wanted.name),
                        fix.into(),
                    );
                }
            }
            (Node::Record(written), Node::Record(wanted)) => {
                let record = self.either(&wanted.name, &written.name);
                for (position, field) in wanted.fields.iter().enumerate() {
                    let (path, from) = (format!("{path}/{}", field.name), source(written, field, position));
                    let place = (record.as_str(), Some(field.name.as_str()));
                    match from {
                        Some(from) => self.compare(written.fields[from].node, field.node, &path, place),
                        None if field.default.is_some() => {}
                        None => {
                            let fix = self.either(
                                "give the field a `default`, or list its old name in `aliases`",
                                "keep the field",
                            );
                            self.report(
                                &path,
                                place,
                                format!("the reader needs `{}`, which the record lacks", field.name),
                                fix.into(),
                            );
                        }
                    }
                }
            }
            _ => {}
        }
    }
}
