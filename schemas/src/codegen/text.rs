//! Names and prose from a contract, made safe for source code.

use std::collections::HashSet;

use heck::ToUpperCamelCase;

use crate::Contract;
use crate::avro::plan::{Node, NodeId};

/// `name` as the name of a type or a variant. One that has that form already stays as it is.
pub(super) fn pascal(name: &str) -> String {
    let is_pascal = name.starts_with(|first: char| first.is_ascii_uppercase())
        && name.contains(|letter: char| letter.is_ascii_lowercase())
        && name.chars().all(|letter| letter.is_ascii_alphanumeric());
    let name = if is_pascal { name.into() } else { name.to_upper_camel_case() };
    if name.starts_with(|first: char| first.is_ascii_alphabetic()) { name } else { format!("N{name}") }
}

/// Each name as `spell` gives it, with underscores added where two would be equal. Those that stay as they are win.
pub(super) fn distinct<'n>(
    names: impl Iterator<Item = &'n str> + Clone,
    spell: impl Fn(&str) -> String,
) -> Vec<String> {
    let unchanged: HashSet<&str> = names.clone().filter(|name| spell(name) == *name).collect();
    let mut taken = HashSet::new();
    let choose = |name: &str| {
        let mut spelt = spell(name);
        while spelt != name && unchanged.contains(spelt.as_str()) || !taken.insert(spelt.clone()) {
            spelt.push('_');
        }
        spelt
    };
    names.map(choose).collect()
}

/// Prose as lines, without the characters that end a comment or make code read otherwise than it runs.
pub(super) fn lines(prose: &str) -> Vec<String> {
    let is_unsafe =
        |letter: char| letter.is_control() || matches!(letter, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    prose.trim().lines().map(|line| line.replace(is_unsafe, " ").trim().to_owned()).collect()
}

/// A named type's doc, and after it the messages of its rules.
pub(super) fn description(contract: &Contract, id: NodeId) -> String {
    let doc = match contract.schema.plan.node(id) {
        Node::Record(record) => record.doc.clone(),
        Node::Enum(symbols) => symbols.doc.clone(),
        _ => None,
    };
    let rules = contract
        .rules
        .messages(id)
        .map(|(message, warns)| format!("\n- {message}{}", if warns { " (a warning)" } else { "" }));
    let rules = Some(rules.collect::<String>()).filter(|rules| !rules.is_empty()).map(|rules| format!("Rules:{rules}"));
    doc.into_iter().chain(rules).collect::<Vec<_>>().join("\n\n")
}

/// A string literal that JSON, Python and TypeScript all read.
pub(super) fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

pub(super) fn joined(parts: impl IntoIterator<Item = String>, separator: &str) -> String {
    parts.into_iter().collect::<Vec<_>>().join(separator)
}
