//! The functions that a rewritten rule calls, and the budget of steps that they draw on.

use std::any::Any;
use std::cell::RefCell;
use std::collections::HashSet;
use std::sync::Arc;

use cel::ExecutionError;
use cel::common::functions::Function;
use cel::common::types::{CelBool, CelBytes, CelInt, CelList, CelMap, CelNull, CelString, Kind, Type};
use cel::common::value::{CowVal, StaticVal, Val};
use regex::Regex;

use super::budget::{BYTES_A_STEP, spend};
use super::computed_patterns;

/// Comparing or copying this many items costs one step.
const ITEMS_A_STEP: usize = 16;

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

/// Each with its number of arguments.
pub(super) const HELPERS: [(&str, usize, Function); 8] = [
    (HAS, 2, has),
    (MATCHES, 2, matches),
    (SEARCHED, 1, searched),
    (SCANNED, 1, scanned),
    (SIZED, 1, sized),
    (PAIRED, 2, paired),
    (DISTINCT, 1, distinct),
    (ORDERED, 1, ordered),
];

thread_local! {
    /// The number of each call of which one paired operand is known, and that operand's size.
    static UNPAIRED: RefCell<Vec<(i64, usize)>> = const { RefCell::new(Vec::new()) };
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
        Some(literal) => literal.0.is_match(text),
        None => {
            let pattern = arguments[1].downcast_ref::<CelString<'_>>().ok_or_else(wrong_type)?;
            computed_patterns::is_match(pattern.inner(), text)?
        }
    };
    Ok(CowVal::owned(CelBool::from(is_match)))
}

fn searched<'b, 'v>(arguments: Arguments<'b, 'v>) -> Returned<'b, 'v> {
    pay(arguments[0].downcast_ref::<CelList<'_>>().map_or(0, |list| list.len()), arguments)
}

/// A value's size, and how much of that costs a step.
fn size(value: &dyn Val) -> (usize, usize) {
    let items = value.downcast_ref::<CelList<'_>>().map(|list| (list.len(), ITEMS_A_STEP));
    let text = value.downcast_ref::<CelString<'_>>().map(|text| text.len());
    let bytes = text.or(value.downcast_ref::<CelBytes<'_>>().map(|bytes| bytes.len()));
    items.unwrap_or((bytes.unwrap_or(0), BYTES_A_STEP))
}

fn scanned<'b, 'v>(arguments: Arguments<'b, 'v>) -> Returned<'b, 'v> {
    let (size, a_step) = size(&*arguments[0]);
    pay(size / a_step, arguments)
}

fn sized<'b, 'v>(arguments: Arguments<'b, 'v>) -> Returned<'b, 'v> {
    pay(arguments[0].downcast_ref::<CelString<'_>>().map_or(0, |text| text.len() / BYTES_A_STEP), arguments)
}

fn paired<'b, 'v>(arguments: Arguments<'b, 'v>) -> Returned<'b, 'v> {
    let call = *arguments[1].downcast_ref::<CelInt>().ok_or_else(wrong_type)?.inner();
    let (own, a_step) = size(&*arguments[0]);
    let other = UNPAIRED.with_borrow_mut(|unpaired| {
        let other = unpaired.extract_if(.., |(number, _)| *number == call).next();
        unpaired.extend(other.is_none().then_some((call, own)));
        other.map_or(0, |(_, size)| size)
    });
    pay(own.saturating_mul(other) / a_step, arguments)
}

/// Gives back the first argument, if the budget holds.
fn pay<'b, 'v>(steps: usize, mut arguments: Arguments<'b, 'v>) -> Returned<'b, 'v> {
    if spend(steps) { Ok(arguments.swap_remove(0)) } else { Err(ExecutionError::Interrupted) }
}

fn distinct<'b, 'v>(arguments: Arguments<'b, 'v>) -> Returned<'b, 'v> {
    let items =
        Vec::from_iter(arguments[0].downcast_ref::<CelList<'_>>().ok_or_else(wrong_type)?.iter().map(|item| &**item));
    // Numbers of different types can be equal, so a double or a uint among them rules hashing out.
    let keys = items.iter().map(|item| {
        let text = item.downcast_ref::<CelString<'_>>().map(|text| Ok(text.inner()));
        text.or(item.downcast_ref::<CelInt>().map(|number| Err(*number.inner())))
    });
    let (keys, mut seen, mut unique) = (keys.collect::<Option<Vec<_>>>(), HashSet::new(), Vec::<&dyn Val>::new());
    for (at, item) in items.iter().enumerate() {
        if !spend(1 + if keys.is_some() { 0 } else { unique.len() / ITEMS_A_STEP }) {
            return Err(ExecutionError::Interrupted);
        }
        let is_new = match &keys {
            Some(keys) => seen.insert(keys[at]),
            None => !unique.iter().any(|earlier| item.equals(*earlier)),
        };
        unique.extend(is_new.then_some(*item));
    }
    Ok(CowVal::owned(CelList::from(Vec::from_iter(unique.into_iter().map(Val::clone_as_boxed)))))
}

fn ordered<'b, 'v>(mut arguments: Arguments<'b, 'v>) -> Returned<'b, 'v> {
    let Some(map) = arguments[0].downcast_ref::<CelMap<'_>>() else { return Ok(arguments.swap_remove(0)) };
    // A loop that stops early pays for few of the keys that are sorted here.
    if !spend(map.len() / 8) {
        return Err(ExecutionError::Interrupted);
    }
    let mut keys: Vec<_> = map.keys().collect();
    keys.sort();
    Ok(CowVal::owned(CelList::from(keys.into_iter().map(|key| key.inner().clone_as_boxed()).collect::<Vec<_>>())))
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
