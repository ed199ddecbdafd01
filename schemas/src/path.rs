//! Paths into a record, as JSON Pointers.

use jsonptr::PointerBuf;

/// The length at which a path is cut. A map key can be as long as its record, and each violation beneath it would
/// repeat it.
const MAX_PATH_BYTES: usize = 4096;

/// One step from a value to a value inside it.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Step<'a> {
    Field { name: &'a str, sensitive: bool },
    Key(&'a str),
    Index(usize),
}

/// The JSON Pointer for `steps`, which stops at a sensitive field because the keys below it are data.
pub(crate) fn pointer<'a>(steps: impl IntoIterator<Item = Step<'a>>) -> String {
    let mut path = PointerBuf::new();
    for step in steps {
        match step {
            Step::Field { name, sensitive } => {
                path.push_back(name);
                if sensitive {
                    break;
                }
            }
            Step::Key(key) => path.push_back(&key[..key.ceil_char_boundary(MAX_PATH_BYTES)]),
            Step::Index(index) => path.push_back(index),
        }
        if path.len() > MAX_PATH_BYTES {
            return shortened(path.as_str());
        }
    }
    path.to_string()
}

fn shortened(path: &str) -> String {
    let start = &path[..path.floor_char_boundary(MAX_PATH_BYTES)];
    // Half an escape would make the pointer invalid.
    format!("{}…", start.strip_suffix('~').unwrap_or(start))
}
