//! Additions to `jsonptr`.

use jsonptr::{Pointer, PointerBuf};
use serde_json::Value;

/// `pointer` and the pointers to the values that hold its value, the innermost first.
pub(crate) fn with_ancestors(pointer: &Pointer) -> impl Iterator<Item = &Pointer> {
    std::iter::successors(Some(pointer), |pointer| pointer.parent())
}

/// A violation's path as far as it is valid. A long one may have been cut inside an escape.
pub(crate) fn valid_prefix(path: &str) -> &Pointer {
    Pointer::parse(path).or_else(|error| Pointer::parse(&path[..error.pointer_offset()])).unwrap_or(Pointer::root())
}

/// A value directly inside an object or an array.
pub(crate) struct Child<'j> {
    /// Its key, or its index.
    pub key: String,
    pub pointer: PointerBuf,
    pub value: &'j Value,
}

/// The children of `value`, which lies at `pointer`.
pub(crate) fn children<'j>(pointer: &Pointer, value: &'j Value) -> Vec<Child<'j>> {
    let child = |key: String, value| Child { pointer: pointer.with_trailing_token(key.as_str()), key, value };
    match value {
        Value::Array(items) => items.iter().enumerate().map(|(index, item)| child(index.to_string(), item)).collect(),
        Value::Object(entries) => entries.iter().map(|(key, inner)| child(key.clone(), inner)).collect(),
        _ => Vec::new(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ancestors_end_with_the_root() {
        let found: Vec<_> = with_ancestors(Pointer::from_static("/a/b~1c")).map(Pointer::as_str).collect();
        assert_eq!(found, ["/a/b~1c", "/a", ""]);
    }

    #[test]
    fn a_damaged_path_keeps_its_valid_tokens() {
        for (path, expected) in [("/a/b", "/a/b"), ("/a/b~…", "/a"), ("/契/b~", "/契"), ("key", ""), ("", "")] {
            assert_eq!(valid_prefix(path).as_str(), expected);
        }
    }
}
