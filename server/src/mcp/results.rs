//! The bound on a tool's result, which a model has to read.

use serde_json::Value;

const MAX_BYTES: usize = 64 << 10;
const MAX_TEXT_BYTES_WHEN_CUT: usize = 200;
const MAX_ITEMS_WHEN_CUT: usize = 128;

/// The object as it is if it is small. Otherwise its texts are cut, then its lists, and it has `"shortened": true`.
pub(super) fn bounded(mut object: Value) -> Value {
    let mut max_items = MAX_ITEMS_WHEN_CUT;
    while max_items > 0 && object.to_string().len() > MAX_BYTES {
        shorten(&mut object, max_items);
        object["shortened"] = true.into();
        max_items /= 2;
    }
    object
}

/// A message, which may quote a name of any length that the caller gave.
pub(super) fn bounded_text(mut text: String) -> String {
    cut(&mut text, MAX_BYTES / 16);
    text
}

fn shorten(value: &mut Value, max_items: usize) {
    match value {
        Value::String(text) => cut(text, MAX_TEXT_BYTES_WHEN_CUT),
        Value::Array(items) => {
            items.truncate(max_items);
            for item in items {
                shorten(item, max_items);
            }
        }
        Value::Object(fields) => {
            for field in fields.values_mut() {
                shorten(field, max_items);
            }
        }
        Value::Null | Value::Bool(_) | Value::Number(_) => {}
    }
}

fn cut(text: &mut String, max_bytes: usize) {
    if text.len() > max_bytes {
        text.truncate(text.floor_char_boundary(max_bytes - '…'.len_utf8()));
        text.push('…');
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_small_result_is_untouched() {
        let result = json!({"text": "é".repeat(1000), "items": vec![1; 1000]});
        assert_eq!(bounded(result.clone()), result);
    }

    #[test]
    fn texts_are_cut_before_lists_and_the_result_says_so() {
        let long_texts = bounded(json!({"items": vec!["é".repeat(10_000); 20]}));
        assert_eq!(long_texts["items"].as_array().unwrap().len(), 20);
        let long_lists = bounded(json!({"items": vec![vec!["a".repeat(100); 200]; 200]}));
        for result in [long_texts, long_lists] {
            assert!(result.to_string().len() <= MAX_BYTES);
            assert_eq!(result["shortened"], true);
        }
    }
}
