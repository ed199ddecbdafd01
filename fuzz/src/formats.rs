//! The formats that are stored in Kafka, each with samples that every later release must read whole.

use dropgate_records::published::Entry;
use dropgate_records::stage::{Checkpoint, Heartbeat, Requeue};
use dropgate_records::{KeyBatch, KeySnapshot, LedgerEntry, Lineage, OffsetNote, Parent, Refusal};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::cases::in_repository;

/// The committed offset that the samples of checkpoints belong to.
const CHECKPOINT_OFFSET: i64 = 5;

struct Format {
    /// Its samples in `tests/stored/v1/formats`, one a line.
    file: &'static str,
    /// Reads a value, and writes it again. `None` if it is not of this format.
    rewrite: fn(&[u8]) -> Option<Vec<u8>>,
}

static FORMATS: [Format; 11] = [
    Format {
        file: "checkpoint.txt",
        rewrite: |value| Some(Checkpoint::parse(CHECKPOINT_OFFSET, str::from_utf8(value).ok()?).metadata().into()),
    },
    Format { file: "contracts_entry.jsonl", rewrite: |value| Some(Entry::parse(value)?.to_value()) },
    Format { file: "heartbeat.jsonl", rewrite: |value| Some(Heartbeat::parse(value)?.to_value()) },
    Format { file: "key_batch.hex", rewrite: |value| Some(KeyBatch::parse(value).ok()?.to_bytes()) },
    Format { file: "key_snapshot.jsonl", rewrite: rewrite_json::<KeySnapshot> },
    Format { file: "ledger_entry.jsonl", rewrite: rewrite_json::<LedgerEntry> },
    Format { file: "lineage.jsonl", rewrite: rewrite_json::<Lineage> },
    Format {
        file: "offset_note.jsonl",
        rewrite: |value| Some(OffsetNote::parse(str::from_utf8(value).ok()?).to_json().into()),
    },
    Format {
        file: "parent.txt",
        rewrite: |value| Some(Parent::parse(str::from_utf8(value).ok()?)?.to_header().into()),
    },
    Format { file: "refusal.jsonl", rewrite: rewrite_json::<Refusal> },
    Format { file: "requeue.jsonl", rewrite: rewrite_json::<Requeue> },
];

fn rewrite_json<T: Serialize + DeserializeOwned>(value: &[u8]) -> Option<Vec<u8>> {
    Some(serde_json::to_vec(&serde_json::from_slice::<T>(value).ok()?).unwrap())
}

impl Format {
    fn samples(&self) -> Vec<Vec<u8>> {
        let text = std::fs::read_to_string(in_repository("tests/stored/v1/formats").join(self.file)).unwrap();
        let bytes = |line: &str| if self.file.ends_with(".hex") { hex::decode(line).unwrap() } else { line.into() };
        text.lines().map(bytes).collect()
    }
}

/// The index of a format in one byte, and then one of its samples.
pub fn seeds() -> Vec<Vec<u8>> {
    let of_format =
        |(index, format): (u8, &Format)| format.samples().into_iter().map(move |sample| [vec![index], sample].concat());
    (0..).zip(&FORMATS).flat_map(of_format).collect()
}

/// Whatever is read must be written in a form that reads back as the same.
pub fn check(input: &[u8]) {
    let Some((index, value)) = input.split_first() else { return };
    let Format { file, rewrite } = FORMATS[usize::from(*index) % FORMATS.len()];
    if let Some(written) = rewrite(value) {
        assert_eq!(rewrite(&written).as_ref(), Some(&written), "{file}: {}", String::from_utf8_lossy(&written));
    }
}

#[test]
fn every_stored_sample_is_read_whole() {
    assert_eq!(std::fs::read_dir(in_repository("tests/stored/v1/formats")).unwrap().count(), FORMATS.len());
    for format in &FORMATS {
        for sample in format.samples() {
            assert_eq!((format.rewrite)(&sample), Some(sample), "{}", format.file);
        }
    }
}
