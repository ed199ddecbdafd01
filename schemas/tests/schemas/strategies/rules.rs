//! Strategies for CEL rules on a schema. Most of the rules pass the type check and have a lowered form.

use std::rc::Rc;

use proptest::prelude::*;
use proptest::sample::select;
use proptest::strategy::Union;
use serde_json::{Value, json};

use super::schemas::base_type;

/// A strategy for the source text of an expression.
type Source = BoxedStrategy<String>;

/// The values that an expression can name.
type Scope = Rc<[Place]>;

/// The types of values in rules.
#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Null,
    Bool,
    Int,
    Double,
    String,
    Bytes,
    Duration,
    Timestamp,
    List,
    Map,
    Record,
}

/// A value that a rule can name, such as `this.f0[0]`.
#[derive(Clone)]
struct Place {
    path: String,
    kind: Kind,
    schema: Value,
}

pub fn rule(schema: &Value) -> Source {
    condition(&places("this", schema).into(), 2)
}

/// The place at `path` and all those inside it, through records, unions, indexes and keys.
fn places(path: &str, schema: &Value) -> Vec<Place> {
    if let Some(branches) = schema.as_array() {
        return branches.iter().flat_map(|branch| places(path, branch)).collect();
    }
    let mut found = Vec::new();
    for field in schema["fields"].as_array().into_iter().flatten() {
        found.extend(places(&format!("{path}.{}", field["name"].as_str().unwrap()), &field["type"]));
    }
    for (key, step) in [("items", "[0]"), ("items", "[18]"), ("values", "['a']"), ("values", ".b")] {
        if let Some(inner) = schema.get(key) {
            found.extend(places(&format!("{path}{step}"), inner));
        }
    }
    found.push(Place { path: path.into(), kind: kind_of(schema), schema: schema.clone() });
    found
}

fn kind_of(schema: &Value) -> Kind {
    match (base_type(schema), schema["logicalType"].as_str()) {
        (_, Some("decimal")) | ("float" | "double", _) => Kind::Double,
        (_, Some("time-millis" | "time-micros")) => Kind::Duration,
        ("int" | "long", Some(_)) => Kind::Timestamp,
        ("int" | "long", None) => Kind::Int,
        ("null", _) => Kind::Null,
        ("boolean", _) => Kind::Bool,
        ("string" | "enum", _) => Kind::String,
        ("bytes" | "fixed", _) => Kind::Bytes,
        ("array", _) => Kind::List,
        ("map", _) => Kind::Map,
        _ => Kind::Record,
    }
}

fn one_of(texts: &'static [&'static str]) -> Source {
    select(texts).prop_map(String::from).boxed()
}

fn infix(left: Source, operators: &'static [&'static str], right: Source) -> Source {
    (left, select(operators), right).prop_map(|(left, operator, right)| format!("({left} {operator} {right})")).boxed()
}

fn method_call(target: Source, methods: &'static [&'static str], argument: Source) -> Source {
    (target, select(methods), argument)
        .prop_map(|(target, method, argument)| format!("{target}.{method}({argument})"))
        .boxed()
}

fn any_path(scope: &Scope) -> Source {
    let scope = scope.clone();
    (0..scope.len()).prop_map(move |index| scope[index].path.clone()).boxed()
}

fn literal(kind: Kind) -> Source {
    one_of(match kind {
        Kind::Bool => &["true", "false"],
        Kind::Int => &["0", "1", "2", "-1", "9223372036854775807"],
        Kind::Double => &["0.0", "1.0", "0.1", "0.001", "0.02", "-1.5"],
        Kind::String => &["'a'", "'b'", "'ab'"],
        Kind::Bytes => &["b''", "b'a'", "b'abc'"],
        Kind::Duration => &["duration('0s')", "duration('1ms')", "duration('24h')"],
        Kind::Timestamp => &["record.timestamp", "timestamp('1970-01-01T00:00:00Z')"],
        Kind::Null | Kind::List | Kind::Map | Kind::Record => &["null"],
    })
}

