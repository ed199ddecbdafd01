//! Taking out of a schema what a contract may not have. Its shape never changes.

use serde_json::{Map, Value};

use super::attributes::{self, is_like_constraint};
use super::checks::Checks;
use super::ignored;
use super::pitfalls::pitfalls;
use crate::avro::edit;
use crate::avro::imports::{children, defined_name, namespace_of};
use crate::avro::plan::ROOT;
use crate::fault::{Fault, Part};
use crate::{Json, Schema};

/// A schema of other tools without the attributes that have no effect, and those that would refuse its own records.
///
/// `notes` gets a line for each.
pub(super) fn without_foreign_attributes(schema: &Schema, notes: &mut Vec<String>) -> Value {
    let mut json = schema.self_contained();
    if let Some(root) = json.as_object_mut() {
        root.shift_remove("stamped");
    }
    // A type is visited right after its field, so a note names the place that was visited last.
    let mut place = String::new();
    edit(&mut json, &mut |object, is_field| {
        if let Some(name) = object.get("name").and_then(Value::as_str) {
            place = name.into();
        }
        for key in ignored_keys(object, is_field) {
            if !is_like_constraint(&key) && object.shift_remove(&key).is_some() {
                notes.push(format!("`{key}` of `{place}`, which has no effect there"));
            }
        }
        object.retain(|key, value| {
            let is_check = is_like_constraint(key) || key == "json" && *value == true;
            if is_check {
                notes.push(format!("`{key}` of `{place}`, which the topic's records may break"));
            }
            !is_check
        });
    });
    json
}

fn ignored_keys(object: &Map<String, Value>, is_field: bool) -> Vec<String> {
    let whole = Value::from(object.clone());
    let json = Json::from(&whole);
    let found = if is_field {
        [ignored::on_field(&json), attributes::on_field(&json)]
    } else {
        [ignored::on_type(&json), attributes::on_type(&json)]
    };
    found.into_iter().flatten().map(|ignored| ignored.key).collect()
}

/// Takes out the defaults, rules and attributes that loading or lint would report, and notes each.
///
/// It fails with the messages of the faults that only another shape can mend.
pub(super) fn repair(json: &mut Value, imports: &[Value], notes: &mut Vec<String>) -> Result<(), Vec<String>> {
    // A default may have leant on one that has just been removed, so there may be several rounds.
    loop {
        let schema = Schema::from_json(json, imports).map_err(|error| vec![error.to_string()])?;
        let root = schema.plan.record(ROOT).ok_or_else(|| vec!["a contract must be a record".to_owned()])?;
        let mut faults = Vec::new();
        let checks = Checks::compile(&schema, root, &mut faults);
        faults.extend(pitfalls(&schema.plan, checks.stamp.as_ref()));
        let mut lasting = Vec::new();
        let mut removed = Vec::new();
        // The later rules go first, so that the indexes of the others hold.
        faults.sort_by_key(|fault| if let Part::Rule(index) = fault.part { usize::MAX - index } else { 0 });
        faults.dedup_by(|left, right| (&left.owner, &left.message) == (&right.owner, &right.message));
        for fault in faults {
            match definition(json, "", &fault.owner).and_then(|owner| remove(owner, &fault)) {
                Some(note) => removed.push(note),
                None => lasting.push(fault.message),
            }
        }
        if removed.is_empty() {
            return if lasting.is_empty() { Ok(()) } else { Err(lasting) };
        }
        notes.extend(removed);
    }
}

/// The note for the part that was taken out of `owner`. `None` if it has to stay.
fn remove(owner: &mut Map<String, Value>, fault: &Fault) -> Option<String> {
    let cause = fault.message.split("; ").next().unwrap_or_default();
    match &fault.part {
        Part::Whole | Part::Field(_) => None,
        Part::Attribute(key) => owner.shift_remove(*key).map(|_| format!("`{key}` of `{}`: {cause}", fault.owner)),
        Part::Rule(index) => {
            let rules = owner.get_mut("rules")?.as_array_mut().filter(|rules| *index < rules.len())?;
            rules.remove(*index);
            Some(format!("a rule: {cause}"))
        }
        Part::Default(name) => {
            let fields = owner.get_mut("fields")?.as_array_mut()?;
            let field = fields.iter_mut().find(|field| field["name"] == *name)?.as_object_mut()?;
            let removed = field.shift_remove("default")?;
            let subject = format!("the default of `{name}`");
            let note = match cause.strip_prefix(&subject) {
                Some(needs) => format!("{subject}, which{needs}"),
                None => format!("{subject}: {cause}"),
            };
            // With a default, the field can still be read from records of earlier versions.
            if field["type"][0] == "null" && !removed.is_null() {
                field.insert("default".into(), Value::Null);
                return Some(format!("{note}; it is null now"));
            }
            Some(note)
        }
    }
}

/// The object that defines the type with this full name.
pub(super) fn definition<'j>(
    schema: &'j mut Value,
    enclosing: &str,
    wanted: &str,
) -> Option<&'j mut Map<String, Value>> {
    let name = defined_name(schema, enclosing);
    if name.as_deref() == Some(wanted) {
        return schema.as_object_mut();
    }
    let namespace = name.as_deref().map_or(enclosing, namespace_of);
    children(schema).into_iter().find_map(|child| definition(child, namespace, wanted))
}
