//! The metadata that a reader gives with each record.

use crate::{Origin, RecordView, header};

/// A record's position in the sink, and the metadata that came with it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Place {
    /// Its partition in the sink.
    pub partition: i32,
    /// Its offset in that partition.
    pub offset: i64,
    /// Its position in staging. `None` if it did not come through the gate.
    pub origin: Option<String>,
    /// Its Kafka key.
    pub key: Option<Vec<u8>>,
    /// The version that it was written in, if the reader's folder or the route's contracts topic has that.
    pub version: Option<u32>,
    /// The warn-mode rules that it broke.
    pub warnings: Vec<String>,
    /// The operators who have changed it since its agent sent it, the latest last.
    pub mended_by: Vec<String>,
    /// The W3C trace context that its producer was in.
    pub traceparent: Option<String>,
    /// The drops that it was made from.
    pub ancestry: Ancestry,
}

/// The chain of drops that led to one.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Ancestry {
    /// The origin of the drop that it was made from.
    pub parent: Option<String>,
    /// The origin at which the chain began. `None` if that is the drop's own.
    pub root: Option<String>,
    /// The number of its ancestors.
    pub depth: u32,
    /// Whether its Kafka key comes from an ancestor whose key is masked.
    pub is_key_sensitive: bool,
}

impl Place {
    /// The place of a sink record that was written in `version`.
    pub fn of(record: &impl RecordView, version: Option<u32>) -> Self {
        let origin = record.header(header::ORIGIN).and_then(|text| str::from_utf8(text).ok());
        let lineage = record.lineage();
        let ancestry = match record.parent() {
            Some(parent) => Ancestry {
                parent: Some(parent.origin.into()),
                root: Some(parent.root.into()),
                depth: parent.depth,
                is_key_sensitive: parent.is_key_sensitive,
            },
            None => {
                Ancestry { root: lineage.as_ref().map(|lineage| lineage.first_origin.clone()), ..Ancestry::default() }
            }
        };
        Self {
            partition: record.partition(),
            offset: record.offset(),
            origin: origin.filter(|text| Origin::parts(text).is_some()).map(Into::into),
            key: record.key().map(Into::into),
            version,
            warnings: record.warnings(),
            mended_by: lineage.map(|lineage| lineage.mended_by).unwrap_or_default(),
            traceparent: record.traceparent().map(Into::into),
            ancestry,
        }
    }
}