/// An expression of this kind, with operators nested at most `depth` deep.
fn operand(scope: &Scope, kind: Kind, depth: usize) -> Source {
    let mut choices = vec![(2, literal(kind))];
    let paths: Vec<String> = scope.iter().filter(|place| place.kind == kind).map(|place| place.path.clone()).collect();
    if !paths.is_empty() {
        choices.push((2, select(paths).boxed()));
    }
    if depth > 0 {
        let same = operand(scope, kind, depth - 1);
        match kind {
            Kind::Int => {
                choices.push((1, infix(same.clone(), &["+", "-", "*", "/", "%"], same.clone())));
                choices.push((1, any_path(scope).prop_map(|path| format!("size({path})")).boxed()));
            }
            Kind::Double => choices.push((1, infix(same.clone(), &["+", "-", "*", "/"], same.clone()))),
            Kind::Timestamp => {
                choices.push((2, infix(same.clone(), &["+", "-"], operand(scope, Kind::Duration, depth - 1))));
            }
            Kind::Duration => {
                let timestamp = operand(scope, Kind::Timestamp, depth - 1);
                choices.push((2, infix(timestamp.clone(), &["-"], timestamp)));
            }
            _ => {}
        }
        let conditional = (condition(scope, depth - 1), same.clone(), same)
            .prop_map(|(condition, then, otherwise)| format!("({condition} ? {then} : {otherwise})"));
        choices.push((1, conditional.boxed()));
    }
    Union::new_weighted(choices).boxed()
}

/// A boolean expression, with operators nested at most `depth` deep. Loops may nest deeper.
fn condition(scope: &Scope, depth: usize) -> Source {
    let on_one_place = {
        let scope = scope.clone();
        (0..scope.len()).prop_flat_map(move |index| condition_on(&scope[index], &scope, depth)).boxed()
    };
    if depth == 0 {
        return on_one_place;
    }
    let inner = condition(scope, depth - 1);
    prop_oneof![
        9 => on_one_place,
        1 => inner.clone().prop_map(|inner| format!("!({inner})")),
        2 => infix(inner.clone(), &["&&", "||"], inner),
    ]
    .boxed()
}

fn condition_on(place: &Place, scope: &Scope, depth: usize) -> Source {
    let path = Just(place.path.clone()).boxed();
    let mut choices = vec![(1, Just(format!("has({})", place.path)).boxed())];
    if matches!(place.kind, Kind::List | Kind::Map) {
        let wanted = if place.kind == Kind::List { any_path(scope) } else { operand(scope, Kind::String, 0) };
        choices.push((2, infix(wanted, &["in"], path)));
        choices.push((5, loop_over(place, scope, depth)));
        return Union::new_weighted(choices).boxed();
    }
    let other = operand(scope, place.kind, depth);
    let list = (literal(place.kind), literal(place.kind)).prop_map(|(first, second)| format!("[{first}, {second}]"));
    choices.push((1, infix(path.clone(), &["==", "!="], literal(Kind::Null))));
    choices.push((1, infix(path.clone(), &["in"], list.boxed())));
    choices.push((5, infix(path.clone(), &["==", "!=", "<", "<=", ">", ">="], other.clone())));
    match place.kind {
        Kind::String => {
            choices.push((2, method_call(path.clone(), &["startsWith", "endsWith", "contains"], other)));
            choices.push((2, method_call(path, &["matches"], one_of(&["'^a'", "'b$'", "'^.{1,2}$'", "'契'"]))));
        }
        Kind::Int => choices.push((1, infix(path, &["==", "<", ">="], operand(scope, Kind::Double, depth)))),
        _ => {}
    }
    Union::new_weighted(choices).boxed()
}

/// `all` or `exists`, whose predicate can name the loop's variable and one place from outside the loop.
fn loop_over(collection: &Place, scope: &Scope, depth: usize) -> Source {
    let variable = format!("v{depth}");
    let loop_places = if collection.kind == Kind::List {
        places(&variable, &collection.schema["items"])
    } else {
        let value_path = format!("{}[{variable}]", collection.path);
        [places(&variable, &json!("string")), places(&value_path, &collection.schema["values"])].concat()
    };
    let scope = scope.clone();
    let predicate = (0..scope.len()).prop_flat_map(move |outer| {
        let inner_scope: Scope = loop_places.iter().chain([&scope[outer]]).cloned().collect();
        condition(&inner_scope, depth.saturating_sub(1))
    });
    let arguments = predicate.prop_map(move |predicate| format!("{variable}, {predicate}"));
    method_call(Just(collection.path.clone()).boxed(), &["all", "exists"], arguments.boxed())
}
