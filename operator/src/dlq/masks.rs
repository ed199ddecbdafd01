//! A record that goes out to be mended with its sensitive fields masked, and comes back with them restored.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use dropgate_bus::{Record, RegistryError};
use dropgate_records::RecordView;
use dropgate_schemas::{Contract, Sensitive, binding};
use json_patch::Patch;
use jsonptr::{Pointer, PointerBuf};
use serde_json::Value;

use super::fix::{self, MASK_START, has_mask};
use super::unsendable::{Attempt, Unsendable};
use super::{sensitive_paths, tracking};
use crate::Content;
use crate::decoder::{Decoded, Decoder};
use crate::pointer::with_ancestors;

/// From here on, a tool that keeps numbers as doubles changes them.
const FIRST_INEXACT_INTEGER: u64 = 1 << 53;

/// A record's JSON form, with and without masks.
#[derive(Default)]
pub(super) struct Document {
    /// The contract that it was written under.
    pub contract: Option<Arc<Contract>>,
    /// The length of the index that starts its datum, if its schema is a union.
    pub branch_bytes: usize,
    pub revealed: Value,
    /// `None` where nothing is masked. A mask inside a field names its path, so that what holds it may be moved.
    masked: Option<Value>,
    /// The value behind each mask, by its path in `masked`.
    hidden: HashMap<PointerBuf, Value>,
    /// The paths in the mended record to which the fix has taken a sensitive value.
    moved_to: Vec<PointerBuf>,
}

impl Document {
    pub fn decode(record: &Record, decoder: &mut Decoder) -> Result<Attempt<Self>, RegistryError> {
        let Decoded { contract, content, branch_bytes } = decoder.decode(record, Sensitive::Reveal)?;
        let revealed = match content {
            Content::Record(json) => serde_json::from_str(json.get()).map_err(|_| Unsendable::TooDeep),
            // A producer may have sent plain JSON.
            Content::Undecoded(cause) => {
                let json = fix::parse(record.value().unwrap_or_default(), 1).ok();
                json.filter(Value::is_object).ok_or(Unsendable::Undecoded { cause })
            }
        };
        let mut masked = None;
        if contract.as_deref().is_none_or(|contract| contract.schema.plan().has_sensitive_fields()) {
            masked = Some(match decoder.decode(record, Sensitive::Mask)?.content {
                Content::Record(json) if let Ok(masked) = serde_json::from_str(json.get()) => masked,
                _ => Sensitive::MASK.into(),
            });
        }
        Ok(revealed.map(|revealed| Self { branch_bytes, ..Self::new(contract, revealed, masked) }))
    }

    fn new(contract: Option<Arc<Contract>>, revealed: Value, mut masked: Option<Value>) -> Self {
        let mut hidden = HashMap::new();
        if let Some(masked) = &mut masked {
            label_masks(masked, &revealed, Pointer::root(), &mut hidden);
        }
        Self { contract, revealed, masked, hidden, ..Self::default() }
    }

    /// The document of a record that has no JSON form, and is written anew.
    pub fn blank(contract: Option<Arc<Contract>>) -> Self {
        Self { contract, ..Self::default() }
    }

    pub fn shown(&self, sensitive: Sensitive) -> &Value {
        self.masked.as_ref().filter(|_| sensitive == Sensitive::Mask).unwrap_or(&self.revealed)
    }

    pub fn has_masks(&self) -> bool {
        !self.hidden.is_empty()
    }

    /// The paths of its sensitive fields. A record with no contract has those of the `target` that it is written as.
    fn sensitive_paths(&self, target: Option<&Contract>) -> Vec<PointerBuf> {
        let is_wholly_masked = self.hidden.contains_key(Pointer::root());
        match self.contract.as_deref().or(target) {
            Some(contract) if is_wholly_masked => {
                sensitive_paths::in_any_branch(contract.schema.plan(), &self.revealed)
            }
            Some(_) => self.hidden.keys().cloned().collect(),
            None => Vec::new(),
        }
    }

