//! Making one Avro union of a schema's branches. Avro allows each type once, and JSON must tell them apart.

use std::collections::HashSet;

use serde_json::{Map, Value, json};

use super::branch::{Branch, Kind, Labels, Type, VALUE};
use super::converter::{Converter, Place};
use super::names::valid_names;
use crate::avro::plan::DEFAULT_TAG;

/// The type that has these branches. Older Avro tools need the branch of the field's `default` first.
pub(super) fn union(
    converter: &mut Converter<'_>,
    branches: Vec<Branch>,
    place: &Place,
    default: Option<&Value>,
) -> Type {
    let is_secret = branches.iter().any(|branch| branch.is_secret);
    let mut branches = without_clashes(converter, branches, place);
    // A JSON value can be null itself, so it needs the branch only for its default.
    if branches.iter().any(|branch| branch.kind == Kind::Any) && default != Some(&Value::Null) {
        branches.retain(|branch| branch.kind == Kind::Any);
    }
    let first = default.map_or(Kind::Null, Kind::of);
    branches.sort_by_key(|branch| (branch.kind != first, !branch.kind.takes(first)));
    for branch in &mut branches {
        if let Some(labels) = branch.labels.take() {
            branch.avro = define_enum(converter, labels).into();
        }
    }
    let records = branches.iter().filter(|branch| branch.kind == Kind::Record);
    let records = Vec::from_iter(records.filter_map(|record| record.avro.as_str()).map(String::from));
    if !records.is_empty() && branches.iter().any(|branch| branch.kind == Kind::Map) {
        converter.note(place, "a way to tell the objects", "so one that fits a record and the map is refused");
    }
    if records.len() > 1 {
        converter.unions.push((place.clone(), records));
    }
    let not_null = branches.iter().filter(|branch| branch.kind != Kind::Null).count();
    let mut conditions = Vec::new();
    for branch in &branches {
        conditions.extend(branch.conditions.iter().map(|condition| match branch.kind.in_cel() {
            Some(name) if not_null > 1 => condition.unless(&format!("type({VALUE}) != {name}")),
            _ if branches.len() > 1 => condition.unless(&format!("{VALUE} == null")),
            _ => condition.clone(),
        }));
    }
    let avro = match &branches[..] {
        [] => json!({"type": "null"}),
        [only] => only.avro.clone(),
        _ => branches.into_iter().map(|branch| branch.avro).collect(),
    };
    Type { avro, conditions, is_secret }
}

fn without_clashes(converter: &mut Converter<'_>, branches: Vec<Branch>, place: &Place) -> Vec<Branch> {
    let (mut kept, mut others): (Vec<_>, Vec<_>) = branches.into_iter().partition(|branch| branch.kind == Kind::Null);
    kept.truncate(1);
    if others.iter().any(|branch| branch.kind == Kind::Any) {
        return [kept, vec![Branch::any()]].concat();
    }
    // A plain string takes the values of every other string, so nothing is lost beside it.
    let is_open = |branch: &Branch| branch.avro == json!({"type": "string"}) && branch.conditions.is_empty();
    if others.iter().any(is_open) {
        others.retain(|branch| is_open(branch) || !branch.kind.takes(Kind::String));
    }
    let nulls = kept.len();
    for branch in others {
        let Some(rival) = kept.iter_mut().find(|known| clash(known, &branch)) else {
            kept.push(branch);
            continue;
        };
        let Some(merged) = merge(converter, rival, &branch, place) else {
            converter.note(place, "the union", "whose types Avro cannot have side by side, so it takes any JSON");
            kept.truncate(nulls);
            return [kept, vec![Branch::any()]].concat();
        };
        let is_widened = merged != *rival;
        *rival = merged;
        // The wider type may now clash with an earlier branch.
        if is_widened && is_open(rival) {
            kept.retain(|branch| is_open(branch) || !branch.kind.takes(Kind::String));
        }
    }
    kept
}

fn clash(left: &Branch, right: &Branch) -> bool {
    let is_text = |branch: &Branch| branch.avro["type"] == "string" && branch.avro.get("logicalType").is_none();
    let overlaps = |text: &Branch, other: &Branch| is_text(text) && other.kind.takes(Kind::String);
    left == right
        || left.labels.is_some() && right.labels.is_some()
        || left.avro.get("type").is_some_and(|name| *name == right.avro["type"])
        || left.kind == Kind::Int && right.kind == Kind::Int
        || overlaps(left, right)
        || overlaps(right, left)
}

