//! A letter after its fix, and the record that is staged for it.

use dropgate_bus::TransactionalRecord;
use dropgate_records::RecordView;
use dropgate_records::{Lineage, header};
use dropgate_schemas::{SCHEMA_ID_HEADER, Violation};

use super::Difference;
use super::ledger_writer::LedgerWriter;
use super::letter_reader::Letter;

/// What the lineage, its proof and the record's framing add.
const RECORD_OVERHEAD: usize = 1500;

/// What a fix has made of a letter. `None` is what the letter has.
#[derive(Default)]
pub(super) struct Mended {
    pub value: Option<Vec<u8>>,
    pub key: Option<Option<Vec<u8>>>,
    pub violations: Vec<Violation>,
    /// For a dry run.
    pub differences: Vec<Difference>,
}

/// Why a letter cannot be sent, even by force.
#[derive(Debug)]
pub(super) enum Unsendable {
    Because(String),
    /// Its JSON cannot be written in Avro.
    Unencodable(Vec<Violation>),
}

pub(super) type Attempt<T> = Result<T, Unsendable>;

impl<T: Into<String>> From<T> for Unsendable {
    fn from(why: T) -> Self {
        Self::Because(why.into())
    }
}

/// No less than the size of [`restaged`].
pub(super) fn restaged_size(letter: &Letter, mended: &Mended) -> usize {
    letter.content().map_or(0, |record| record.size()) + mended.value.as_ref().map_or(0, Vec::len) + RECORD_OVERHEAD
}

pub(super) fn restaged<'a>(
    writer: &LedgerWriter,
    who: &str,
    letter: &'a Letter,
    mended: &'a Mended,
) -> TransactionalRecord<'a> {
    let (record, refusal) = letter.content().ok().zip(letter.refusal.as_ref()).expect("only such a letter is mended");
    let mut headers = record.copy_users_headers();
    if mended.value.is_some() {
        // The new value has its id in its prefix, and a header would win over that.
        headers.remove(SCHEMA_ID_HEADER);
    }
    let key = mended.key.as_ref().map_or(record.key(), Option::as_deref);
    let value = mended.value.as_deref().or(record.value());
    let is_changed = (key, value) != (record.key(), record.value());
    let lineage = Lineage::after(refusal, is_changed.then_some(who));
    let lineage = serde_json::to_vec(&lineage).expect("a lineage has only strings for keys");
    headers.add(header::REPLAY, &lineage);
    headers.add(header::PROOF, writer.replay_key.sign([Some(&lineage), key, value]).as_bytes());
    TransactionalRecord { topic: writer.staging, partition: letter.id.partition, key, value, timestamp: None, headers }
}
