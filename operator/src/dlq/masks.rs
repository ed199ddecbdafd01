//! A record that goes out to be mended with its sensitive fields masked, and comes back with them whole.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use dropgate_bus::{Record, RegistryError};
use dropgate_records::RecordView;
use dropgate_schemas::{Contract, Sensitive, binding};
use json_patch::Patch;
use serde_json::Value;

use super::sensitive_paths::{self, ancestors, child};
use super::{fix, tracking};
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
    /// The places in the mended record to which the fix has taken a sensitive value.
    moved_to: Vec<String>,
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
            Self { contract, revealed, masked, hidden, moved_to: Vec::new() }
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

    /// The places of its sensitive fields. A record with no contract has those of the `target` that it is written as.
    fn sensitive_places(&self, target: Option<&Contract>) -> Vec<String> {
        let is_wholly_masked = self.hidden.contains_key("");
        match self.contract.as_deref().or(target) {
            Some(contract) if is_wholly_masked => {
                sensitive_paths::possibly_sensitive(contract.schema.plan(), &self.revealed)
            }
            Some(_) => self.hidden.keys().cloned().collect(),
            None => Vec::new(),
        }
    }

    /// Notes where a patch takes sensitive values. It works on the revealed record, so no mask shows that.
    pub fn track(&mut self, patch: &Patch, target: Option<&Contract>) -> Result<(), String> {
        let before = self.sensitive_places(target);
        if !before.is_empty() {
            let after = tracking::places_after(patch, &self.revealed, &before)?;
            let before = HashSet::<String>::from_iter(before);
            self.moved_to.extend(after.into_iter().filter(|place| !before.contains(place)));
        }
        Ok(())
    }

    /// Whether a sensitive field of this record is a plain one once `mended` is written as `encoded`.
    pub fn is_exposed_by(&self, mended: &Value, encoded: binding::Decoded<'_>) -> bool {
        let masked = sensitive_paths::encoded_as_sensitive(encoded, mended);
        let is_masked = |place: &str| masked.contains(place) || ancestors(place).any(|outer| masked.contains(outer));
        // A field stays sensitive when the fix gives it a new value.
        let unmoved = self.sensitive_places(None);
        unmoved.iter().chain(&self.moved_to).any(|place| mended.pointer(place).is_some() && !is_masked(place))
    }

    /// Whether `text` is what a command makes of a mask, such as by cutting it short.
    fn is_from_mask(&self, text: &str, here: impl FnOnce() -> String) -> bool {
        let mask = || self.shown(Sensitive::Mask).pointer(&here())?.as_str().filter(|mask| has_mask(mask));
        has_mask(text) || self.has_masks() && text.len() > 1 && mask().is_some_and(|mask| mask.contains(text))
    }

    /// Undoes what the way out and back has done to `mended`. Fails with why that cannot be done safely.
    pub fn restore(&mut self, mended: &mut Value) -> Result<(), String> {
        let mut moved_to = Vec::new();
        self.restore_at(mended, Some(&self.revealed), &mut Vec::new(), &mut moved_to)?;
        self.moved_to.extend(moved_to);
        Ok(())
    }

    fn restore_at<'v>(
        &self,
        value: &'v mut Value,
        original: Option<&Value>,
        steps: &mut Vec<Cow<'v, str>>,
        moved_to: &mut Vec<String>,
    ) -> Result<(), String> {
        let pointer = |steps: &[Cow<'_, str>]| steps.iter().fold(String::new(), |pointer, step| child(&pointer, step));
        let mut inside = |steps: &mut Vec<_>, step, inner, original| {
            steps.push(step);
            self.restore_at(inner, original, steps, moved_to).map(|()| drop(steps.pop()))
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
                if place != here {
                    moved_to.push(here.clone());
                }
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
