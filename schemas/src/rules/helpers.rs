//! The helper functions that a rewritten rule calls. Most of them charge the step budget for the work on a value.

use std::any::Any;
use std::cell::RefCell;
use std::collections::HashSet;
use std::sync::Arc;

use cel::ExecutionError;
use cel::common::functions::Function;
use cel::common::types::{CelBool, CelBytes, CelInt, CelList, CelMap, CelNull, CelString, Kind, Type};
use cel::common::value::{CowVal, StaticVal, Val};
use regex::Regex;

use super::budget::{BYTES_PER_STEP, spend};
use super::computed_patterns;
use super::sorted_map::SortedMap;

/// Comparing or copying this many items costs one step.
const ITEMS_PER_STEP: usize = 16;

/// The helper for `has()`, which is false for null.
pub(super) const HAS: &str = "@has";
/// The helper for `matches()`, with RE2's syntax. A literal pattern is passed already compiled.
pub(super) const MATCHES: &str = "@matches";
/// The wrapper for the right side of `in`, which charges for its items.
pub(super) const SEARCHED: &str = "@searched";
/// The wrapper for an operand of a function, which charges for its text or items.
pub(super) const SCANNED: &str = "@scanned";
/// The wrapper for the operand of `size`, which charges for its text.
pub(super) const SIZED: &str = "@sized";
/// The wrapper for each of two operands, given with their call's number. It charges for the product of their sizes.
pub(super) const PAIRED: &str = "@paired";
/// The helper for `distinct()`, which hashes where it can.
pub(super) const DISTINCT: &str = "@distinct";
/// The wrapper for the range of a loop. It sorts a map's keys, so that a verdict never depends on hash order.
pub(super) const ORDERED: &str = "@ordered";
/// The same for a loop with two variables, which needs the values too.
pub(super) const ORDERED_ENTRIES: &str = "@ordered_entries";

pub(super) struct Helper {
    pub name: &'static str,
    pub arity: usize,
    pub function: Function,
}

pub(super) const HELPERS: [Helper; 9] = [
    Helper { name: HAS, arity: 2, function: has },
    Helper { name: MATCHES, arity: 2, function: matches },
    Helper { name: SEARCHED, arity: 1, function: searched },
    Helper { name: SCANNED, arity: 1, function: scanned },
    Helper { name: SIZED, arity: 1, function: sized },
    Helper { name: PAIRED, arity: 2, function: paired },
    Helper { name: DISTINCT, arity: 1, function: distinct },
    Helper { name: ORDERED, arity: 1, function: ordered },
    Helper { name: ORDERED_ENTRIES, arity: 1, function: ordered_entries },
];

/// The first of a call's two paired operands, while the second has not been evaluated.
struct Unpaired {
    call: i64,
    size: usize,
}

thread_local! {
    static UNPAIRED: RefCell<Vec<Unpaired>> = const { RefCell::new(Vec::new()) };
}

/// Clears what an earlier rule left behind when it stopped between two paired operands.
pub(super) fn clear_unpaired() {
    UNPAIRED.with_borrow_mut(Vec::clear);
}

type Arguments<'b, 'v> = Vec<CowVal<'b, 'v>>;
type Returned<'b, 'v> = Result<CowVal<'b, 'v>, ExecutionError>;

fn wrong_type() -> ExecutionError {
    ExecutionError::MissingArgumentOrTarget
}

fn has<'b, 'v>(arguments: Arguments<'b, 'v>) -> Returned<'b, 'v> {
    let is_null = |value: &dyn Val| value.get_type().kind() == Kind::NullType;
    let holder = &*arguments[0];
    let holder = match holder.downcast_ref::<cel::common::types::CelOptional<'_>>() {
        Some(optional) => optional.inner().unwrap_or(&CelNull),
        None => holder,
    };
    let present = match holder.downcast_ref::<CelMap<'_>>().and_then(Val::as_indexer) {
        Some(fields) => fields.get(&*arguments[1]).is_ok_and(|value| !is_null(&*value)),
        None if is_null(holder) => false,
        None => return Err(wrong_type()),
    };
    Ok(CowVal::owned(CelBool::from(present)))
}

fn matches<'b, 'v>(arguments: Arguments<'b, 'v>) -> Returned<'b, 'v> {
    let text = arguments[0].downcast_ref::<CelString<'_>>().ok_or_else(wrong_type)?.inner();
    let is_match = match arguments[1].downcast_ref::<Pattern>() {
        Some(Pattern(regex)) => regex.is_match(text),
        None => {
            let pattern = arguments[1].downcast_ref::<CelString<'_>>().ok_or_else(wrong_type)?;
            computed_patterns::is_match(pattern.inner(), text)?
        }
    };
    Ok(CowVal::owned(CelBool::from(is_match)))
}

fn searched<'b, 'v>(arguments: Arguments<'b, 'v>) -> Returned<'b, 'v> {
    let items = arguments[0].downcast_ref::<CelList<'_>>().map_or(0, |list| list.len());
    charge(items, arguments)
}

struct Size {
    /// The number of items in a list, or of bytes in a text.
    length: usize,
    /// The length that costs one step.
    per_step: usize,
}

