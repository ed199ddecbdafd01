//! The Avro values that Rust has no type for, written as the JSON form writes them.

use base64::Engine;
use base64::engine::general_purpose::STANDARD_PAD_INDIFFERENT as BASE64;
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// An Avro `bytes` value. In the JSON form it is base64.
///
/// ```
/// use dropgate_schemas::typed::Bytes;
///
/// assert_eq!(serde_json::to_value(Bytes(b"abc".to_vec())).unwrap(), "YWJj");
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Bytes(pub Vec<u8>);

/// An Avro `fixed` value of `N` bytes. In the JSON form it is base64.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Fixed<const N: usize>(pub [u8; N]);

/// An Avro decimal as text, such as `12.50`, since a contract may ask for more digits than a number type holds.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Decimal(pub String);

/// Any JSON value, for a string with `"json": true`.
///
/// ```
/// use dropgate_schemas::typed::JsonValue;
///
/// let details = JsonValue(serde_json::json!({"pages": [1, 2]}));
/// assert_eq!(details.0["pages"][1], 2);
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename = "dropgate.JsonValue")]
pub struct JsonValue(pub serde_json::Value);

impl JsonValue {
    /// The name under which a serializer meets it.
    pub(super) const NAME: &str = "dropgate.JsonValue";
}

impl std::str::FromStr for JsonValue {
    type Err = serde_json::Error;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        text.parse().map(Self)
    }
}

impl Serialize for Bytes {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&BASE64.encode(&self.0))
    }
}

impl<'de> Deserialize<'de> for Bytes {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        BASE64.decode(String::deserialize(deserializer)?).map(Self).map_err(|_| D::Error::custom("needs base64"))
    }
}

impl<const N: usize> Serialize for Fixed<N> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&BASE64.encode(self.0))
    }
}

impl<'de, const N: usize> Deserialize<'de> for Fixed<N> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let Bytes(bytes) = Bytes::deserialize(deserializer)?;
        bytes.try_into().map(Self).map_err(|_| D::Error::custom(format_args!("needs {N} bytes")))
    }
}
