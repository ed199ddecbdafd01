//! Compiling what the judge checks beyond a schema's types: the stamp, constraints and rules.

use crate::Schema;
use crate::avro::plan::{Field, Node, NodeId, Plan, Record};
use crate::constraints::{Checker, Constraints};
use crate::digest::Digester;
use crate::fault::{Fault, Part};
use crate::json;
use crate::rules::Rules;
use crate::stamp::Stamp;

/// As much of a contract's checks as compiles.
pub(super) struct Checks {
    pub stamp: Option<Stamp>,
    pub rules: Rules,
    pub constraints: Constraints,
    pub digester: Digester,
}

impl Checks {
    pub fn compile(schema: &Schema, root: &Record, faults: &mut Vec<Fault>) -> Self {
        let plan = &schema.plan;
        let is_stamped = schema.json["stamped"] != false;
        let stamp = if is_stamped { Stamp::compile(plan, root, faults) } else { None };
        let checks = Self {
            rules: Rules::compile(plan, stamp.as_ref(), faults),
            constraints: Constraints::compile(plan, &schema.json, faults),
            digester: Digester::compile(plan, stamp.as_ref().map(|stamp| stamp.position)),
            stamp,
        };
        for (id, record) in plan.records() {
            faults.extend(unusable_discriminator(record));
            for (position, field) in record.fields.iter().enumerate() {
                if let Some(needs) = checks.default_needs(plan, id, position, field) {
                    let message = format!("the default of `{}` {needs}; change the default, or remove it", field.name);
                    faults.push(Fault::new(&record.name, Part::Default(field.name.clone()), message));
                }
                if has_json_among_others(plan, field.node) {
                    let message = format!(
                        "`{}`: a JSON value takes any value, so it may be in a union only with null",
                        field.name
                    );
                    faults.push(Fault::new(&record.name, Part::Field(field.name.clone()), message));
                }
            }
        }
        checks
    }

    /// What a field's default lacks, if its type or its own constraints refuse it.
    fn default_needs(&self, plan: &Plan, record: NodeId, position: usize, field: &Field) -> Option<String> {
        if let Err(needs) = json::default_of(plan, field)? {
            return Some(needs);
        }
        let constrained = self.constraints.of_record(record).iter().find(|own| own.position == position)?;
        let mut violations = Vec::new();
        json::with_decoded_default(plan, field, |drop| {
            let mut checker =
                Checker { drop, digester: &self.digester, digests: &mut Vec::new(), violations: &mut violations };
            checker.check_value(constrained, 0, 0);
        });
        violations.into_iter().next().map(|first| first.message)
    }
}

fn unusable_discriminator(record: &Record) -> Option<Fault> {
    let name = record.attributes.get("discriminator")?.as_str().filter(|_| record.tag.is_none())?;
    let message = format!("`discriminator` must name one of the record's enum fields, and `{name}` is none");
    Some(Fault::new(&record.name, Part::Attribute("discriminator"), message))
}

fn has_json_among_others(plan: &Plan, id: NodeId) -> bool {
    let branches = plan.branches(&id);
    branches.iter().any(|branch| match plan.node(*branch) {
        Node::Json => plan.not_null(branches).count() > 1,
        Node::Array(inner) | Node::Map(inner) => has_json_among_others(plan, *inner),
        _ => false,
    })
}
