//! CEL rules: parsed by the `cel` crate, type-checked against the schema, and run on the decoded values.
//!
//! The crate's interpreter defines what a rule means. Common forms are also lowered to code that is many times faster;
//! that code knows only the ordinary cases, and hands every other one, errors included, to the interpreter.

mod bind;
mod budget;
mod computed_patterns;
mod environment;
mod helpers;
mod interpreter;
mod lower;
mod lowered;
mod re2;
mod reads;
mod rewrite;
mod sorted_map;
mod subject;
mod typecheck;
mod types;
mod value;

use serde::{Deserialize, Serialize};

use crate::avro::plan::{NodeId, Plan, ROOT, STAMP};
use crate::avro::tape::{CellId, Decoded};
use crate::fault::{Fault, Part};
use crate::stamp::Stamp;
use crate::{Code, MAX_VIOLATIONS, Verdict, Violation};
use interpreter::Interpreted;
pub(crate) use re2::compile as compile_pattern;
use reads::FieldsRead;
use subject::{Failure, Subject};
pub(crate) use value::{as_written, exactly_equal};

/// A rule as it is written in a contract's file.
#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Stated {
    pub name: String,
    pub check: String,
    pub message: String,
    #[serde(default)]
    pub mode: Mode,
}

/// Whether breaking a rule refuses the record, or only adds a warning.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    #[default]
    Enforce,
    Warn,
}

#[derive(Debug)]
struct Rule {
    stated: Stated,
    lowered: Option<lowered::Expr>,
    interpreted: Interpreted,
    fields_read: FieldsRead,
    /// Whether it reads the stamp or the record's time, which a body alone does not have.
    needs_staging: bool,
}

/// A contract's rules, by the record type that carries them.
#[derive(Debug)]
pub(crate) struct Rules {
    by_node: Vec<Vec<Rule>>,
    stamp_position: usize,
    computes_patterns: bool,
}

impl Rules {
    /// Compiles the rules that are valid, and adds a fault for each other.
    pub fn compile(plan: &Plan, stamp: Option<&Stamp>, faults: &mut Vec<Fault>) -> Self {
        let mut by_node: Vec<Vec<Rule>> = plan.nodes.iter().map(|_| Vec::new()).collect();
        for (node, record) in plan.records() {
            let rules = &mut by_node[node as usize];
            for (index, json) in record.written_rules().iter().enumerate().filter(|(_, json)| json.is_object()) {
                let name = json["name"].as_str().unwrap_or("rules");
                let mut report = |message| faults.push(Fault::new(&record.name, Part::Rule(index), message));
                match Rule::compile(json, plan, node, stamp.map(|stamp| stamp.node)) {
                    Ok(_) if rules.iter().any(|earlier| earlier.stated.name == name) => {
                        report(format!("{} has two rules named `{name}`", record.name));
                    }
                    Ok(rule) => rules.push(rule),
                    Err(cause) => report(format!("rule `{name}` of {}: {cause}", record.name)),
                }
            }
        }
        let computes_patterns = by_node.iter().flatten().any(|rule| rule.interpreted.computes_patterns());
        Self { by_node, stamp_position: stamp.map_or(0, |stamp| stamp.position), computes_patterns }
    }

    pub fn forget_lowered(&mut self) {
        for rule in self.by_node.iter_mut().flatten() {
            rule.lowered = None;
        }
    }

    pub fn interpreted(&self) -> impl Iterator<Item = &str> {
        self.by_node.iter().flatten().filter(|rule| rule.lowered.is_none()).map(|rule| rule.stated.name.as_str())
    }

    pub fn stated(&self, record: NodeId) -> impl Iterator<Item = &Stated> {
        self.by_node[record as usize].iter().map(|rule| &rule.stated)
    }

    pub fn needs_staging(&self, name: &str) -> bool {
        self.by_node.iter().flatten().any(|rule| rule.needs_staging && rule.stated.name == name)
    }

