//! A contract as a person reads it: its record types with their fields and rules, and what a version has changed.

use indexmap::IndexMap;
use serde::Serialize;
use serde_json::Value;

use crate::avro::placeholder::placeholder;
use crate::avro::plan::{Field, Meaning, Node, NodeId, Plan, ROOT, short_name};
use crate::evolution::breaks;
use crate::{Break, Contract, Direction, Judge, Mode, Sensitive, Stated};

/// The most levels of records that an example has.
const EXAMPLE_DEPTH: usize = 8;

#[derive(Debug, Serialize)]
pub struct RecordOutline<'c> {
    /// The full name.
    pub name: &'c str,
    pub doc: Option<&'c str>,
    pub fields: Vec<FieldOutline<'c>>,
    pub rules: Vec<&'c Stated>,
}

#[derive(Debug, Serialize)]
pub struct FieldOutline<'c> {
    pub name: &'c str,
    /// Such as `array of (Member or null)`.
    #[serde(rename = "type")]
    pub type_text: String,
    pub doc: Option<&'c str>,
    /// As JSON text.
    pub default: Option<String>,
    /// Each keyword with its value, such as `maximum 1`.
    pub constraints: Vec<String>,
    pub sensitive: bool,
}

/// A field or a rule that a version has added, removed or changed.
#[derive(Debug, PartialEq, Eq, Serialize)]
pub struct VersionChange {
    /// `RECORD.FIELD`, or `rule NAME on RECORD`.
    pub place: String,
    pub before: Option<String>,
    pub after: Option<String>,
}

impl Contract {
    pub fn doc(&self) -> Option<&str> {
        self.schema.plan.record(ROOT)?.doc.as_deref()
    }

    /// Its record types, the root first.
    pub fn outline(&self) -> Vec<RecordOutline<'_>> {
        let records = self.schema.plan.records().map(|(node, record)| RecordOutline {
            name: &record.name,
            doc: record.doc.as_deref(),
            fields: record.fields.iter().enumerate().map(|(at, field)| self.field_outline(node, at, field)).collect(),
            rules: self.rules.stated(node).collect(),
        });
        records.collect()
    }

    fn field_outline<'c>(&'c self, record: NodeId, position: usize, field: &'c Field) -> FieldOutline<'c> {
        let own = self.constraints.of_record(record).iter().filter(|constrained| constrained.position == position);
        let mut constraints = Vec::from_iter(own.flat_map(|field| &field.constraints).map(|constraint| {
            let scope = if constraint.depth > 0 { "each item: " } else { "" };
            format!("{scope}{} {}", constraint.name, constraint.stated)
        }));
        // A union has one for each branch that it applies to.
        constraints.dedup();
        FieldOutline {
            name: &field.name,
            type_text: type_text(&self.schema.plan, field.node),
            doc: field.doc.as_deref(),
            default: field.default.as_ref().map(Value::to_string),
            constraints,
            sensitive: field.sensitive,
        }
    }

    /// The fields and rules in which this version differs from an older one. Docs do not count.
    pub fn changes_since(&self, older: &Self) -> Vec<VersionChange> {
        let root = short_name(self.schema.name());
        let mut before = older.descriptions(root);
        let mut changes = Vec::new();
        for (place, after) in self.descriptions(root) {
            let before = before.shift_remove(&place);
            if before.as_ref() != Some(&after) {
                changes.push(VersionChange { place, before, after: Some(after) });
            }
        }
        let removed = before.into_iter().map(|(place, text)| VersionChange { place, before: Some(text), after: None });
        changes.extend(removed);
        changes
    }

    /// Each field and rule in words, by its place. The root goes by the name `root`, since a version may rename it.
    fn descriptions(&self, root: &str) -> IndexMap<String, String> {
        let mut all = IndexMap::new();
        let outline = self.outline();
        for (index, record) in outline.iter().enumerate() {
            let short = short_name(record.name);
            let is_ambiguous = outline.iter().filter(|other| short_name(other.name) == short).count() > 1;
            let name = match index {
                0 => root,
                _ if is_ambiguous => record.name,
                _ => short,
            };
            for field in &record.fields {
                all.insert(format!("{name}.{}", field.name), field.description());
            }
            for rule in &record.rules {
                let mode = if rule.mode == Mode::Warn { " (warns)" } else { "" };
                all.insert(format!("rule {} on {name}", rule.name), format!("{}{mode}", rule.check));
            }
        }
        all
    }

    /// The places where readers of one of the two versions cannot read the other's records.
    pub fn breaks_with(&self, older: &Self) -> Vec<Break> {
        let in_direction = |direction| breaks(&older.schema.plan, &self.schema.plan, direction);
        [Direction::Backward, Direction::Forward].into_iter().flat_map(in_direction).collect()
    }

    /// A record of its shape in the JSON form, with meaningless values. It may break the rules.
    pub fn blank_record(&self) -> Option<String> {
        let mut datum = Vec::new();
        placeholder(&self.schema.plan, ROOT, EXAMPLE_DEPTH, &mut datum);
        Judge::default().to_json(&self.schema, &datum, Sensitive::Reveal).ok()
    }
}

