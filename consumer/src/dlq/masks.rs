//! A record that goes out to be mended with its sensitive fields masked, and comes back with them whole.

use std::borrow::Cow;
use std::cell::Cell;
use std::collections::HashMap;
use std::sync::Arc;

use dropgate_bus::{Record, RegistryError};
use dropgate_schemas::{Contract, Sensitive};
use json_patch::{CopyOperation, MoveOperation, Patch, PatchOperation};
use serde_json::Value;

use super::fix;
use crate::Content;
use crate::decoder::{Decoded, Decoder};

const MASK_START: &str = "<masked";

/// Past this, a tool that keeps numbers as doubles changes them.
const EXACT_IN_A_DOUBLE: u64 = 1 << 53;

#[derive(Default)]
pub(super) struct Document {
    /// What it was written under.
    pub contract: Option<Arc<Contract>>,
    pub revealed: Value,
    /// `None` where nothing is masked. A mask inside a field names its place, so that what holds it may be moved.
    masked: Option<Value>,
    /// Each mask's JSON Pointer in `masked`, and what it hides.
    hidden: HashMap<String, Value>,
    /// Whether the fix has taken a hidden value to another place.
    has_moved: Cell<bool>,
}

fn child(pointer: &str, key: &str) -> String {
    format!("{pointer}/{}", key.replace('~', "~0").replace('/', "~1"))
}

pub(super) fn has_mask(text: &str) -> bool {
    text.as_bytes().windows(MASK_START.len()).any(|part| part.eq_ignore_ascii_case(MASK_START.as_bytes()))
}

fn parse(text: &[u8]) -> Result<Value, String> {
    serde_json::from_slice(text).map_err(|_| "it is nested too deeply to be mended".into())
}

impl Document {
    /// The inner error says why the record has no JSON form.
    pub fn of(record: &Record, decoder: &mut Decoder) -> Result<Result<Self, String>, RegistryError> {
        let Decoded { contract, content } = decoder.decode(record, Sensitive::Reveal)?;
        let revealed = match content {
            Content::Record(json) => parse(json.get().as_bytes()),
            // A producer that sent plain JSON.
            Content::Undecoded(why) => {
                fix::parse(record.value().unwrap_or_default(), 1).ok().filter(Value::is_object).ok_or(why)
            }
        };
        let mut masked = None;
        if contract.as_deref().is_none_or(|own| own.schema.plan().has_sensitive_fields()) {
            masked = Some(match decoder.decode(record, Sensitive::Mask)?.content {
                Content::Record(json) if let Ok(masked) = parse(json.get().as_bytes()) => masked,
                _ => Sensitive::MASK.into(),
            });
        }
        Ok(revealed.map(|revealed| {
            let mut hidden = HashMap::new();
            masked.iter_mut().for_each(|masked| label(masked, &revealed, "", &mut hidden));
            Self { contract, revealed, masked, hidden, has_moved: false.into() }
        }))
    }

    /// For a record that has no JSON form, and is written anew.
    pub fn blank(contract: Option<Arc<Contract>>) -> Self {
        Self { contract, ..Self::default() }
    }

    pub fn shown(&self, sensitive: Sensitive) -> &Value {
        self.masked.as_ref().filter(|_| sensitive == Sensitive::Mask).unwrap_or(&self.revealed)
    }

    pub fn has_masks(&self) -> bool {
        !self.hidden.is_empty()
    }

    /// A patch works on the revealed record, so no mask shows what it moves.
    pub fn note_moves(&self, patch: &Patch) {
        let is_within = |inner: &str, outer: &str| {
            inner.strip_prefix(outer).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
        };
        for operation in patch.iter() {
            if let PatchOperation::Copy(CopyOperation { from, .. }) | PatchOperation::Move(MoveOperation { from, .. }) =
                operation
                && self.hidden.keys().any(|place| is_within(place, from.as_str()) || is_within(from.as_str(), place))
            {
                self.has_moved.set(true);
            }
        }
    }

    /// Whether a mended record, as it would be shown, gives away what this one's contract hides.
    pub fn is_exposed_by(&self, shown: &Value) -> bool {
        let (mut secrets, mut before, mut after) = Default::default();
        self.hidden.values().filter(|_| self.contract.is_some()).for_each(|hidden| count_leaves(hidden, &mut secrets));
        count_leaves(self.shown(Sensitive::Mask), &mut before);
        count_leaves(shown, &mut after);
        after.iter().filter(|(leaf, _)| secrets.contains_key(*leaf)).any(|(leaf, count)| match self.has_moved.get() {
            true => before.get(leaf).is_none_or(|earlier| earlier < count),
            // Keys, booleans and short values are equal by chance too often.
            false => !leaf.1 && !before.contains_key(leaf),
        })
    }