fn size(value: &dyn Val) -> Size {
    if let Some(list) = value.downcast_ref::<CelList<'_>>() {
        return Size { length: list.len(), per_step: ITEMS_PER_STEP };
    }
    let text = value.downcast_ref::<CelString<'_>>().map(|text| text.len());
    let bytes = value.downcast_ref::<CelBytes<'_>>().map(|bytes| bytes.len());
    Size { length: text.or(bytes).unwrap_or(0), per_step: BYTES_PER_STEP }
}

fn scanned<'b, 'v>(arguments: Arguments<'b, 'v>) -> Returned<'b, 'v> {
    let size = size(&*arguments[0]);
    charge(size.length / size.per_step, arguments)
}

fn sized<'b, 'v>(arguments: Arguments<'b, 'v>) -> Returned<'b, 'v> {
    let bytes = arguments[0].downcast_ref::<CelString<'_>>().map_or(0, |text| text.len());
    charge(bytes / BYTES_PER_STEP, arguments)
}

fn paired<'b, 'v>(arguments: Arguments<'b, 'v>) -> Returned<'b, 'v> {
    let call = *arguments[1].downcast_ref::<CelInt>().ok_or_else(wrong_type)?.inner();
    let size = size(&*arguments[0]);
    let other_length =
        UNPAIRED.with_borrow_mut(|unpaired| match unpaired.iter().position(|first| first.call == call) {
            Some(index) => unpaired.remove(index).size,
            None => {
                unpaired.push(Unpaired { call, size: size.length });
                0
            }
        });
    charge(size.length.saturating_mul(other_length) / size.per_step, arguments)
}

/// Spends `steps`, and gives back the first argument unless the budget has run out.
fn charge<'b, 'v>(steps: usize, mut arguments: Arguments<'b, 'v>) -> Returned<'b, 'v> {
    if spend(steps) { Ok(arguments.swap_remove(0)) } else { Err(ExecutionError::Interrupted) }
}

/// An item that is equal to another exactly when its key is.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum HashKey<'a> {
    String(&'a str),
    Int(i64),
}

fn distinct<'b, 'v>(arguments: Arguments<'b, 'v>) -> Returned<'b, 'v> {
    let list = arguments[0].downcast_ref::<CelList<'_>>().ok_or_else(wrong_type)?;
    let items: Vec<_> = list.iter().map(|item| &**item).collect();
    // Numbers of different types can be equal, so a double or a uint among them rules hashing out.
    let keys = items.iter().map(|item| {
        let text = item.downcast_ref::<CelString<'_>>().map(|text| HashKey::String(text.inner()));
        text.or(item.downcast_ref::<CelInt>().map(|number| HashKey::Int(*number.inner())))
    });
    let keys: Option<Vec<_>> = keys.collect();
    let mut seen = HashSet::new();
    let mut unique = Vec::<&dyn Val>::new();
    for (index, item) in items.iter().enumerate() {
        let comparison_steps = if keys.is_some() { 0 } else { unique.len() / ITEMS_PER_STEP };
        if !spend(1 + comparison_steps) {
            return Err(ExecutionError::Interrupted);
        }
        let is_new = match &keys {
            Some(keys) => seen.insert(keys[index]),
            None => !unique.iter().any(|earlier| item.equals(*earlier)),
        };
        if is_new {
            unique.push(*item);
        }
    }
    let unique: Vec<_> = unique.into_iter().map(Val::clone_as_boxed).collect();
    Ok(CowVal::owned(CelList::from(unique)))
}

fn ordered<'b, 'v>(mut arguments: Arguments<'b, 'v>) -> Returned<'b, 'v> {
    let Some(map) = arguments[0].downcast_ref::<CelMap<'_>>() else { return Ok(arguments.swap_remove(0)) };
    // Sorting has its own cost, since a loop that stops early is charged for only a few of the keys.
    if !spend(map.len() / 8) {
        return Err(ExecutionError::Interrupted);
    }
    let mut keys: Vec<_> = map.keys().collect();
    keys.sort();
    let keys: Vec<_> = keys.into_iter().map(|key| key.inner().clone_as_boxed()).collect();
    Ok(CowVal::owned(CelList::from(keys)))
}

fn ordered_entries<'b, 'v>(mut arguments: Arguments<'b, 'v>) -> Returned<'b, 'v> {
    let Some(map) = arguments[0].downcast_ref::<CelMap<'_>>() else { return Ok(arguments.swap_remove(0)) };
    // The map is copied, with the items of its values.
    if !spend(map.values().map(|value| size(&**value)).map(|size| 1 + size.length / size.per_step).sum()) {
        return Err(ExecutionError::Interrupted);
    }
    let entries = arguments[0].clone().into_owned();
    Ok(CowVal::owned(SortedMap { keys: ordered(arguments)?.into_owned(), entries }))
}

/// A literal pattern, compiled once.
#[derive(Debug)]
pub(super) struct Pattern(pub Arc<Regex>);

static PATTERN_TYPE: Type = Type::new_unspecified_type("pattern");

impl StaticVal for Pattern {}

impl Val for Pattern {
    fn get_type(&self) -> &Type {
        &PATTERN_TYPE
    }

    fn cel_type() -> &'static Type {
        &PATTERN_TYPE
    }

    fn clone_as_boxed<'v>(&self) -> Box<dyn Val + 'v> {
        Box::new(Self(self.0.clone()))
    }

    fn as_any(&self) -> Option<&dyn Any> {
        Some(self)
    }
}
