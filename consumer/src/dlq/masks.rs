//! A record that goes out to be mended with its sensitive fields masked, and comes back with them whole.

use std::borrow::Cow;
use std::sync::Arc;

use dropgate_bus::{Record, RegistryError};
use dropgate_schemas::{Contract, Sensitive};
use serde_json::Value;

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
    /// `None` where nothing is masked. Inside an array a mask names its place, so that the items may be reordered.
    masked: Option<Value>,
    /// Each mask's JSON Pointer in `masked`, and what it hides.
    hidden: Vec<(String, Value)>,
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
    /// The inner error says why the record has no JSON form. With `Reveal`, it knows nothing of masks.
    pub fn of(
        record: &Record,
        decoder: &mut Decoder,
        sensitive: Sensitive,
    ) -> Result<Result<Self, String>, RegistryError> {
        let Decoded { contract, content } = decoder.decode(record, Sensitive::Reveal)?;
        let revealed = match content {
            Content::Record(json) => parse(json.get().as_bytes()),
            // A producer that sent plain JSON.
            Content::Undecoded(why) => {
                parse(record.value().unwrap_or_default()).ok().filter(Value::is_object).ok_or(why)
            }
        };
        let has_secrets = |own: &Contract| {
            own.schema.plan().records().any(|(_, record)| record.fields.iter().any(|field| field.sensitive))
        };
        let mut masked = None;
        if sensitive == Sensitive::Mask && contract.as_deref().is_none_or(has_secrets) {
            masked = Some(match decoder.decode(record, sensitive)?.content {
                Content::Record(json) if let Ok(masked) = parse(json.get().as_bytes()) => masked,
                _ => Sensitive::MASK.into(),
            });
        }
        Ok(revealed.map(|revealed| {
            let mut hidden = Vec::new();
            masked.iter_mut().for_each(|masked| label(masked, &revealed, "", false, &mut hidden));
            Self { contract, revealed, masked, hidden }
        }))
    }

    /// For a record that has no JSON form, and is written anew.
    pub fn blank(contract: Option<Arc<Contract>>) -> Self {
        Self { contract, ..Self::default() }
    }

    pub fn shown(&self, sensitive: Sensitive) -> &Value {
        self.masked.as_ref().filter(|_| sensitive == Sensitive::Mask).unwrap_or(&self.revealed)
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
        let mut inside = |step, inner, original| {
            steps.push(step);
            self.restore_at(inner, original, steps).map(|()| drop(steps.pop()))
        };
        match (value, original) {
            (value, Some(original)) if value == original => {}
            (Value::Array(items), _) => {
                for (index, item) in items.iter_mut().enumerate() {
                    inside(index.to_string().into(), item, original.and_then(|own| own.get(index)))?;
                }
            }
            (Value::Object(entries), _) => {
                entries
                    .iter_mut()
                    .try_for_each(|(key, inner)| inside(key.into(), inner, original.and_then(|own| own.get(key))))?;
            }
            (value @ Value::String(_), _) if value.as_str().is_some_and(has_mask) => {
                let here = pointer(steps);
                let stands_for = |(place, _): &&(String, Value)| {
                    self.shown(Sensitive::Mask).pointer(place) == Some(value)
                        && (*place == here || value != Sensitive::MASK)
                };
                let (_, hidden) = self.hidden.iter().find(stands_for).ok_or_else(|| {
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

fn label(masked: &mut Value, revealed: &Value, pointer: &str, is_in_array: bool, hidden: &mut Vec<(String, Value)>) {
    match (masked, revealed) {
        (masked, _) if masked == revealed => {}
        (Value::String(mask), _) if mask == Sensitive::MASK => {
            if is_in_array {
                *mask = format!("{MASK_START} {pointer}>");
            }
            hidden.push((pointer.into(), revealed.clone()));
        }
        (Value::Array(items), Value::Array(whole)) => {
            for (index, (item, whole)) in items.iter_mut().zip(whole).enumerate() {
                label(item, whole, &format!("{pointer}/{index}"), true, hidden);
            }
        }
        (Value::Object(entries), _) => {
            for (key, inner) in entries {
                label(inner, &revealed[key], &child(pointer, key), is_in_array, hidden);
            }
        }
        _ => {}
    }
}
