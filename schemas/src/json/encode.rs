//! Encoding the JSON form as Avro.

use std::borrow::Cow;
use std::collections::HashMap;

use super::avro_json::{TWO_MEANINGS, has_two_meanings, hints_at_avro_json};
use super::scalar::{self, Dialect};
use super::tree::{Json, first_repeated_key};
use super::union::{Branch, Choice, UnionValue};
use crate::avro::logical::LogicalChecks;
use crate::avro::placeholder::placeholder;
use crate::avro::plan::{Field, Node, NodeId, Plan, ROOT, Record, STAMP};
use crate::avro::tape::{Decoded, Tape};
use crate::avro::wire::{put_long, put_sized};
use crate::path::{Step, pointer};
use crate::{Code, Limits, MAX_VIOLATIONS, Violation, did_you_mean};

pub(crate) fn encode(
    plan: &Plan,
    is_stamped: bool,
    record: &Json<'_>,
    dialect: Dialect,
    limits: &Limits,
) -> Result<Vec<u8>, Vec<Violation>> {
    let mut encoder = Encoder::new(plan, dialect, limits.max_depth);
    encoder.root(record);
    if is_stamped && matches!(record.get(STAMP), None | Some(Json::Null)) && matches!(record, Json::Object(_)) {
        // This applies even if the field has a default, since a default stamp would not describe this drop.
        let path = format!("/{STAMP}");
        encoder.violations.retain(|violation| violation.path != path);
        encoder.violations.insert(0, Violation::new(Code::StampMissing, path, "needs its stamp, beside the body"));
        encoder.violations.truncate(MAX_VIOLATIONS);
    }
    encoder.finish()
}

/// The datum for a body alone, with a placeholder for the stamp.
pub(crate) fn encode_body(
    plan: &Plan,
    is_stamped: bool,
    body: &Json<'_>,
    dialect: Dialect,
    limits: &Limits,
) -> Result<Vec<u8>, Vec<Violation>> {
    let mut encoder = Encoder::new(plan, dialect, limits.max_depth);
    encoder.fills_stamp = is_stamped;
    encoder.root(body);
    encoder.finish()
}

/// The datum for a value of any of the plan's types.
pub(crate) fn encode_value(
    plan: &Plan,
    node: NodeId,
    value: &Json<'_>,
    dialect: Dialect,
) -> Result<Vec<u8>, Vec<Violation>> {
    let mut encoder = Encoder::new(plan, dialect, Limits::CEILING.max_depth);
    encoder.value(node, value);
    encoder.finish()
}

/// A field's default in Avro, if it has one. An invalid default fails with the violation's message.
pub(crate) fn default_of(plan: &Plan, field: &Field) -> Option<Result<Vec<u8>, String>> {
    Some(encode_default(plan, field.node, field.default.as_ref()?, DEFAULT_DEPTH))
}