impl FieldOutline<'_> {
    fn description(&self) -> String {
        let mut parts = vec![self.type_text.clone()];
        parts.extend(self.default.iter().map(|default| format!("default {default}")));
        parts.extend(self.constraints.iter().cloned());
        if self.sensitive {
            parts.push("sensitive".into());
        }
        parts.join(", ")
    }
}

fn type_text(plan: &Plan, id: NodeId) -> String {
    let inner = |id| match plan.node(id) {
        Node::Union(_) => format!("({})", type_text(plan, id)),
        _ => type_text(plan, id),
    };
    match plan.node(id) {
        Node::Uuid => "uuid".into(),
        Node::Json => "any JSON".into(),
        Node::Temporal(temporal) => temporal.name(),
        Node::Binary(binary) => match (&binary.meaning, &binary.fixed) {
            (Meaning::Uuid, _) => "uuid (16 bytes)".into(),
            (Meaning::Decimal(decimal), _) => format!("decimal({}, {})", decimal.precision, decimal.scale),
            (Meaning::BigDecimal, _) => "big-decimal".into(),
            (Meaning::Opaque(name), _) => (*name).into(),
            (Meaning::Raw, Some(fixed)) => format!("{} bytes", fixed.size),
            (Meaning::Raw, None) => "bytes".into(),
        },
        Node::Enum(symbols) => format!("enum {}", Value::from(symbols.labels.clone())),
        Node::Array(items) => format!("array of {}", inner(*items)),
        Node::Map(values) => format!("map of {}", inner(*values)),
        Node::Union(branches) => Vec::from_iter(branches.iter().map(|branch| type_text(plan, *branch))).join(" or "),
        other => short_name(other.branch_name()).into(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn order(version: u32, fields: Value, rules: Value) -> Contract {
        let schema = json!({"type": "record", "name": "Order", "stamped": false, "fields": fields, "rules": rules});
        Contract::from_text(&format!("order.v{version}.avsc"), &schema.to_string()).unwrap()
    }

    #[test]
    fn a_field_shows_its_type_doc_default_and_constraints() {
        let fields = json!([
            {"name": "count", "type": "int", "doc": "How many.", "default": 1, "maximum": 9},
            {"name": "notes", "type": {"type": "array", "items": ["null", "string"]}, "sensitive": true},
            {"name": "size", "type": {"type": "enum", "name": "Size", "symbols": ["S", "L"]}},
        ]);
        let contract = order(1, fields, json!([]));
        let fields = &contract.outline()[0].fields;
        assert_eq!(fields[0].doc, Some("How many."));
        assert_eq!(
            Vec::from_iter(fields.iter().map(FieldOutline::description)),
            ["int, default 1, maximum 9", "array of (null or string), sensitive", r#"enum ["S","L"]"#]
        );
        assert_eq!(contract.blank_record().unwrap(), r#"{"count":1,"notes":[],"size":"S"}"#);
    }

    #[test]
    fn a_version_lists_what_it_has_added_changed_and_removed() {
        let field = |name, kind| json!({"name": name, "type": kind});
        let older = order(1, json!([field("a", "int"), field("b", "int"), field("c", "int")]), json!([]));
        let rule = json!([{"name": "positive", "check": "this.a > 0", "message": "more"}]);
        let newer = order(2, json!([field("a", "int"), field("b", "long")]), rule);
        let change = |place: &str, before: Option<&str>, after: Option<&str>| VersionChange {
            place: place.into(),
            before: before.map(Into::into),
            after: after.map(Into::into),
        };
        assert_eq!(
            newer.changes_since(&older),
            [
                change("Order.b", Some("int"), Some("long")),
                change("rule positive on Order", None, Some("this.a > 0")),
                change("Order.c", Some("int"), None),
            ]
        );
        assert_eq!(Vec::from_iter(newer.breaks_with(&older).into_iter().map(|found| found.path)), ["/b", "/c"]);
    }
}
