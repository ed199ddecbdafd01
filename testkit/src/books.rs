//! The check that nothing is lost, doubled, changed, reordered or misplaced.

use std::collections::{HashMap, HashSet};

use crate::Record;

/// Compares what a `read_committed` reader finds in the three topics. `is_bad` tells which records must be dead letters.
pub fn check_books(
    staging: &[Record],
    sink: &[Record],
    dead: &[Record],
    is_bad: impl Fn(&Record) -> bool,
) -> Result<(), String> {
    let staged: HashMap<(i32, i64), &Record> =
        staging.iter().map(|record| ((record.partition, record.offset), record)).collect();
    let mut seen = HashSet::new();
    for (records, is_sink) in [(sink, true), (dead, false)] {
        let mut last_offsets = HashMap::new();
        for record in records {
            let (_, partition, offset) = record.origin();
            let Some(original) = staged.get(&(partition, offset)) else {
                return Err(format!("{partition}/{offset} was never staged"));
            };
            let faults = [
                (!seen.insert((partition, offset)), "doubled"),
                (last_offsets.insert(partition, offset).is_some_and(|last| last > offset), "out of order"),
                (is_bad(original) == is_sink, "in the wrong topic"),
                (
                    (&record.key, &record.value, record.foreign_headers())
                        != (&original.key, &original.value, original.foreign_headers()),
                    "changed",
                ),
                (
                    is_sink && (record.partition, record.timestamp) != (partition, original.timestamp),
                    "moved to another partition or time",
                ),
            ];
            if let Some((_, fault)) = faults.iter().find(|(found, _)| *found) {
                return Err(format!("{partition}/{offset} is {fault}"));
            }
        }
    }
    staged
        .keys()
        .find(|origin| !seen.contains(*origin))
        .map_or(Ok(()), |(partition, offset)| Err(format!("{partition}/{offset} is lost")))
}
