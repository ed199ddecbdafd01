//! What a drop inherits from the drop that it was made from.

use dropgate_records::{Parent, Place};
use dropgate_schemas::{Code, Contract, Json, Violation};

/// A drop that was read, as the cause of another.
#[doc(hidden)]
#[derive(Debug)]
pub struct Cause<'a> {
    pub contract: &'a Contract,
    /// Null for a contract without a stamp.
    pub stamp: Json<'a>,
    pub place: &'a Place,
}

/// A drop that a reader or a stage has given, which others can be [caused by](crate::Publication::caused_by).
pub trait AsCause {
    #[doc(hidden)]
    fn as_cause(&self) -> Result<Cause<'_>, Violation>;
}

impl<'a> Cause<'a> {
    /// Whether this field of a cause's stamp can matter to the drop that it causes.
    pub fn needs_field(contract: &Contract, name: &str) -> bool {
        match name {
            "agent" | "attempt" | "produced_at" => false,
            "drop_id" => contract.schema.plan().has_sensitive_fields(),
            _ => true,
        }
    }

    /// The value that the stamp's field at `position` of `heir` takes over. A masked value never moves to a field that
    /// is shown.
    pub(crate) fn inherited(&self, heir: &Contract, position: usize) -> Option<&Json<'a>> {
        let name = &heir.stamp()?.1.fields[position].name;
        let own_position = self.contract.stamp()?.1.position(name)?;
        let is_exposed =
            self.contract.is_stamp_field_sensitive(own_position) && !heir.is_stamp_field_sensitive(position);
        self.stamp.get(name).filter(|value| !is_exposed && **value != Json::Null)
    }

    /// The parent of a drop that this one has caused.
    pub(crate) fn as_parent(&self, inherits_key: bool) -> Result<Parent<'a>, Violation> {
        let Place { origin, ancestry, .. } = self.place;
        if ancestry.depth >= Parent::MAX_DEPTH {
            let message =
                format!("needs a chain of at most {} ancestors; look for a loop of agents", Parent::MAX_DEPTH);
            return Err(Violation::new(Code::LimitExceeded, "", message));
        }
        let origin = origin.as_deref().unwrap_or("-");
        Ok(Parent {
            origin,
            root: ancestry.root.as_deref().unwrap_or(origin),
            depth: ancestry.depth + 1,
            is_key_sensitive: inherits_key && self.is_key_sensitive(),
            output: None,
        })
    }

    /// Whether an operator would see this drop's key masked.
    fn is_key_sensitive(&self) -> bool {
        let Some(key) = &self.place.key else { return false };
        let is_shown_drop_id = || {
            let position = self.contract.stamp().and_then(|(_, stamp)| stamp.position("drop_id"));
            position.is_some_and(|position| !self.contract.is_stamp_field_sensitive(position))
                && matches!(self.stamp.get("drop_id"), Some(Json::String(id)) if id.as_bytes() == key)
        };
        self.place.ancestry.is_key_sensitive
            || self.contract.schema.plan().has_sensitive_fields() && !is_shown_drop_id()
    }
}
