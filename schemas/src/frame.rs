//! The Confluent wire format, by which a record names its writer schema.

use std::fmt;

use uuid::Uuid;

use crate::avro::wire::Cursor;
use crate::{Code, Violation};

/// The header that newer serializers write in place of the five-byte prefix.
pub const SCHEMA_ID_HEADER: &str = "__value_schema_id";

/// The id by which a record names its writer schema.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum SchemaId {
    Id(u32),
    Guid(Uuid),
}

impl SchemaId {
    /// The violation for a record whose id the registry does not have.
    pub fn unknown(self) -> Violation {
        Violation::new(Code::UnknownSchema, "", format!("needs a registered schema, and the registry has no {self}"))
    }
}

impl fmt::Display for SchemaId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Id(id) => write!(f, "id {id}"),
            Self::Guid(guid) => write!(f, "GUID {guid}"),
        }
    }
}

/// A record's value: the five-byte prefix, followed by `datum`.
pub fn frame(id: u32, datum: &[u8]) -> Vec<u8> {
    [&[0][..], &id.to_be_bytes(), datum].concat()
}

/// Splits the datum of a union into the one of `branches` that it names, and that branch's own datum.
pub fn split_branch<'b, 'd, T>(branches: &'b [T], datum: &'d [u8]) -> Option<(&'b T, &'d [u8])> {
    let mut input = Cursor { bytes: datum, at: 0 };
    let index = usize::try_from(input.int().ok()?).ok()?;
    Some((branches.get(index)?, &datum[input.at..]))
}

/// The violation for a datum that [`split_branch`] cannot split.
pub fn no_such_branch() -> Violation {
    Violation::new(Code::Malformed, "", "needs the index of one of the union's branches")
}

/// Splits a record's value into schema id and datum, given the values of its [`SCHEMA_ID_HEADER`]s.
///
/// The header wins over a prefix, as it does in stock deserializers. They differ on which of several headers counts,
/// so all must agree.
#[inline]
pub fn unframe<'v, 'h>(
    value: &'v [u8],
    mut id_headers: impl Iterator<Item = Option<&'h [u8]>>,
) -> Result<(SchemaId, &'v [u8]), Violation> {
    let bad = |message: &str| Violation::new(Code::BadFrame, "", message);
    let Some(header) = id_headers.next() else {
        return match value {
            [0, a, b, c, d, datum @ ..] => Ok((SchemaId::Id(u32::from_be_bytes([*a, *b, *c, *d])), datum)),
            _ => Err(bad("needs the Confluent prefix (a zero byte and a 4-byte schema id) or a schema-id header")),
        };
    };
    if id_headers.any(|other| other != header) {
        return Err(bad("the schema-id headers need to agree"));
    }
    let id = match header {
        Some([0, id @ ..]) => id.try_into().ok().map(|id| SchemaId::Id(u32::from_be_bytes(id))),
        Some([1, guid @ ..]) => Uuid::from_slice(guid).ok().map(SchemaId::Guid),
        _ => None,
    };
    id.map(|id| (id, value))
        .ok_or_else(|| bad("the schema-id header needs a zero byte and a 4-byte id, or a one and a 16-byte GUID"))
}