    /// Runs the rules of each of `records`. Without `staged_at`, those that need the stamp or the time are skipped.
    #[inline]
    pub fn check(
        &self,
        drop: Decoded<'_>,
        records: &[CellId],
        staged_at: Option<i64>,
        max_steps: u64,
        verdict: &mut Verdict,
    ) {
        let stamp = drop.field(0, self.stamp_position);
        // Warnings have their own budget, or adding one could refuse a drop.
        let mut enforce_steps = max_steps;
        let mut warn_steps = max_steps;
        for &this in records {
            let subject = Subject { drop, this, stamp, staged_at: staged_at.unwrap_or(0) };
            for rule in &self.by_node[drop.cell(this).node as usize] {
                if staged_at.is_none() && rule.needs_staging {
                    continue;
                }
                let (steps, found) = match rule.stated.mode {
                    Mode::Enforce => (&mut enforce_steps, &mut verdict.violations),
                    Mode::Warn => (&mut warn_steps, &mut verdict.warnings),
                };
                if found.last().is_some_and(|last| last.code == Code::LimitExceeded || found.len() == MAX_VIOLATIONS) {
                    continue;
                }
                match rule.run(&subject, steps) {
                    Ok(true) => {}
                    outcome => found.push(rule.violation(outcome.err(), &subject, max_steps)),
                }
            }
        }
        if self.computes_patterns {
            computed_patterns::clear_cache();
        }
    }
}

impl Rule {
    fn compile(json: &serde_json::Value, plan: &Plan, this: NodeId, stamp: Option<NodeId>) -> Result<Self, String> {
        let stated = Stated::deserialize(json).map_err(|error| error.to_string())?;
        // Names go into headers and metric labels.
        if !(1..=100).contains(&stated.name.len())
            || stated.name.contains(|letter: char| letter.is_control() || letter == ',')
        {
            return Err("needs a name of 1 to 100 bytes, without commas".into());
        }
        let ast = environment::parse(&stated.check)?;
        typecheck::check(&ast, plan, this, stamp)?;
        let lowered = lower::lower(&ast, plan, this, stamp);
        let fields_read = FieldsRead::of(&ast);
        let interpreted = Interpreted::new(ast);
        let reads_variable = ["stamp", "record"].iter().any(|variable| interpreted.reads().contains_key(*variable));
        let reads_stamp_field = this == ROOT && stamp.is_some() && interpreted.selects("this", STAMP);
        let needs_staging = reads_variable || reads_stamp_field;
        Ok(Self { lowered, interpreted, fields_read, needs_staging, stated })
    }

    #[inline]
    fn run(&self, subject: &Subject<'_>, steps: &mut u64) -> Result<bool, Failure> {
        match self.lowered.as_ref().and_then(|lowered| lowered.run(subject, steps)) {
            Some(outcome) => outcome,
            None => self.interpreted.run(subject, steps),
        }
    }

    #[cold]
    fn violation(&self, failure: Option<Failure>, subject: &Subject<'_>, max_steps: u64) -> Violation {
        let error = |cause: &str| {
            (Code::RuleError, format!("{} (the rule could not be evaluated: {cause})", self.stated.message))
        };
        let (code, message) = match failure {
            None => (Code::RuleFailed, self.stated.message.clone()),
            Some(Failure::OutOfSteps) => (
                Code::LimitExceeded,
                format!("needs its rules to finish within {max_steps} steps (limits.max_rule_steps)"),
            ),
            Some(Failure::Error(cause)) => error(cause),
            Some(Failure::WrongType) => match &self.fields_read.nulls(subject)[..] {
                [] => error("a value is null or of another type than the rule expects"),
                [name] => error(&format!("`{name}` is null")),
                names => error(&format!("`{}` are null", names.join("` and `"))),
            },
        };
        let path = subject.drop.path(subject.this);
        Violation {
            code,
            path,
            rule: Some(self.stated.name.clone()),
            fields: self.fields_read.pointers(subject),
            message,
        }
    }
}