    /// Notes where a patch takes sensitive values. A patch works on the revealed record, so no mask shows that.
    pub fn track(&mut self, patch: &Patch, target: Option<&Contract>) -> Attempt<()> {
        let before = self.sensitive_paths(target);
        if !before.is_empty() {
            let after = tracking::paths_after(patch, &self.revealed, &before)?;
            let before = HashSet::<PointerBuf>::from_iter(before);
            self.moved_to.extend(after.into_iter().filter(|path| !before.contains(path)));
        }
        Ok(())
    }

    /// Whether a sensitive field of this record is a plain one once `mended` is written as `encoded`.
    pub fn is_exposed_by(&self, mended: &Value, encoded: binding::Decoded<'_>) -> bool {
        let masked = sensitive_paths::as_encoded(encoded, mended);
        let is_exposed = |path: &PointerBuf| {
            mended.pointer(path.as_str()).is_some() && !with_ancestors(path).any(|outer| masked.contains(outer))
        };
        // A field stays sensitive when the fix gives it a new value.
        self.sensitive_paths(None).iter().chain(&self.moved_to).any(is_exposed)
    }

    /// Replaces the masks in `mended` with their values, and undoes what a tool has done to its numbers.
    pub fn restore(&mut self, mended: &mut Value) -> Attempt<()> {
        let mut restorer = Restorer { document: self, path: PointerBuf::new(), moved_to: Vec::new() };
        restorer.restore(mended, Some(&self.revealed))?;
        let moved_to = restorer.moved_to;
        self.moved_to.extend(moved_to);
        Ok(())
    }

    fn mask_at(&self, path: &Pointer) -> Option<&str> {
        self.masked.as_ref()?.pointer(path.as_str())?.as_str().filter(|text| has_mask(text))
    }
}

/// A walk over a mended record.
struct Restorer<'a> {
    document: &'a Document,
    /// The path of the current value.
    path: PointerBuf,
    moved_to: Vec<PointerBuf>,
}

impl Restorer<'_> {
    fn restore(&mut self, value: &mut Value, original: Option<&Value>) -> Attempt<()> {
        if original == Some(value) {
            return Ok(());
        }
        match value {
            Value::Array(items) => {
                for (index, item) in items.iter_mut().enumerate() {
                    self.path.push_back(index);
                    self.restore(item, original.and_then(|original| original.get(index)))?;
                    self.path.pop_back();
                }
            }
            Value::Object(entries) => {
                for (key, inner) in entries {
                    self.path.push_back(key.as_str());
                    self.restore(inner, original.and_then(|original| original.get(key)))?;
                    self.path.pop_back();
                }
            }
            Value::String(text) if self.is_from_mask(text) => *value = self.unmask(text)?,
            // A tool that keeps numbers as doubles writes 1 for 1.0, which in a union is another branch.
            Value::Number(number)
                if let Some(Value::Number(exact)) = original
                    && number.as_f64() == exact.as_f64() =>
            {
                if exact.as_i64().is_some_and(|integer| integer.unsigned_abs() >= FIRST_INEXACT_INTEGER) {
                    return Err(Unsendable::RoundedNumber { path: self.path.clone() });
                }
                *number = exact.clone();
            }
            _ => {}
        }
        Ok(())
    }

    /// Whether `text` is a mask, or what a command has made of one, such as by cutting it short.
    fn is_from_mask(&self, text: &str) -> bool {
        has_mask(text) || text.len() > 1 && self.document.mask_at(&self.path).is_some_and(|mask| mask.contains(text))
    }

    /// The value behind a mask, which must be exactly as it went out.
    fn unmask(&mut self, mask: &str) -> Attempt<Value> {
        let misplaced = || Unsendable::MisplacedMask { path: self.path.clone() };
        let label = mask.strip_prefix(MASK_START).and_then(|rest| rest.strip_prefix(' ')?.strip_suffix('>'));
        let source = match label {
            Some(label) => Pointer::parse(label).map_err(|_| misplaced())?,
            None => self.path.as_ptr(),
        };
        let hidden = self.document.hidden.get(source).filter(|_| self.document.mask_at(source) == Some(mask));
        let hidden = hidden.ok_or_else(misplaced)?;
        if source != self.path.as_ptr() {
            self.moved_to.push(self.path.clone());
        }
        Ok(hidden.clone())
    }
}