    /// Whether `text` is what a command makes of a mask, such as by cutting it short.
    fn is_from_mask(&self, text: &str, here: impl FnOnce() -> String) -> bool {
        let mask = || self.shown(Sensitive::Mask).pointer(&here())?.as_str().filter(|mask| has_mask(mask));
        has_mask(text) || self.has_masks() && text.len() > 1 && mask().is_some_and(|mask| mask.contains(text))
    }

    /// Undoes what the way out and back has done to `mended`. Fails with why that cannot be done safely.
    pub fn restore(&self, mended: &mut Value) -> Result<(), String> {
        self.restore_at(mended, Some(&self.revealed), &mut Vec::new())
    }

    fn restore_at<'v>(
        &self,
        value: &'v mut Value,
        original: Option<&Value>,
        steps: &mut Vec<Cow<'v, str>>,
    ) -> Result<(), String> {
        let pointer = |steps: &[Cow<'_, str>]| steps.iter().fold(String::new(), |pointer, step| child(&pointer, step));
        let inside = |steps: &mut Vec<_>, step, inner, original| {
            steps.push(step);
            self.restore_at(inner, original, steps).map(|()| drop(steps.pop()))
        };
        match (value, original) {
            (value, Some(original)) if value == original => {}
            (Value::Array(items), _) => {
                for (index, item) in items.iter_mut().enumerate() {
                    inside(steps, index.to_string().into(), item, original.and_then(|own| own.get(index)))?;
                }
            }
            (Value::Object(entries), _) => {
                entries.iter_mut().try_for_each(|(key, inner)| {
                    inside(steps, key.into(), inner, original.and_then(|own| own.get(key)))
                })?;
            }
            (value @ Value::String(_), _)
                if value.as_str().is_some_and(|text| self.is_from_mask(text, || pointer(steps))) =>
            {
                let here = pointer(steps);
                let named =
                    value.as_str().and_then(|mask| mask.strip_prefix(MASK_START)?.strip_prefix(' ')?.strip_suffix('>'));
                let place = named.unwrap_or(&here);
                self.has_moved.set(self.has_moved.get() || place != here);
                let hidden =
                    self.hidden.get(place).filter(|_| self.shown(Sensitive::Mask).pointer(place) == Some(value));
                let hidden = hidden.ok_or_else(|| {
                    format!("the mask at `{here}` hides nothing there, and a mask is never staged; to move or change a masked field, use --reveal")
                })?;
                *value = hidden.clone();
            }
            // A tool that keeps numbers as doubles writes 1 for 1.0, which in a union is another branch.
            (Value::Number(number), Some(Value::Number(exact))) if number.as_f64() == exact.as_f64() => {
                match exact.as_i64() {
                    Some(whole) if whole.unsigned_abs() >= EXACT_IN_A_DOUBLE => {
                        return Err(format!(
                            "the number at `{}` has been rounded to a double; use a tool that keeps 64 bits",
                            pointer(steps)
                        ));
                    }
                    _ => *number = exact.clone(),
                }
            }
            _ => {}
        }
        Ok(())
    }
}

/// Counts the texts of keys and scalars, each with whether it is a common one.
fn count_leaves(value: &Value, found: &mut HashMap<(String, bool), usize>) {
    let leaf = match value {
        Value::Null => return,
        Value::Array(items) => return items.iter().for_each(|item| count_leaves(item, found)),
        Value::Object(entries) => {
            entries.keys().for_each(|key| *found.entry((key.clone(), true)).or_default() += 1);
            return entries.values().for_each(|inner| count_leaves(inner, found));
        }
        Value::String(text) => (text.clone(), text.len() < 3),
        // A whole number may be moved into a double.
        Value::Number(number) => (number.to_string().trim_end_matches(".0").into(), number.to_string().len() < 4),
        Value::Bool(flag) => (flag.to_string(), true),
    };
    *found.entry(leaf).or_default() += 1;
}

fn label(masked: &mut Value, revealed: &Value, pointer: &str, hidden: &mut HashMap<String, Value>) {
    match (masked, revealed) {
        (masked, _) if masked == revealed => {}
        (Value::String(mask), _) if mask == Sensitive::MASK => {
            if pointer.matches('/').count() > 1 {
                *mask = format!("{MASK_START} {pointer}>");
            }
            hidden.insert(pointer.into(), revealed.clone());
        }
        (Value::Array(items), Value::Array(whole)) => {
            for (index, (item, whole)) in items.iter_mut().zip(whole).enumerate() {
                label(item, whole, &format!("{pointer}/{index}"), hidden);
            }
        }
        (Value::Object(entries), _) => {
            for (key, inner) in entries {
                label(inner, &revealed[key], &child(pointer, key), hidden);
            }
        }
        _ => {}
    }
}
