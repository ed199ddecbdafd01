//! A record's key and headers in JSON: text where they are text, and null kept apart from empty.

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use dropgate_records::RecordView;
use dropgate_schemas::{Contract, Judge, Sensitive};
use serde::{Deserialize, Serialize};

/// Null and empty give nothing away, so they are never masked.
fn shown(bytes: Option<&[u8]>, sensitive: Sensitive) -> Option<&[u8]> {
    match bytes {
        Some([_, ..]) if sensitive == Sensitive::Mask => Some(Sensitive::MASK.as_bytes()),
        _ => bytes,
    }
}

/// Whether the key of a record under `contract` may repeat a sensitive field.
pub(crate) fn has_sensitive_keys(contract: Option<&Contract>) -> bool {
    contract.is_none_or(|own| own.schema.plan().has_sensitive_fields())
}

/// Whether a record's key is masked. One that repeats an unmasked `drop_id`, as a door's default key does, is not.
pub(crate) fn is_key_sensitive(record: &impl RecordView, contract: Option<&Contract>, judge: &mut Judge) -> bool {
    let Some(key @ [_, ..]) = record.key() else { return false };
    let mut is_drop_id = || {
        let contract = contract?;
        let (_, datum) = record.unframe().ok()??;
        let drop = judge.decode_leniently(&contract.schema, datum).ok()?;
        Some(contract.stamp_text(drop, "drop_id", Sensitive::Mask)?.as_bytes() == key)
    };
    record.parent().is_some_and(|parent| parent.is_key_sensitive)
        || has_sensitive_keys(contract) && is_drop_id() != Some(true)
}

fn text_or_base64<T>(bytes: Option<&[u8]>, text: fn(Option<String>) -> T, binary: fn(String) -> T) -> T {
    match bytes.map(str::from_utf8).transpose() {
        Ok(found) => text(found.map(Into::into)),
        Err(_) => binary(BASE64.encode(bytes.unwrap_or_default())),
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Key {
    #[serde(rename = "key")]
    Text(Option<String>),
    #[serde(rename = "key_base64")]
    Binary(String),
}

impl Key {
    pub(crate) fn of(bytes: Option<&[u8]>, sensitive: Sensitive) -> Self {
        text_or_base64(shown(bytes, sensitive), Self::Text, Self::Binary)
    }

    pub(crate) fn bytes(&self) -> Result<Option<Vec<u8>>, base64::DecodeError> {
        match self {
            Self::Text(text) => Ok(text.clone().map(String::into_bytes)),
            Self::Binary(encoded) => BASE64.decode(encoded).map(Some),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Header {
    #[serde(flatten)]
    name: Name,
    #[serde(flatten)]
    value: Value,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
enum Name {
    #[serde(rename = "name")]
    Text(Option<String>),
    #[serde(rename = "name_base64")]
    Binary(String),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
enum Value {
    #[serde(rename = "value")]
    Text(Option<String>),
    #[serde(rename = "value_base64")]
    Binary(String),
}

impl Header {
    /// A record's headers, without Dropgate's own. No contract says what their values hold, so all are sensitive.
    pub(crate) fn all_of(record: &impl RecordView, sensitive: Sensitive) -> Vec<Self> {
        let header = |(name, value)| Self {
            name: text_or_base64(Some(name), Name::Text, Name::Binary),
            value: text_or_base64(shown(value, sensitive), Value::Text, Value::Binary),
        };
        record.users_headers().map(header).collect()
    }
}

#[cfg(test)]
mod tests {
    use dropgate_records::{OwnedRecord, header};
    use serde_json::json;

    use super::*;

    #[test]
    fn a_key_survives_its_json_form() {
        for bytes in [None, Some(&b""[..]), Some(b"text"), Some(b"\xff\x00")] {
            let key: Key = serde_json::from_value(json!(Key::of(bytes, Sensitive::Reveal))).unwrap();
            assert_eq!(key.bytes().unwrap().as_deref(), bytes);
        }
    }

    #[test]
    fn masked_headers_keep_their_names_and_leave_out_dropgates_own() {
        let record = OwnedRecord::default().with_header("token", "secret").with_header("empty", "");
        let headers = Header::all_of(&record.with_header(header::ORIGIN, "a/0/0"), Sensitive::Mask);
        assert_eq!(
            json!(headers),
            json!([{"name": "token", "value": Sensitive::MASK}, {"name": "empty", "value": ""}])
        );
    }
}
