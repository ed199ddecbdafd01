//! Avro names for JSON Schema's names, which may be any text.

use std::collections::HashSet;

use heck::ToUpperCamelCase;

fn is_name(text: &str) -> bool {
    text.starts_with(|first: char| !first.is_ascii_digit()) && text.chars().all(is_name_letter)
}

fn is_name_letter(letter: char) -> bool {
    letter.is_ascii_alphanumeric() || letter == '_'
}

/// A different valid name for each text. A text that is a valid name stays as it is.
pub(super) fn valid_names(texts: &[String]) -> Vec<String> {
    let mut taken: HashSet<String> = texts.iter().filter(|text| is_name(text)).cloned().collect();
    let name_for = |text: &String| {
        if is_name(text) {
            return text.clone();
        }
        // A letter's own number keeps the name the same when texts are added beside it.
        let spell = |letter: char| match letter {
            _ if is_name_letter(letter) => letter.to_string(),
            _ if letter.is_ascii() => "_".into(),
            _ => format!("u{:04x}", u32::from(letter)),
        };
        let name = String::from_iter(text.chars().map(spell));
        unused(if is_name(&name) { name } else { format!("_{name}") }, "_", &mut taken)
    };
    texts.iter().map(name_for).collect()
}

/// The name of a record or an enum.
pub(super) fn type_name(text: &str) -> String {
    let is_kept = is_name(text) && text.starts_with(|first: char| first.is_ascii_uppercase());
    let name =
        if is_kept { text.into() } else { text.replace(|letter| !is_name_letter(letter), " ").to_upper_camel_case() };
    if is_name(&name) { name } else { format!("Type{name}") }
}

/// Takes `preferred`, or else the first free name with `separator` and a number after it.
pub(super) fn unused(preferred: String, separator: &str, taken: &mut HashSet<String>) -> String {
    let numbered = (2..).map(|number| format!("{preferred}{separator}{number}"));
    let mut names = std::iter::once(preferred.clone()).chain(numbered);
    names.find(|name| taken.insert(name.clone())).expect("the numbers do not run out")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn texts_get_different_valid_names_and_a_valid_one_keeps_its_own() {
        let texts = ["10-K", "a-b", "a b", "a_b", "", "é"].map(String::from);
        assert_eq!(valid_names(&texts), ["_10_K", "a_b_2", "a_b_3", "a_b", "_", "u00e9"]);
        assert_eq!(
            ["Page_Item_", "order line", "3d", "string"].map(type_name),
            ["Page_Item_", "OrderLine", "Type3d", "String"]
        );
    }
}