/// What `inspect` makes of a field's default, which is its cell 0. `None` without a valid default.
pub(crate) fn with_decoded_default<T>(plan: &Plan, field: &Field, inspect: impl FnOnce(Decoded<'_>) -> T) -> Option<T> {
    with_decoded(plan, field.node, &default_of(plan, field)?.ok()?, inspect)
}

/// What `inspect` makes of a value in the JSON form, which is its cell 0. `None` unless it is a value of `node`.
pub(crate) fn with_decoded_value<T>(
    plan: &Plan,
    node: NodeId,
    value: &Json<'_>,
    inspect: impl FnOnce(Decoded<'_>) -> T,
) -> Option<T> {
    let mut encoder = Encoder::new(plan, Dialect::Form, DEFAULT_DEPTH);
    encoder.value(node, value);
    with_decoded(plan, node, &encoder.finish().ok()?, inspect)
}

fn with_decoded<T>(plan: &Plan, node: NodeId, datum: &[u8], inspect: impl FnOnce(Decoded<'_>) -> T) -> Option<T> {
    let mut tape = Tape::default();
    plan.walk(node, datum, &Limits::default(), LogicalChecks::None, &mut tape).ok()?;
    Some(inspect(Decoded { plan, cells: &tape.cells, datum }))
}

/// The room that a datum starts with, so that a small one never has to grow.
const FIRST_CAPACITY: usize = 256;

/// The limit on nesting in a default, which may use other defaults, or even itself.
const DEFAULT_DEPTH: usize = 32;

fn encode_default(plan: &Plan, node: NodeId, default: &serde_json::Value, depth: usize) -> Result<Vec<u8>, String> {
    let json = Json::from(default);
    let mut encoder = Encoder::new(plan, Dialect::Default, depth);
    encoder.value(node, &json);
    encoder.finish().map_err(|mut violations| violations.swap_remove(0).message)
}

type Entries<'j> = [(Cow<'j, str>, Json<'j>)];

/// The state of a trial: an encoding whose output is discarded, to find out whether a value fits a union's branch.
#[derive(Clone, Copy, PartialEq)]
enum Trial {
    NotRunning,
    Passing,
    Failed,
}

#[derive(PartialEq, Eq, Hash)]
struct ChoiceKey {
    value_address: usize,
    union: NodeId,
}

pub(super) struct Encoder<'a> {
    plan: &'a Plan,
    dialect: Dialect,
    out: Vec<u8>,
    violations: Vec<Violation>,
    path: Vec<Step<'a>>,
    max_depth: usize,
    /// True if the input is a body alone, so that the stamp is filled with a placeholder.
    fills_stamp: bool,
    /// True once the record has shown that it may be Avro's own JSON.
    may_be_avro_json: bool,
    trial: Trial,
    /// The choices that trials have made. Without this cache, nested trials would take exponential time.
    choices: HashMap<ChoiceKey, Choice<'a>>,
}

impl<'a> Encoder<'a> {
    pub fn new(plan: &'a Plan, dialect: Dialect, max_depth: usize) -> Self {
        Self {
            plan,
            dialect,
            out: Vec::new(),
            violations: Vec::new(),
            path: Vec::new(),
            max_depth,
            fills_stamp: false,
            may_be_avro_json: false,
            trial: Trial::NotRunning,
            choices: HashMap::new(),
        }
    }

    fn root(&mut self, json: &'a Json<'a>) {
        self.out.reserve(FIRST_CAPACITY);
        self.value(ROOT, json);
        // The values before the first hint were not checked for a second meaning, so encode again.
        if self.may_be_avro_json && self.plan.nodes.iter().any(|node| matches!(node, Node::Binary(_))) {
            self.out.clear();
            self.violations.clear();
            self.value(ROOT, json);
        }
    }

    fn finish(self) -> Result<Vec<u8>, Vec<Violation>> {
        if self.violations.is_empty() { Ok(self.out) } else { Err(self.violations) }
    }

    /// The branch of `union` that `json` stands for.
    pub fn choose(&mut self, union: NodeId, branches: &[NodeId], json: &'a Json<'a>) -> Choice<'a> {
        let value = UnionValue::new(self.plan, self.dialect, branches, json);
        if let Some(choice) = value.obvious_choice() {
            return choice;
        }
        let key = ChoiceKey { value_address: std::ptr::from_ref(json).addr(), union };
        if let Some(choice) = self.choices.get(&key) {
            return *choice;
        }
        let choice = value.choose_by_trial(|branch, json| self.fits(branch, json));
        self.choices.insert(key, choice);
        choice
    }

    /// Whether `json` is a value of `node`.
    fn fits(&mut self, node: NodeId, json: &'a Json<'a>) -> bool {
        let length = self.out.len();
        let outer_trial = self.trial;
        self.trial = Trial::Passing;
        self.value(node, json);
        let fits = self.trial == Trial::Passing;
        self.trial = outer_trial;
        self.out.truncate(length);
        fits
    }

    fn report(&mut self, code: Code, step: Option<Step<'_>>, message: impl FnOnce() -> String) {
        if self.trial != Trial::NotRunning {
            self.trial = Trial::Failed;
        } else if self.violations.len() < MAX_VIOLATIONS {
            self.violations.push(Violation::new(code, pointer(self.path.iter().copied().chain(step)), message()));
        }
    }

    fn value(&mut self, id: NodeId, json: &'a Json<'a>) {
        if self.trial == Trial::Failed || self.violations.len() == MAX_VIOLATIONS {
            return;
        }
        match (self.plan.node(id), json) {
            (Node::Union(branches), _) => self.union(id, branches, json),
            (Node::Record(_) | Node::Array(_) | Node::Map(_), _) if self.path.len() >= self.max_depth => {
                let max_depth = self.max_depth;
                self.report(Code::LimitExceeded, None, || {
                    format!("needs to have at most {max_depth} nested records, arrays or maps")
                });
            }
            (Node::Record(record), Json::Object(entries)) => self.record(record, entries),
            (Node::Array(item), Json::Array(items)) => self.block(items.len(), |encoder| {
                for (index, json) in items.iter().enumerate() {
                    encoder.inside(Step::Index(index), *item, json);
                }
            }),
            (Node::Map(value), Json::Object(entries)) => self.map(*value, entries),
            // A trial skips this check, or the value would get another branch in place of the violation.
            (Node::Binary(binary), _)
                if self.may_be_avro_json && self.trial == Trial::NotRunning && has_two_meanings(binary, json) =>
            {
                self.report(Code::InvalidValue, None, || TWO_MEANINGS.into());
            }
            (node, _) => {
                if scalar::encode(node, json, self.dialect, &mut self.out).is_none() {
                    let dialect = self.dialect;
                    self.report(Code::InvalidValue, None, || scalar::needs(node, dialect));
                }
            }
        }
    }

    fn inside(&mut self, step: Step<'a>, node: NodeId, json: &'a Json<'a>) {
        self.path.push(step);
        self.value(node, json);
        self.path.pop();
    }

    fn block(&mut self, count: usize, items: impl FnOnce(&mut Self)) {
        if count > 0 {
            put_long(&mut self.out, count as i64);
            items(self);
        }
        self.out.push(0);
    }

    fn map(&mut self, value: NodeId, entries: &'a Entries<'a>) {
        if let Some(key) = first_repeated_key(entries) {
            self.report(Code::Malformed, Some(Step::Key(key)), || "needs each map key to appear once".into());
        }
        self.block(entries.len(), |encoder| {
            for (key, json) in entries {
                put_sized(&mut encoder.out, key.as_bytes());
                encoder.inside(Step::Key(key), value, json);
            }
        });
    }

    fn record(&mut self, record: &'a Record, entries: &'a Entries<'a>) {
        let mut found = 0;
        let mut search_from = 0;
        for field in &record.fields {
            // Keys mostly come in the fields' order, so the search starts after the last match.
            let given =
                (search_from..entries.len()).chain(0..search_from).find(|index| entries[*index].0 == field.name);
            found += usize::from(given.is_some());
            if self.fills_stamp && self.path.is_empty() && field.name == STAMP {
                placeholder(self.plan, field.node, DEFAULT_DEPTH, &mut self.out);
                if given.is_some() {
                    self.report(Code::UnknownField, Some(field.step()), || {
                        "needs the body alone: the door adds the stamp".into()
                    });
                }
            } else if let Some(index) = given {
                search_from = index + 1;
                let (_, value) = &entries[index];
                self.inside(field.step(), field.node, value);
            } else if let Some(default) = &field.default {
                match encode_default(self.plan, field.node, default, self.depth_for_default()) {
                    Ok(bytes) => self.out.extend(bytes),
                    Err(needs) => return self.report(Code::InvalidValue, Some(field.step()), || needs),
                }
            } else {
                self.report(Code::MissingField, Some(field.step()), || format!("needs the field `{}`", field.name));
            }
        }
        if found < entries.len() {
            self.report_extra_keys(record, entries);
        }
    }

    /// The depth that a field's default may have. A default within a default gets what the outer one has left.
    fn depth_for_default(&self) -> usize {
        if self.dialect == Dialect::Default { self.max_depth - self.path.len() - 1 } else { DEFAULT_DEPTH }
    }

    fn report_extra_keys(&mut self, record: &Record, entries: &Entries<'_>) {
        if let Some(key) = first_repeated_key(entries) {
            self.report(Code::Malformed, Some(Step::Key(key)), || "needs each field to appear once".into());
        }
        for (key, _) in entries.iter().filter(|(key, _)| record.position(key).is_none()).take(MAX_VIOLATIONS) {
            let message = || format!("{} has no such field{}", record.name, did_you_mean(key, record.field_names()));
            self.report(Code::UnknownField, Some(Step::Key(key)), message);
        }
    }

    fn union(&mut self, id: NodeId, branches: &'a [NodeId], json: &'a Json<'a>) {
        match self.choose(id, branches, json) {
            Ok(Branch { index, value }) => {
                let is_wrapped = !std::ptr::eq(value, json) && matches!(self.dialect, Dialect::Form | Dialect::Model);
                if is_wrapped && !self.may_be_avro_json && self.trial == Trial::NotRunning {
                    self.may_be_avro_json = hints_at_avro_json(self.plan, branches, branches[index], value);
                }
                put_long(&mut self.out, index as i64);
                self.value(branches[index], value);
            }
            Err(reason) => {
                let plan = self.plan;
                self.report(reason.code(), reason.step(plan, branches), || reason.message(plan, branches));
            }
        }
    }
}
