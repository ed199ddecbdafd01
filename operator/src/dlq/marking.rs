//! A record's JSON form with its offending fields marked.

use dropgate_schemas::Violation;
use serde::Serialize;
use serde_json::Value;

/// One line of indented JSON, and the violations that point at the value which starts on it.
#[derive(Debug, PartialEq, Eq, Serialize)]
pub struct MarkedLine<'v> {
    pub text: String,
    pub violations: Vec<&'v Violation>,
}

/// The value at a violation's path or, for a field that is missing, the nearest one around it.
fn target<'j>(record: &'j Value, violation: &Violation) -> &'j Value {
    let mut value = record;
    for step in violation.path.split('/').skip(1).map(|step| step.replace("~1", "/").replace("~0", "~")) {
        let inside = |value: &'j Value| value.get(&step).or_else(|| value.get(step.parse::<usize>().ok()?));
        // A path leaves out the wrappers of unions.
        let unwrapped = || value.as_object().filter(|wrapper| wrapper.len() == 1)?.values().next().and_then(inside);
        let Some(inner) = inside(value).or_else(unwrapped) else { break };
        value = inner;
    }
    value
}

/// A value inside another, and what is written before it.
type Part<'j> = (String, &'j Value);

/// With the brackets around them.
fn parts(value: &Value) -> Option<(Vec<Part<'_>>, [char; 2])> {
    let parts = match value {
        Value::Array(items) => (items.iter().map(|item| (String::new(), item)).collect(), ['[', ']']),
        Value::Object(entries) => (
            Vec::from_iter(entries.iter().map(|(key, inner)| (format!("{}: ", Value::from(key.as_str())), inner))),
            ['{', '}'],
        ),
        _ => return None,
    };
    Some(parts).filter(|(inner, _)| !inner.is_empty())
}

pub fn mark_lines<'v>(record: &Value, violations: &'v [Violation]) -> Vec<MarkedLine<'v>> {
    fn write<'v>(
        value: &Value,
        [indent, lead, tail]: [&str; 3],
        targets: &[(&Value, &'v Violation)],
        lines: &mut Vec<MarkedLine<'v>>,
    ) {
        let violations = targets.iter().filter(|(own, _)| std::ptr::eq(*own, value)).map(|(_, found)| *found).collect();
        let Some((parts, [open, close])) = parts(value) else {
            return lines.push(MarkedLine { text: format!("{indent}{lead}{value}{tail}"), violations });
        };
        lines.push(MarkedLine { text: format!("{indent}{lead}{open}"), violations });
        for (at, (lead, inner)) in parts.iter().enumerate() {
            write(inner, [&format!("{indent}  "), lead, if at + 1 < parts.len() { "," } else { "" }], targets, lines);
        }
        lines.push(MarkedLine { text: format!("{indent}{close}{tail}"), violations: Vec::new() });
    }
    let (targets, mut lines) =
        (Vec::from_iter(violations.iter().map(|found| (target(record, found), found))), Vec::new());
    write(record, [""; 3], &targets, &mut lines);
    lines
}

/// On one line, with each offending value between » and «.
pub fn mark_compactly(record: &Value, violations: &[Violation]) -> String {
    fn write(value: &Value, targets: &[&Value]) -> String {
        let text = parts(value).map_or_else(
            || value.to_string(),
            |(parts, [open, close])| {
                let parts: Vec<String> = parts.into_iter().map(|(lead, inner)| lead + &write(inner, targets)).collect();
                format!("{open}{}{close}", parts.join(", "))
            },
        );
        if targets.iter().any(|own| std::ptr::eq(*own, value)) { format!("»{text}«") } else { text }
    }
    write(record, &Vec::from_iter(violations.iter().map(|found| target(record, found))))
}
