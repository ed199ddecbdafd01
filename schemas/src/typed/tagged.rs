//! Deserializing a union of tagged records. Serde's own way copies the whole record first, wherever its tag stands.

use std::fmt;
use std::marker::PhantomData;

use serde::Deserialize;
use serde::de::value::{MapAccessDeserializer, MapDeserializer};
use serde::de::{Deserializer, Error, MapAccess, Visitor};
use serde_json::Value;

use crate::avro::plan::DEFAULT_TAG;

/// A generated enum whose variants are records with a tag.
#[doc(hidden)]
pub trait Tagged: Sized {
    /// The name of the tag.
    const TAG: &str = DEFAULT_TAG;

    /// The variant for `tag`, from the record's other fields.
    fn from_fields<'de, D: Deserializer<'de>>(tag: &str, fields: D) -> Result<Self, D::Error>;
}

#[doc(hidden)]
pub fn deserialize_tagged<'de, T: Tagged, D: Deserializer<'de>>(deserializer: D) -> Result<T, D::Error> {
    deserializer.deserialize_map(TaggedVisitor(PhantomData))
}

struct TaggedVisitor<T>(PhantomData<T>);

impl<'de, T: Tagged> Visitor<'de> for TaggedVisitor<T> {
    type Value = T;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "a record with a `{}`", T::TAG)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<T, A::Error> {
        let mut before_tag = Vec::<(String, Value)>::new();
        let tag: String = loop {
            match fields.next_key::<String>()? {
                Some(name) if name == T::TAG => break fields.next_value()?,
                Some(name) => before_tag.push((name, fields.next_value()?)),
                None => return Err(Error::missing_field(T::TAG)),
            }
        };
        let after_tag = MapAccessDeserializer::new(fields);
        if before_tag.is_empty() {
            return T::from_fields(&tag, after_tag);
        }
        let all = before_tag.into_iter().chain(serde_json::Map::deserialize(after_tag)?);
        T::from_fields(&tag, MapDeserializer::new(all)).map_err(Error::custom)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Debug, PartialEq, Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Point {
        x: i32,
        y: Option<i32>,
    }

    impl Tagged for Point {
        fn from_fields<'de, D: Deserializer<'de>>(tag: &str, fields: D) -> Result<Self, D::Error> {
            assert_eq!(tag, "point");
            Self::deserialize(fields)
        }
    }

    fn parse(text: &str) -> Result<Point, serde_json::Error> {
        deserialize_tagged(&mut serde_json::Deserializer::from_str(text))
    }

    #[test]
    fn the_tag_may_stand_anywhere_and_must_be_there() {
        for text in [r#"{"kind": "point", "x": 1, "y": 2}"#, r#"{"x": 1, "kind": "point", "y": 2}"#] {
            assert_eq!(parse(text).unwrap(), Point { x: 1, y: Some(2) });
        }
        assert!(parse(r#"{"x": 1}"#).unwrap_err().to_string().contains("missing field `kind`"));
        assert!(parse(r#"{"x": 1, "z": 1, "kind": "point"}"#).unwrap_err().to_string().contains("unknown field `z`"));
    }
}
