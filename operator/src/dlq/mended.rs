//! A letter after its fix.

use std::ffi::CStr;

use dropgate_records::RecordView;
use dropgate_schemas::{SCHEMA_ID_HEADER, Violation};

use super::Difference;

/// The result of a fix for one letter.
#[derive(Default)]
pub(super) struct Mended {
    /// `None` if the value is unchanged. A new value has its schema id in its prefix.
    pub value: Option<Vec<u8>>,
    /// `None` if the key is unchanged.
    pub key: Option<Option<Vec<u8>>>,
    /// Whether it is staged with the header `dropgate.idempotent`.
    pub is_idempotent: bool,
    /// The violations for which it would be refused again.
    pub violations: Vec<Violation>,
    /// Filled only in a dry run.
    pub differences: Vec<Difference>,
}

impl Mended {
    pub fn applied_to<'a, R>(&'a self, original: &'a R) -> MendedRecord<'a, R> {
        MendedRecord { original, mended: self }
    }
}

/// The record that a replay stages, without the headers that Dropgate adds.
pub(super) struct MendedRecord<'a, R> {
    original: &'a R,
    mended: &'a Mended,
}

impl<'a, R: RecordView> MendedRecord<'a, R> {
    /// These two outlive the view, unlike the results of [`RecordView`]'s methods.
    pub fn new_key(&self) -> Option<&'a [u8]> {
        self.mended.key.as_ref().map_or(self.original.key(), Option::as_deref)
    }

    pub fn new_value(&self) -> Option<&'a [u8]> {
        self.mended.value.as_deref().or(self.original.value())
    }

    pub fn is_changed(&self) -> bool {
        self.key() != self.original.key() || self.value() != self.original.value()
    }

    /// Whether the schema id's header is removed, since it would win over the id in a new value's prefix.
    pub fn drops_schema_id_header(&self) -> bool {
        self.mended.value.is_some()
    }
}

impl<R: RecordView> RecordView for MendedRecord<'_, R> {
    fn partition(&self) -> i32 {
        self.original.partition()
    }

    fn offset(&self) -> i64 {
        self.original.offset()
    }

    fn timestamp(&self) -> i64 {
        self.original.timestamp()
    }

    fn broker_timestamp(&self) -> Option<i64> {
        self.original.broker_timestamp()
    }

    fn key(&self) -> Option<&[u8]> {
        self.new_key()
    }

    fn value(&self) -> Option<&[u8]> {
        self.new_value()
    }

    fn headers(&self) -> impl Iterator<Item = (&[u8], Option<&[u8]>)> {
        let is_dropped = |name: &[u8]| self.drops_schema_id_header() && name == SCHEMA_ID_HEADER.as_bytes();
        self.original.users_headers().filter(move |(name, _)| !is_dropped(name))
    }

    fn has_header_named_exactly(&self, name: &CStr) -> bool {
        self.headers().any(|(found, _)| found == name.to_bytes()) && self.original.has_header_named_exactly(name)
    }

    fn has_too_many_headers(&self) -> bool {
        self.original.has_too_many_headers()
    }
}

#[cfg(test)]
mod tests {
    use dropgate_records::{OwnedRecord, header};
    use dropgate_schemas::{SchemaId, frame};

    use super::*;

    fn letter() -> OwnedRecord {
        OwnedRecord { key: Some(b"key".into()), value: Some(b"old".into()), ..OwnedRecord::default() }
            .with_header(SCHEMA_ID_HEADER, frame(1, &[]))
            .with_header(header::REFUSAL, "{}")
    }

    #[test]
    fn without_a_change_it_is_the_letter_less_dropgates_headers() {
        let letter = letter();
        let unchanged = Mended::default();
        let record = unchanged.applied_to(&letter);
        assert!(!record.is_changed());
        assert_eq!(Vec::from_iter(record.headers().map(|(name, _)| name)), [SCHEMA_ID_HEADER.as_bytes()]);
    }

    #[test]
    fn a_new_value_is_read_by_the_id_in_its_prefix() {
        let letter = letter();
        let mended = Mended { value: Some(frame(2, b"new")), key: Some(None), ..Mended::default() };
        let record = mended.applied_to(&letter);
        assert_eq!(record.unframe().unwrap(), Some((SchemaId::Id(2), &b"new"[..])));
        assert_eq!(record.key(), None);
    }
}