/// One branch that takes the values of both. `None` if there is none.
fn merge(converter: &mut Converter<'_>, left: &Branch, right: &Branch, place: &Place) -> Option<Branch> {
    if left == right {
        return Some(left.clone());
    }
    if let Some((first, second)) = left.labels.as_ref().zip(right.labels.as_ref()) {
        let labels = Labels {
            preferred_name: place.type_name.clone(),
            doc: None,
            labels: [&first.labels[..], &second.labels].concat(),
        };
        return Some(Branch { labels: Some(labels), ..left.clone() });
    }
    let merged = match (left.kind, right.kind) {
        (Kind::Bool, Kind::Bool) => Branch::plain(Kind::Bool, "boolean"),
        (Kind::Int, Kind::Int) => Branch::plain(Kind::Int, "long"),
        (Kind::Double, Kind::Double) => Branch::plain(Kind::Double, "double"),
        (Kind::String | Kind::Formatted, Kind::String | Kind::Formatted) => Branch::plain(Kind::String, "string"),
        _ => return None,
    };
    if merged != *left && merged != *right {
        converter.note(
            place,
            "the limits of the alternatives",
            &format!("so any {} passes", merged.avro["type"].as_str().unwrap_or_default()),
        );
    }
    Some(merged)
}

/// The name of the enum with these labels.
fn define_enum(converter: &mut Converter<'_>, Labels { preferred_name, doc, mut labels }: Labels) -> String {
    let mut seen = HashSet::new();
    labels.retain(|label| seen.insert(label.clone()));
    let identity = format!("{preferred_name} {labels:?}");
    if let Some(name) = converter.known.get(&identity) {
        return name.clone();
    }
    let name = converter.take_name(&preferred_name);
    let symbols = valid_names(&labels);
    let mut definition = Map::from_iter([("type".into(), "enum".into()), ("name".into(), name.as_str().into())]);
    definition.extend(doc.map(|doc| ("doc".into(), doc.into())));
    definition.insert("symbols".into(), symbols.clone().into());
    let labelled = symbols.into_iter().zip(labels).filter(|(symbol, label)| symbol != label);
    let labelled = Map::from_iter(labelled.map(|(symbol, label)| (symbol, label.into())));
    if !labelled.is_empty() {
        definition.insert("labels".into(), labelled.into());
    }
    converter.known.insert(identity, name.clone());
    converter.definitions.insert(name.clone(), definition);
    name
}

/// Gives the records of each union their `discriminator`, where one enum field tells them apart.
pub(super) fn name_tags(converter: &mut Converter<'_>) {
    for (place, records) in std::mem::take(&mut converter.unions) {
        let mut tags = field_names(converter, &records[0]);
        tags.retain(|field| tells_apart(converter, &records, field));
        match tags.iter().find(|tag| *tag == DEFAULT_TAG).or(tags.first()) {
            Some(tag) if tag == DEFAULT_TAG => {}
            Some(tag) => {
                for record in &records {
                    converter.definitions[record].entry("discriminator").or_insert(tag.as_str().into());
                }
            }
            None if may_overlap(converter, &records) => {
                converter.note(
                    &place,
                    "a way to tell the objects",
                    "so one that fits several is refused; give each a `Literal` or `const` field",
                );
            }
            None => {}
        }
    }
}

fn fields<'c>(converter: &'c Converter<'_>, record: &str) -> &'c [Value] {
    converter.definitions[record]["fields"].as_array().map_or(&[], Vec::as_slice)
}

fn field_names(converter: &Converter<'_>, record: &str) -> Vec<String> {
    fields(converter, record).iter().filter_map(|field| field["name"].as_str()).map(Into::into).collect()
}

/// Whether each record has this field as an enum, and no two share a label.
fn tells_apart(converter: &Converter<'_>, records: &[String], name: &str) -> bool {
    let mut seen = HashSet::new();
    records.iter().all(|record| {
        let field = fields(converter, record).iter().find(|field| field["name"] == name);
        let definition = field.and_then(|field| converter.definitions.get(field["type"].as_str()?));
        let Some((definition, symbols)) = definition.and_then(|own| Some((own, own.get("symbols")?.as_array()?)))
        else {
            return false;
        };
        let label = |symbol: &'_ Value| {
            definition.get("labels").and_then(|labels| labels.get(symbol.as_str()?)).unwrap_or(symbol).to_string()
        };
        symbols.iter().all(|symbol| seen.insert(label(symbol)))
    })
}

/// Whether one object could have the fields that two of the records need.
fn may_overlap(converter: &Converter<'_>, records: &[String]) -> bool {
    let needs_only_fields_of = |record: &String, other: &String| {
        let has_default =
            |name: &String| converter.defaults.iter().any(|own| own.record == *record && own.field == *name);
        let others = field_names(converter, other);
        field_names(converter, record).iter().all(|name| has_default(name) || others.contains(name))
    };
    let mut pairs =
        records.iter().enumerate().flat_map(|(index, left)| records[..index].iter().map(move |right| (left, right)));
    pairs.any(|(left, right)| needs_only_fields_of(left, right) && needs_only_fields_of(right, left))
}
