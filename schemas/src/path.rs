//! Paths into a record, as JSON Pointers.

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
    let mut path = String::new();
    for step in steps {
        path.push('/');
        match step {
            Step::Field { name, sensitive } => {
                path.push_str(name);
                if sensitive {
                    break;
                }
            }
            Step::Key(key) => {
                path.push_str(&key[..key.ceil_char_boundary(MAX_PATH_BYTES)].replace('~', "~0").replace('/', "~1"));
            }
            Step::Index(index) => path.push_str(&index.to_string()),
        }
        if path.len() > MAX_PATH_BYTES {
            path.truncate(path.floor_char_boundary(MAX_PATH_BYTES));
            return path + "…";
        }
    }
    path
}
