use chrono::{DateTime, Utc};
use dropgate_schemas::Violation;
use serde::{Deserialize, Serialize};

use crate::stage::FailedIn;

/// The value of a dead letter's `dropgate.refusal` header: why it was refused, and by which gate.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Refusal {
    pub v: u32,
    /// `None` where the record matched no contract.
    pub contract: Option<String>,
    pub version: Option<u32>,
    pub staged_at: DateTime<Utc>,
    /// This field and the next two are its [`Lineage`].
    pub first_origin: String,
    pub replays: u32,
    #[serde(default, skip_serializing_if = "is_default")]
    pub mended_by: Vec<String>,
    pub gate: String,
    pub violations: Vec<Violation>,
    /// How many more violations there were than fit.
    #[serde(default, skip_serializing_if = "is_default")]
    pub omitted: usize,
    /// The record did not fit the dead-letter topic. It is still in staging, at the letter's origin.
    #[serde(default, skip_serializing_if = "is_default")]
    pub truncated: bool,
    /// Only on the letter of a stage or a reader. `gate` is then the id of its member.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stage: Option<FailedIn>,
}

/// A record's history of replays. It is for people, and never reaches the judge.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Lineage {
    pub first_origin: String,
    pub replays: u32,
    /// The operators whose replays have changed its key or value, the latest last.
    #[serde(default, skip_serializing_if = "is_default")]
    pub mended_by: Vec<String>,
}

impl Lineage {
    /// A refusal has room for this many names of this length. The ledger has them all, in full.
    const MAX_NAMES: usize = 8;
    const MAX_NAME_BYTES: usize = 100;

    /// The lineage of a letter's replay. `mender` is the operator, if this replay changes the record.
    pub fn after(refusal: &Refusal, mender: Option<&str>) -> Self {
        let mut mended_by = refusal.mended_by.clone();
        if let Some(name) = mender {
            let name = &name[..name.floor_char_boundary(Self::MAX_NAME_BYTES)];
            mended_by.retain(|earlier| earlier != name);
            mended_by.push(name.into());
            mended_by.drain(..mended_by.len().saturating_sub(Self::MAX_NAMES));
        }
        Self { first_origin: refusal.first_origin.clone(), replays: refusal.replays.saturating_add(1), mended_by }
    }
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

impl Refusal {
    pub const FORMAT: u32 = 1;
    pub const MAX_BYTES: usize = 4096;

    /// The JSON, with violations cut or left out as needed to fit `max_bytes`. The first always stays.
    pub fn fit(&mut self, max_bytes: usize) -> Vec<u8> {
        let mut longest_text = 512;
        loop {
            let json = serde_json::to_vec(self).expect("a refusal has only strings for keys");
            if json.len() <= max_bytes || longest_text == 0 {
                return json;
            }
            let mut was_cut = false;
            let texts = self.violations.iter_mut().flat_map(|violation| [&mut violation.path, &mut violation.message]);
            for text in texts.filter(|text| text.len() > longest_text + '…'.len_utf8()) {
                text.truncate(text.floor_char_boundary(longest_text));
                text.push('…');
                was_cut = true;
            }
            if was_cut {
                continue;
            }
            // A violation is worth more than another's fields.
            if let Some(last) = self.violations.iter_mut().rfind(|violation| !violation.fields.is_empty()) {
                last.fields.clear();
            } else if self.violations.len() > 1 {
                self.violations.pop();
                self.omitted += 1;
            } else {
                longest_text /= 2;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use dropgate_schemas::Code;

    use super::*;

    const STORED: &str = r#"{"v":1,"contract":"step_drop","version":1,"staged_at":"2026-09-21T14:13:20.500Z","first_origin":"drops.staging/3/17","replays":0,"gate":"host-9470","violations":[{"code":"rule_failed","path":"/payload","rule":"summary_present","message":"a card needs a summary"}]}"#;

    #[test]
    fn a_stored_refusal_opens_whole() {
        assert_eq!(serde_json::from_str::<Refusal>(STORED).unwrap().fit(Refusal::MAX_BYTES), STORED.as_bytes());
    }

    #[test]
    fn a_refusal_fits_its_header_whatever_its_paths() {
        for (letter, length) in [("a", 300), ("契", 100_000), ("\0", 5000)] {
            let violations =
                vec![Violation::new(Code::StampCollision, letter.repeat(length), letter.repeat(length)); 20];
            let json = Refusal { violations, ..serde_json::from_str(STORED).unwrap() }.fit(Refusal::MAX_BYTES);
            let read: Refusal = serde_json::from_slice(&json).unwrap();
            assert!(
                json.len() <= Refusal::MAX_BYTES
                    && !read.violations.is_empty()
                    && read.violations.len() + read.omitted == 20
            );
        }
    }
}
