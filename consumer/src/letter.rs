//! The dead letter of a stage or a reader.

use chrono::{DateTime, Utc};
use dropgate_bus::TopicSettings;
use dropgate_records::stage::FailedIn;
use dropgate_records::{Lineage, Origin, OwnedRecord, RecordView, Refusal, header};
use dropgate_schemas::Violation;

use crate::stage::Failure;

/// A traceback has its cause at the end, so a longer error loses its middle.
const MAX_ERROR_BYTES: usize = 8192;

/// The stage or reader that writes letters.
#[derive(Clone)]
pub(crate) struct LetterSource {
    pub name: String,
    pub group: String,
    pub member: String,
    pub sink: String,
    pub contract: String,
}

/// A drop that is to be set aside.
pub(crate) struct FailedDrop<'a> {
    /// Its position is the one in the sink.
    pub record: &'a OwnedRecord,
    pub version: Option<u32>,
    pub failure: &'a Failure,
    pub attempts: u32,
}

impl LetterSource {
    /// The letter keeps the drop's key, value and headers, unless they are too large for `topic`.
    pub fn letter(&self, drop: &FailedDrop<'_>, topic: &TopicSettings, now: DateTime<Utc>) -> OwnedRecord {
        let FailedDrop { record, failure, .. } = drop;
        let error = shortened(&failure.error);
        let is_truncated = !topic.surely_fits(record.size() + error.len() + Refusal::MAX_BYTES);
        let mut letter = if is_truncated { OwnedRecord::default() } else { OwnedRecord::clone(record) };
        letter.headers.retain(|(name, _)| !name.starts_with(header::PREFIX));
        if let Some(origin) = record.header(header::ORIGIN) {
            letter = letter.with_header(header::ORIGIN, origin);
        }
        if !error.is_empty() {
            letter = letter.with_header(header::ERROR, error);
        }
        let refusal = self.refusal(drop, is_truncated, now).fit(Refusal::MAX_BYTES);
        letter.with_header(header::REASON, failure.code.to_string()).with_header(header::REFUSAL, refusal)
    }

    fn refusal(&self, drop: &FailedDrop<'_>, truncated: bool, now: DateTime<Utc>) -> Refusal {
        let FailedDrop { record, version, failure, attempts } = *drop;
        let input = Origin { topic: self.sink.clone(), partition: record.partition, offset: record.offset };
        let Lineage { first_origin, replays, mended_by } = record.lineage().unwrap_or_else(|| Lineage {
            first_origin: record.origin().as_ref().unwrap_or(&input).to_string(),
            replays: 0,
            mended_by: Vec::new(),
        });
        let rule = failure.violations.first().and_then(|violation| violation.rule.clone());
        Refusal {
            v: Refusal::FORMAT,
            contract: version.map(|_| self.contract.clone()),
            version,
            staged_at: DateTime::from_timestamp_millis(now.timestamp_millis()).unwrap_or(now),
            first_origin,
            replays,
            mended_by,
            gate: self.member.clone(),
            violations: vec![Violation { rule, ..Violation::new(failure.code, "", &failure.message) }],
            omitted: 0,
            truncated,
            stage: Some(FailedIn { name: self.name.clone(), group: self.group.clone(), input, attempts }),
        }
    }
}

fn shortened(error: &str) -> String {
    if error.len() <= MAX_ERROR_BYTES {
        return error.into();
    }
    let start = &error[..error.floor_char_boundary(MAX_ERROR_BYTES / 2)];
    let end = &error[error.ceil_char_boundary(error.len() - MAX_ERROR_BYTES / 2)..];
    format!("{start}\n…\n{end}")
}

#[cfg(test)]
mod tests {
    use dropgate_schemas::Code;

    use super::*;

    fn letter_of(record: &OwnedRecord, error: &str) -> OwnedRecord {
        let [name, group, member, sink, contract] = ["split", "split.doc", "m", "a.sink", "doc"].map(String::from);
        let failure = Failure { error: error.into(), ..Failure::new(Code::HandlerFailed, "it raised") };
        let drop = FailedDrop { record, version: Some(1), failure: &failure, attempts: 3 };
        LetterSource { name, group, member, sink, contract }.letter(
            &drop,
            &TopicSettings::default(),
            DateTime::UNIX_EPOCH,
        )
    }

    fn record(value_bytes: usize) -> OwnedRecord {
        OwnedRecord { partition: 2, offset: 7, value: Some(vec![1; value_bytes]), ..OwnedRecord::default() }
            .with_header("tenant", "acme")
            .with_header(header::ORIGIN, "a.staging/2/9")
            .with_header(header::REQUEUE, "{}")
    }

    #[test]
    fn a_letter_has_the_drop_and_its_error_only_in_a_header_of_its_own() {
        let letter = letter_of(&record(10), "secret");
        let names = Vec::from_iter(letter.headers.iter().map(|(name, _)| name.as_str()));
        assert_eq!(names, ["tenant", header::ORIGIN, header::ERROR, header::REASON, header::REFUSAL]);
        assert_eq!(letter.value, record(10).value);
        let stored = concat!(
            r#"{"v":1,"contract":"doc","version":1,"staged_at":"1970-01-01T00:00:00Z","first_origin":"a.staging/2/9","#,
            r#""replays":0,"gate":"m","violations":[{"code":"handler_failed","path":"","message":"it raised"}],"#,
            r#""stage":{"name":"split","group":"split.doc","input":"a.sink/2/7","attempts":3}}"#
        );
        assert_eq!(str::from_utf8(letter.header(header::REFUSAL).unwrap()), Ok(stored));
    }

    #[test]
    fn a_letter_fits_its_topic_whatever_the_drop_and_the_error() {
        let letter = letter_of(&record(2 << 20), &format!("start{}end", "é".repeat(1 << 20)));
        assert!(letter.value.is_none() && letter.refusal().unwrap().truncated);
        let error = str::from_utf8(letter.header(header::ERROR).unwrap()).unwrap();
        assert!(error.starts_with("start") && error.ends_with("end") && letter.size() < 2 * MAX_ERROR_BYTES);
    }
}
