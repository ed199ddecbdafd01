//! Runs the command of `replay --exec`.

use std::collections::HashSet;
use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};

use dropgate_schemas::{JsonRecords, Limits};
use serde_json::Value;

use super::fix;
use crate::CommandError;

/// Runs `command` on one batch. It is started anew for each, since most tools write only when their input ends.
pub(super) fn run(command: &str, records: &[&Value]) -> Result<Vec<Value>, CommandError> {
    let child = Command::new("sh").args(["-c", command]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
    let mut child = child.map_err(CommandError::Start)?;
    let mut stdin = child.stdin.take().expect("it is piped");
    let stdout = child.stdout.take().expect("it is piped");
    let input: String = records.iter().map(|record| format!("{record}\n")).collect();
    std::thread::spawn(move || {
        // A command that stops reading shows in its exit code, or in the number of its records.
        let _ = stdin.write_all(input.as_bytes());
    });

    let mut output = BufReader::new(stdout);
    let mended = read_records(&mut output, records.len());
    if mended.is_err() {
        // It may have exited already.
        let _ = child.kill();
    }
    let status = child.wait().map_err(CommandError::Read)?;
    let mended = mended?;
    if !status.success() {
        return Err(CommandError::Exit(status));
    }
    require_one_for_each(records, &mended)?;
    Ok(mended)
}

fn read_records(output: impl BufRead, given: usize) -> Result<Vec<Value>, CommandError> {
    let mut output = JsonRecords::new(output, &Limits::CEILING);
    let mut records = Vec::new();
    while let Some((line, text)) = output.next_record().map_err(CommandError::Read)? {
        if records.len() == given {
            return Err(CommandError::TooManyRecords { given });
        }
        records.push(fix::parse(text, line).map_err(CommandError::InvalidRecord)?);
    }
    Ok(records)
}

/// A record's place in the output says whose key and headers it gets.
fn require_one_for_each(given: &[&Value], written: &[Value]) -> Result<(), CommandError> {
    fn drop_id(record: &Value) -> Option<&str> {
        record["stamp"]["drop_id"].as_str()
    }
    if written.len() < given.len() {
        return Err(CommandError::TooFewRecords { written: written.len(), given: given.len() });
    }
    let given_ids: HashSet<&str> = given.iter().filter_map(|record| drop_id(record)).collect();
    for (before, after) in given.iter().zip(written) {
        if drop_id(after).is_some_and(|id| Some(id) != drop_id(before) && given_ids.contains(id)) {
            return Err(CommandError::Reordered);
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::assert_matches;

    use serde_json::json;

    use super::*;

    fn drop(id: &str) -> Value {
        json!({"stamp": {"drop_id": id}})
    }

    #[test]
    fn records_may_be_left_or_get_new_ids_but_not_be_dropped_or_swapped() {
        let check = |written: &[Value]| require_one_for_each(&[&drop("a"), &drop("b")], written);
        assert_matches!(check(&[Value::Null, drop("new")]), Ok(()));
        assert_matches!(check(&[drop("a")]), Err(CommandError::TooFewRecords { written: 1, given: 2 }));
        assert_matches!(check(&[drop("b"), drop("a")]), Err(CommandError::Reordered));
    }

    #[test]
    fn reading_stops_at_the_first_surplus_or_invalid_record() {
        assert_matches!(read_records(&b"{}\n{}\n"[..], 1), Err(CommandError::TooManyRecords { given: 1 }));
        assert_matches!(read_records(&b"{]\n"[..], 1), Err(CommandError::InvalidRecord(_)));
    }
}