/// Collects the value behind each mask, and writes its path into each mask below the top level.
fn label_masks(masked: &mut Value, revealed: &Value, path: &Pointer, hidden: &mut HashMap<PointerBuf, Value>) {
    if masked == revealed {
        return;
    }
    match masked {
        Value::String(mask) if mask == Sensitive::MASK => {
            if path.count() > 1 {
                *mask = format!("{MASK_START} {path}>");
            }
            hidden.insert(path.to_buf(), revealed.clone());
        }
        Value::Array(items) => {
            for (index, item) in items.iter_mut().enumerate() {
                label_masks(item, &revealed[index], &path.with_trailing_token(index), hidden);
            }
        }
        Value::Object(entries) => {
            for (key, inner) in entries {
                label_masks(inner, &revealed[key], &path.with_trailing_token(key.as_str()), hidden);
            }
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use std::assert_matches;

    use serde_json::json;

    use super::*;

    fn document() -> Document {
        let revealed = json!({"pin": 1234, "people": [{"a/b": 30}, {"a/b": 40}], "score": 1.0});
        let person = json!({"a/b": Sensitive::MASK});
        let masked = json!({"pin": Sensitive::MASK, "people": [person, person], "score": 1.0});
        Document::new(None, revealed, Some(masked))
    }

    /// The record after a tool has made `change` to its masked form.
    fn restored(document: &mut Document, change: impl FnOnce(&mut Value)) -> Attempt<Value> {
        let mut json = document.shown(Sensitive::Mask).clone();
        change(&mut json);
        document.restore(&mut json)?;
        Ok(json)
    }

    #[test]
    fn masks_that_come_back_unchanged_give_the_original() {
        let mut document = document();
        assert_eq!(document.shown(Sensitive::Mask)["people"][1]["a/b"], "<masked /people/1/a~1b>");
        assert_eq!(restored(&mut document, |_| {}).unwrap(), document.revealed);
        assert!(document.moved_to.is_empty());
    }

    #[test]
    fn a_labelled_mask_takes_its_value_along() {
        let mut document = document();
        let json = restored(&mut document, |json| json["people"].as_array_mut().unwrap().reverse()).unwrap();
        assert_eq!(json["people"], json!([{"a/b": 40}, {"a/b": 30}]));
        assert_eq!(
            Vec::from_iter(document.moved_to.iter().map(|path| path.as_str())),
            ["/people/0/a~1b", "/people/1/a~1b"]
        );
    }

    #[test]
    fn an_altered_or_misplaced_mask_is_refused() {
        for (field, text) in [("pin", "<MASKED>"), ("pin", "<mas"), ("pin", "<masked x>"), ("new", Sensitive::MASK)] {
            let result = restored(&mut document(), |json| json[field] = text.into());
            assert_matches!(result, Err(Unsendable::MisplacedMask { .. }), "{text}");
        }
    }

    #[test]
    fn a_number_that_a_tool_rewrote_is_restored_unless_it_may_have_been_rounded() {
        assert_eq!(restored(&mut document(), |json| json["score"] = 1.into()).unwrap()["score"].to_string(), "1.0");
        let mut large = Document::new(None, json!({"id": FIRST_INEXACT_INTEGER + 1}), None);
        let result = restored(&mut large, |json| json["id"] = FIRST_INEXACT_INTEGER.into());
        assert_matches!(result, Err(Unsendable::RoundedNumber { .. }));
    }
}
