//! A record's key and headers in JSON: text where they are text, and null kept apart from empty.

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use serde::{Deserialize, Serialize};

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
    pub(crate) fn of(bytes: Option<&[u8]>) -> Self {
        text_or_base64(bytes, Self::Text, Self::Binary)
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
    pub(crate) fn of(name: &[u8], value: Option<&[u8]>) -> Self {
        Self {
            name: text_or_base64(Some(name), Name::Text, Name::Binary),
            value: text_or_base64(value, Value::Text, Value::Binary),
        }
    }
}
