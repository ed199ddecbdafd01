//! A record's JSON form with its offending fields marked.

use dropgate_schemas::Violation;
use serde::Serialize;
use serde_json::Value;

use crate::pointer::valid_prefix;

/// One line of indented JSON, and the violations that point at the value which starts on it.
#[derive(Debug, PartialEq, Eq, Serialize)]
pub struct MarkedLine<'v> {
    pub text: String,
    pub violations: Vec<&'v Violation>,
}

/// The record as indented lines.
pub fn mark_lines<'v>(record: &Value, violations: &'v [Violation]) -> Vec<MarkedLine<'v>> {
    let mut writer = LineWriter { marks: Marks::new(record, violations), lines: Vec::new() };
    writer.write(record, "", "", "");
    writer.lines
}

/// The record on one line, with each offending value between » and «.
pub fn mark_compactly(record: &Value, violations: &[Violation]) -> String {
    write_compactly(record, &Marks::new(record, violations))
}

struct Marks<'j, 'v> {
    /// Each violation, with the values that it points at.
    targets: Vec<(&'v Violation, Vec<&'j Value>)>,
}

impl<'j, 'v> Marks<'j, 'v> {
    fn new(record: &'j Value, violations: &'v [Violation]) -> Self {
        let values = |violation: &Violation| violation.places().iter().map(|place| target(record, place)).collect();
        Self { targets: violations.iter().map(|violation| (violation, values(violation))).collect() }
    }

    fn on(&self, value: &Value) -> Vec<&'v Violation> {
        let marks = self.targets.iter().filter(|(_, values)| values.iter().any(|own| std::ptr::eq(*own, value)));
        marks.map(|(violation, _)| *violation).collect()
    }
}

/// The value at a path or, for a field that is missing, the nearest one around it.
fn target<'j>(record: &'j Value, path: &str) -> &'j Value {
    let mut value = record;
    for token in valid_prefix(path).tokens() {
        let key = token.decoded();
        let inside = |value: &'j Value| value.get(&*key).or_else(|| value.get(key.parse::<usize>().ok()?));
        // A path leaves out the wrappers of unions.
        let unwrapped = || value.as_object().filter(|wrapper| wrapper.len() == 1)?.values().next().and_then(inside);
        let Some(inner) = inside(value).or_else(unwrapped) else { break };
        value = inner;
    }
    value
}

/// An array or an object that is not empty.
struct Container<'j> {
    open: char,
    close: char,
    members: Vec<Member<'j>>,
}

struct Member<'j> {
    /// The key with its colon, or nothing for an array's item.
    label: String,
    value: &'j Value,
}

impl<'j> Container<'j> {
    fn of(value: &'j Value) -> Option<Self> {
        match value {
            Value::Array(items) if !items.is_empty() => {
                let members = items.iter().map(|value| Member { label: String::new(), value });
                Some(Self { open: '[', close: ']', members: members.collect() })
            }
            Value::Object(entries) if !entries.is_empty() => {
                let members = entries
                    .iter()
                    .map(|(key, value)| Member { label: format!("{}: ", Value::from(key.as_str())), value });
                Some(Self { open: '{', close: '}', members: members.collect() })
            }
            _ => None,
        }
    }
}

struct LineWriter<'j, 'v> {
    marks: Marks<'j, 'v>,
    lines: Vec<MarkedLine<'v>>,
}

impl LineWriter<'_, '_> {
    fn write(&mut self, value: &Value, indent: &str, label: &str, comma: &str) {
        let violations = self.marks.on(value);
        let Some(Container { open, close, members }) = Container::of(value) else {
            self.lines.push(MarkedLine { text: format!("{indent}{label}{value}{comma}"), violations });
            return;
        };
        self.lines.push(MarkedLine { text: format!("{indent}{label}{open}"), violations });
        let inner_indent = format!("{indent}  ");
        for (index, member) in members.iter().enumerate() {
            let inner_comma = if index + 1 < members.len() { "," } else { "" };
            self.write(member.value, &inner_indent, &member.label, inner_comma);
        }
        self.lines.push(MarkedLine { text: format!("{indent}{close}{comma}"), violations: Vec::new() });
    }
}

fn write_compactly(value: &Value, marks: &Marks<'_, '_>) -> String {
    let text = match Container::of(value) {
        Some(Container { open, close, members }) => {
            let members: Vec<String> =
                members.into_iter().map(|member| member.label + &write_compactly(member.value, marks)).collect();
            format!("{open}{}{close}", members.join(", "))
        }
        None => value.to_string(),
    };
    if marks.on(value).is_empty() { text } else { format!("»{text}«") }
}

#[cfg(test)]
mod tests {
    use dropgate_schemas::Code;
    use serde_json::json;

    use super::*;

    fn at(path: &str) -> [Violation; 1] {
        [Violation::new(Code::RuleFailed, path, "wrong")]
    }

    #[test]
    fn a_path_marks_its_value_or_the_nearest_one_around_it() {
        let record = json!({"a/b": [1, 1], "union": {"Card": {"n": 2}}});
        for (path, expected) in [
            ("/a~1b/1", r#"{"a/b": [1, »1«], "union": {"Card": {"n": 2}}}"#),
            ("/a~1b/9", r#"{"a/b": »[1, 1]«, "union": {"Card": {"n": 2}}}"#),
            ("/union/n", r#"{"a/b": [1, 1], "union": {"Card": {"n": »2«}}}"#),
        ] {
            assert_eq!(mark_compactly(&record, &at(path)), expected);
        }
    }

    #[test]
    fn a_rule_marks_the_fields_that_it_read() {
        let violation = Violation { fields: vec!["/from".into(), "/to".into()], ..at("")[0].clone() };
        let marked = mark_compactly(&json!({"from": 2, "by": 1, "to": 1}), &[violation]);
        assert_eq!(marked, r#"{"from": »2«, "by": 1, "to": »1«}"#);
    }

    #[test]
    fn lines_are_pretty_json_with_a_mark_where_the_value_starts() {
        let record = json!({"list": [1, {}], "last": null});
        let violations = at("/list");
        let lines = mark_lines(&record, &violations);
        assert_eq!(Vec::from_iter(lines.iter().map(|line| &*line.text)).join("\n"), format!("{record:#}"));
        assert_eq!(Vec::from_iter(lines.iter().map(|line| line.violations.len())), [0, 1, 0, 0, 0, 0, 0]);
    }
}
