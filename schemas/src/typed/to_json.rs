//! Serializing a generated type to a JSON tree. `serde_json` is not used, as it turns NaN and the infinities into null.

use std::borrow::Cow;

use serde::de::value::Error;
use serde::ser::{self, Error as _, Impossible, Serialize};

use super::values::JsonValue;
use crate::{Code, Json, Violation};

/// The value of a generated type as a JSON tree, for [`Judge::encode_typed`](crate::Judge::encode_typed).
pub fn to_json(value: &impl Serialize) -> Result<Json<'static>, Violation> {
    value.serialize(Builder).map_err(|error| Violation::new(Code::InvalidValue, "", error.to_string()))
}

type Built = Result<Json<'static>, Error>;
type Unused = Impossible<Json<'static>, Error>;

struct Builder;

fn unsupported<T>() -> Result<T, Error> {
    Err(Error::custom("needs only what generated types are made of"))
}

macro_rules! scalars {
    ($($method:ident($type:ty) => $variant:ident),*) => {
        $(fn $method(self, value: $type) -> Built {
            Ok(Json::$variant(value.into()))
        })*
    };
}

macro_rules! refuse {
    ($($method:ident($($type:ty),*) -> $result:ty),*) => {
        $(fn $method(self, $(_: $type),*) -> Result<$result, Error> {
            unsupported()
        })*
    };
}

impl ser::Serializer for Builder {
    type Ok = Json<'static>;
    type Error = Error;
    type SerializeSeq = Items;
    type SerializeMap = Entries;
    type SerializeStruct = Entries;
    type SerializeTuple = Unused;
    type SerializeTupleStruct = Unused;
    type SerializeTupleVariant = Unused;
    type SerializeStructVariant = Unused;

    scalars! {
        serialize_bool(bool) => Bool, serialize_f32(f32) => Float, serialize_f64(f64) => Float,
        serialize_i8(i8) => Int, serialize_i16(i16) => Int, serialize_i32(i32) => Int, serialize_i64(i64) => Int,
        serialize_u8(u8) => Int, serialize_u16(u16) => Int, serialize_u32(u32) => Int
    }

    refuse! {
        serialize_u64(u64) -> Self::Ok, serialize_char(char) -> Self::Ok, serialize_bytes(&[u8]) -> Self::Ok,
        serialize_unit_struct(&'static str) -> Self::Ok, serialize_tuple(usize) -> Unused,
        serialize_tuple_struct(&'static str, usize) -> Unused,
        serialize_tuple_variant(&'static str, u32, &'static str, usize) -> Unused,
        serialize_struct_variant(&'static str, u32, &'static str, usize) -> Unused
    }

    fn serialize_str(self, text: &str) -> Built {
        Ok(Json::String(text.to_owned().into()))
    }

    fn serialize_none(self) -> Built {
        Ok(Json::Null)
    }

    fn serialize_unit(self) -> Built {
        Ok(Json::Null)
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Built {
        value.serialize(self)
    }

    fn serialize_unit_variant(self, _: &'static str, _: u32, symbol: &'static str) -> Built {
        Ok(Json::String(symbol.into()))
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, name: &'static str, value: &T) -> Built {
        if name == JsonValue::NAME {
            return Ok(Json::String(serde_json::to_string(value).map_err(Error::custom)?.into()));
        }
        value.serialize(self)
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        _: &'static str,
        _: u32,
        branch: &'static str,
        value: &T,
    ) -> Built {
        Ok(Json::Object(vec![(branch.into(), value.serialize(self)?)]))
    }

    fn serialize_seq(self, length: Option<usize>) -> Result<Items, Error> {
        Ok(Items { items: Vec::with_capacity(length.unwrap_or(0)) })
    }

    fn serialize_map(self, length: Option<usize>) -> Result<Entries, Error> {
        Ok(Entries { entries: Vec::with_capacity(length.unwrap_or(0)) })
    }

    fn serialize_struct(self, _: &'static str, length: usize) -> Result<Entries, Error> {
        // One more, because the door adds the stamp.
        self.serialize_map(Some(length + 1))
    }
}

struct Items {
    items: Vec<Json<'static>>,
}

impl ser::SerializeSeq for Items {
    type Ok = Json<'static>;
    type Error = Error;

    fn serialize_element<T: Serialize + ?Sized>(&mut self, item: &T) -> Result<(), Error> {
        self.items.push(item.serialize(Builder)?);
        Ok(())
    }

    fn end(self) -> Built {
        Ok(Json::Array(self.items))
    }
}

struct Entries {
    entries: Vec<(Cow<'static, str>, Json<'static>)>,
}

impl ser::SerializeMap for Entries {
    type Ok = Json<'static>;
    type Error = Error;

    fn serialize_key<T: Serialize + ?Sized>(&mut self, key: &T) -> Result<(), Error> {
        let Json::String(key) = key.serialize(Builder)? else { return unsupported() };
        self.entries.push((key, Json::Null));
        Ok(())
    }

    fn serialize_value<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<(), Error> {
        let Some((_, slot)) = self.entries.last_mut() else { return unsupported() };
        *slot = value.serialize(Builder)?;
        Ok(())
    }

    fn end(self) -> Built {
        Ok(Json::Object(self.entries))
    }
}

impl ser::SerializeStruct for Entries {
    type Ok = Json<'static>;
    type Error = Error;

    fn serialize_field<T: Serialize + ?Sized>(&mut self, name: &'static str, value: &T) -> Result<(), Error> {
        self.entries.push((name.into(), value.serialize(Builder)?));
        Ok(())
    }

    fn end(self) -> Built {
        Ok(Json::Object(self.entries))
    }
}
