//! The three ways to mend letters: a JSON Patch, a command, and a file that was mended by hand.

use std::collections::HashMap;

use dropgate_records::{Origin, RecordView};
use dropgate_schemas::{Json, JsonRecords, Limits, Sensitive};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};

use super::unsendable::{Attempt, Unsendable};
use crate::{FixError, Header, Key};

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// The start of every mask.
pub(super) const MASK_START: &str = "<masked";

/// A change that a replay makes to each letter.
pub struct Fix {
    pub(super) kind: FixKind,
    /// The hash of the patch, the command or the file, for the ledger.
    pub(super) hash: String,
}

pub(super) enum FixKind {
    Patch {
        patch: json_patch::Patch,
        has_mask: bool,
    },
    Command(String),
    /// Each letter as it was exported, and then changed.
    Edits(HashMap<Origin, Map<String, Value>>),
}

impl Fix {
    fn new(kind: FixKind, text: &[u8]) -> Self {
        Self { kind, hash: format!("sha256:{}", hex::encode(Sha256::digest(text))) }
    }

    /// A JSON Patch, as in RFC 6902.
    pub fn patch(text: &[u8]) -> Result<Self, FixError> {
        if !parse::<Value>(text, 1)?.is_array() {
            return Err(FixError::PatchIsNoList);
        }
        let patch: json_patch::Patch =
            parse(text, 1).map_err(|cause| FixError::InvalidPatch { cause: cause.into() })?;
        Ok(Self::new(FixKind::Patch { has_mask: has_mask(&patch.to_string()), patch }, text))
    }

    /// A shell command that reads records as JSON Lines, and writes one for each, or null to leave it.
    pub fn command(command: &str) -> Self {
        Self::new(FixKind::Command(command.into()), command.as_bytes())
    }

    /// The output of `dlq export`, after mending.
    pub fn edits(text: &[u8]) -> Result<Self, FixError> {
        let mut records = JsonRecords::new(text, &Limits::CEILING);
        let mut edits = HashMap::new();
        while let Ok(Some((line, record))) = records.next_record() {
            let letter: Map<String, Value> = parse(record, line)?;
            let id = letter.get("origin").and_then(Value::as_str).and_then(|id| id.parse::<Origin>().ok());
            let id = id.ok_or(FixError::MissingOrigin { line })?;
            if edits.insert(id.clone(), letter).is_some() {
                return Err(FixError::RepeatedLetter { id, line });
            }
        }
        if edits.is_empty() { Err(FixError::NoLetters) } else { Ok(Self::new(FixKind::Edits(edits), text)) }
    }

    /// One letter's record, after mending.
    pub fn edit(id: &Origin, record: &[u8]) -> Result<Self, FixError> {
        let letter = Map::from_iter([("record".into(), parse(record, 1)?)]);
        Ok(Self::new(FixKind::Edits([(id.clone(), letter)].into()), record))
    }

    /// The ids of the letters that it mends, if it names them.
    pub fn ids(&self) -> Option<impl Iterator<Item = &Origin>> {
        if let FixKind::Edits(edits) = &self.kind { Some(edits.keys()) } else { None }
    }
}

/// Parses JSON with the limits and the messages of the JSON form. A key that comes twice is an error.
pub(super) fn parse<T: DeserializeOwned>(text: &[u8], line: usize) -> Result<T, FixError> {
    if let Some(key) = Json::parse_from_line(text, line, &Limits::CEILING)?.repeated_key() {
        return Err(FixError::RepeatedKey { key: key.to_string(), line });
    }
    Ok(serde_json::from_slice(text.strip_prefix(BYTE_ORDER_MARK).unwrap_or(text))?)
}

/// Whether `text` holds a mask in any letter case, since a command may have changed that.
pub(super) fn has_mask(text: &str) -> bool {
    text.as_bytes().windows(MASK_START.len()).any(|part| part.eq_ignore_ascii_case(MASK_START.as_bytes()))
}

/// The key in an exported letter, if it was changed. Changed headers or bytes are refused rather than ignored.
pub(super) fn edited_key(edit: &Map<String, Value>, record: &impl RecordView) -> Attempt<Option<Option<Vec<u8>>>> {
    // The export may have been made with or without --reveal.
    let forms = [Sensitive::Reveal, Sensitive::Mask];
    if let Some(given) = edit.get("headers") {
        let given = Vec::<Header>::deserialize(given).map_err(|_| Unsendable::HeadersChanged)?;
        if forms.iter().all(|form| Header::all_of(record, *form) != given) {
            return Err(Unsendable::HeadersChanged);
        }
    }
    if edit.get("hex").is_some_and(|given| given.as_str() != record.value().map(hex::encode).as_deref()) {
        return Err(Unsendable::HexChanged);
    }
    let Some(given) = ["key", "key_base64"].into_iter().find_map(|name| Some(json!({name: edit.get(name)?}))) else {
        return Ok(None);
    };
    match Key::deserialize(given).map_err(|_| Unsendable::InvalidKey)? {
        given if forms.iter().any(|form| Key::of(record.key(), *form) == given) => Ok(None),
        Key::Text(Some(text)) if has_mask(&text) => Err(Unsendable::MaskInKey),
        given => given.bytes().map(Some).map_err(|_| Unsendable::InvalidBase64Key),
    }
}

#[cfg(test)]
mod tests {
    use std::assert_matches;

    use dropgate_records::OwnedRecord;

    use super::*;

    #[test]
    fn each_fault_of_a_file_has_its_error() {
        let letter = "{\"origin\": \"a/0/1\"}\n";
        let edits = |text: &str| Fix::edits(text.as_bytes()).err();
        assert_matches!(edits(letter), None);
        assert_matches!(edits(""), Some(FixError::NoLetters));
        assert_matches!(edits(&format!("{letter}{{}}")), Some(FixError::MissingOrigin { line: 2 }));
        assert_matches!(edits(&letter.repeat(2)), Some(FixError::RepeatedLetter { line: 2, .. }));
        assert_matches!(edits(r#"{"a": 1, "a": 2}"#), Some(FixError::RepeatedKey { .. }));
        assert_matches!(Fix::patch(b"{}").err(), Some(FixError::PatchIsNoList));
        assert_matches!(Fix::patch(b"[{}]").err(), Some(FixError::InvalidPatch { .. }));
    }

    #[test]
    fn an_export_may_change_the_key_but_not_the_headers_or_the_bytes() {
        let record = OwnedRecord { key: Some(b"old".into()), ..OwnedRecord::default() }.with_header("name", "value");
        let key = |edit: Value| edited_key(edit.as_object().unwrap(), &record);
        assert_matches!(key(json!({"key": "old", "headers": [{"name": "name", "value": "value"}]})), Ok(None));
        assert_matches!(key(json!({"key": Sensitive::MASK})), Ok(None));
        assert_matches!(key(json!({"key": null})), Ok(Some(None)));
        assert_eq!(key(json!({"key": "new"})).unwrap(), Some(Some(b"new".into())));
        assert_matches!(key(json!({"key": "<MASKED>-2"})), Err(Unsendable::MaskInKey));
        assert_matches!(key(json!({"key_base64": "?"})), Err(Unsendable::InvalidBase64Key));
        assert_matches!(key(json!({"headers": []})), Err(Unsendable::HeadersChanged));
        assert_matches!(key(json!({"hex": "00"})), Err(Unsendable::HexChanged));
    }
}
