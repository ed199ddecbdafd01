//! The string fields of a stamp, for code that reads one from every drop.

use crate::Contract;
use crate::avro::plan::{Node, ROOT};
use crate::avro::tape::Decoded;

/// The place of a string field, optional or not, in one contract's stamp.
#[derive(Clone, Copy, Debug)]
pub struct StampString {
    stamp_position: usize,
    field_position: usize,
    pub is_sensitive: bool,
}

fn is_string(node: &Node) -> bool {
    matches!(node, Node::String | Node::Uuid)
}

impl StampString {
    /// The field's UTF-8 in a drop of its contract. `None` if it holds no string.
    #[inline]
    pub fn read<'d>(&self, drop: Decoded<'d>) -> Option<&'d [u8]> {
        let cell = drop.field(drop.field(0, self.stamp_position), self.field_position);
        is_string(drop.node(cell)).then(|| drop.bytes(cell))
    }
}

impl Contract {
    /// The stamp's string fields, each with its name.
    pub fn stamp_strings(&self) -> Vec<(&str, StampString)> {
        let plan = &self.schema.plan;
        let (Some((stamp_position, stamp)), Some(root)) = (self.stamp(), plan.record(ROOT)) else { return Vec::new() };
        let mut found = Vec::new();
        for (field_position, field) in stamp.fields.iter().enumerate() {
            if plan.branches(&field.node).iter().any(|branch| is_string(plan.node(*branch))) {
                let is_sensitive = root.fields[stamp_position].sensitive || field.sensitive;
                found.push((field.name.as_str(), StampString { stamp_position, field_position, is_sensitive }));
            }
        }
        found
    }

    /// The stamp's string field of this name.
    pub fn stamp_string(&self, name: &str) -> Option<StampString> {
        self.stamp_strings().into_iter().find(|(found, _)| *found == name).map(|(_, field)| field)
    }
}
