//! A record that goes out to be mended with its sensitive fields masked, and comes back with them whole.

use dropgate_bus::{Record, RegistryError};
use dropgate_schemas::Sensitive;
use serde_json::Value;

use crate::Content;
use crate::decoder::Decoder;

pub(super) const MASK_START: &str = "<masked";

/// Past this, a tool that keeps numbers as doubles changes them.
const EXACT_IN_A_DOUBLE: u64 = 1 << 53;

#[derive(Default)]
pub(super) struct Document {
    /// Inside an array a mask names its place, so that it stays right when the items are reordered.
    pub masked: Value,
    pub revealed: Value,
    /// Each mask's JSON Pointer in `masked`, and what it hides.
    hidden: Vec<(String, Value)>,
}

fn child(pointer: &str, key: &str) -> String {
    format!("{pointer}/{}", key.replace('~', "~0").replace('/', "~1"))
}

impl Document {
    /// The inner error says why the record has no JSON form.
    pub fn of(record: &Record, decoder: &mut Decoder) -> Result<Result<Self, String>, RegistryError> {
        let parse = |text: &[u8]| {
            serde_json::from_slice::<Value>(text).map_err(|_| "it is nested too deeply to be mended".to_owned())
        };
        let (revealed, masked) =
            (decoder.decode(record, Sensitive::Reveal)?, decoder.decode(record, Sensitive::Mask)?.content);
        let both = match (revealed.content, masked) {
            (Content::Record(revealed), Content::Record(masked)) => {
                parse(revealed.get().as_bytes()).and_then(|whole| {
                    let masked =
                        if masked.get() == revealed.get() { whole.clone() } else { parse(masked.get().as_bytes())? };
                    Ok((masked, whole))
                })
            }
            // A producer that sent plain JSON.
            (Content::Undecoded(why), _) | (_, Content::Undecoded(why)) => parse(record.value().unwrap_or_default())
                .ok()
                .filter(Value::is_object)
                .map(|whole| (Sensitive::MASK.into(), whole))
                .ok_or(why),
        };
        Ok(both.map(|(mut masked, revealed)| {
            let mut hidden = Vec::new();
            label(&mut masked, &revealed, "", false, &mut hidden);
            Self { masked, revealed, hidden }
        }))
    }

    pub fn shown(&self, sensitive: Sensitive) -> &Value {
        if sensitive == Sensitive::Mask { &self.masked } else { &self.revealed }
    }

    /// Gives each mask in `mended` its value back. Fails with why that cannot be done safely.
    pub fn restore(&self, mended: &mut Value) -> Result<(), String> {
        self.restore_at(mended, &mut String::new())
    }

    fn restore_at(&self, value: &mut Value, pointer: &mut String) -> Result<(), String> {
        let length = pointer.len();
        let mut inside = |key: &str, inner: &mut Value| {
            *pointer = child(&pointer[..length], key);
            self.restore_at(inner, pointer)
        };
        match value {
            Value::Array(items) => {
                items.iter_mut().enumerate().try_for_each(|(index, item)| inside(&index.to_string(), item))
            }
            Value::Object(entries) => entries.iter_mut().try_for_each(|(key, inner)| inside(key, inner)),
            Value::String(text)
                if let Some(place) = text.strip_prefix(MASK_START).and_then(|rest| rest.strip_suffix('>')) =>
            {
                let place = if place.is_empty() { pointer.as_str() } else { place.trim_start() };
                match self
                    .hidden
                    .iter()
                    .find(|(own, _)| own == place && self.masked.pointer(own).is_some_and(|mask| mask == text))
                {
                    Some((_, original)) => *value = original.clone(),
                    // The record may really say this.
                    None if self.revealed.pointer(pointer).is_some_and(|own| own == text) => {}
                    None if text == Sensitive::MASK || place.starts_with('/') => {
                        return Err(format!(
                            "the mask at `{pointer}` hides nothing there, and a mask is never staged; to move a masked field, use --reveal"
                        ));
                    }
                    None => {}
                }
                Ok(())
            }
            Value::Number(number) if number.as_f64().is_some_and(|near| near.abs() >= EXACT_IN_A_DOUBLE as f64) => {
                match self.revealed.pointer(pointer).and_then(Value::as_i64) {
                    Some(exact) if number.as_i64() != Some(exact) && number.as_f64() == Some(exact as f64) => {
                        Err(format!(
                            "the number at `{pointer}` has been rounded to a double; use a tool that keeps 64 bits"
                        ))
                    }
                    _ => Ok(()),
                }
            }
            _ => Ok(()),
        }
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
        (masked @ Value::Object(_), Value::Object(whole)) => {
            // A mask can change which branches a union's value fits, so only one of the two may have a wrapper.
            let is_wrapper = whole.len() == 1 && whole.keys().all(|name| masked.get(name).is_none());
            let wrapped = whole.values().next().filter(|inner| is_wrapper && same_keys(masked, inner));
            let whole = wrapped.unwrap_or(revealed);
            for (key, inner) in masked.as_object_mut().into_iter().flatten() {
                label(inner, whole.get(key).unwrap_or(whole), &child(pointer, key), is_in_array, hidden);
            }
        }
        (Value::Object(wrapper), _) => {
            wrapper
                .iter_mut()
                .for_each(|(name, inner)| label(inner, revealed, &child(pointer, name), is_in_array, hidden));
        }
        _ => {}
    }
}

fn same_keys(left: &Value, right: &Value) -> bool {
    left.as_object().zip(right.as_object()).is_some_and(|(left, right)| left.keys().eq(right.keys()))
}
