//! What a gate commits with each staging offset, so that it can tell later which topics the offset belongs to.

use std::fmt;
use std::num::ParseIntError;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::RecordView;

/// Kafka's id of a topic, folded to 64 bits. A topic that is deleted and created again has another.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct TopicId(pub(crate) u64);

impl fmt::Display for TopicId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl FromStr for TopicId {
    type Err = ParseIntError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        text.parse().map(Self)
    }
}

impl TopicId {
    pub fn from_halves(high: i64, low: i64) -> Self {
        Self((high ^ low).cast_unsigned())
    }

    /// Whether both are known, and are not the same. Brokers before Kafka 2.8 give 0 for every topic.
    pub fn differ(before: Option<Self>, now: Option<Self>) -> bool {
        matches!((before, now), (Some(Self(before @ 1..)), Some(Self(now @ 1..))) if before != now)
    }
}

/// The ids of the topics that hold a route's records and its ledger.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct TopicIds {
    pub staging: Option<TopicId>,
    pub sink: Option<TopicId>,
    pub dead: Option<TopicId>,
    pub ledger: Option<TopicId>,
}

/// Where the copies of a staging partition begin. Those before came from an earlier topic of the same name.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct CopiesFrom {
    pub sink_offset: i64,
    /// In milliseconds. A time, because letters change partition when their topic grows.
    pub letter_time: i64,
}

impl CopiesFrom {
    /// Whether a sink record or a letter comes from the staging topic that exists now.
    pub fn includes(&self, copy: &impl RecordView, is_letter: bool) -> bool {
        if is_letter { copy.timestamp() >= self.letter_time } else { copy.offset() >= self.sink_offset }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct OffsetNote {
    #[serde(default)]
    pub ids: TopicIds,
    /// The route's `retention` in milliseconds.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub retention: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub copies_from: Option<CopiesFrom>,
    /// Whether some records after the offset may have their copies already.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub doubt: bool,
}

impl OffsetNote {
    /// An offset that another program has set says nothing. A stored note may also be the word for doubt alone.
    pub fn parse(text: &str) -> Self {
        serde_json::from_str(text).unwrap_or(Self { doubt: text == "dropgate:doubt", ..Self::default() })
    }

    pub fn to_json(&self) -> String {
        serde_json::to_string(self).expect("a note has only strings for keys")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stored_notes_open_whole() {
        let stored = r#"{"ids":{"staging":18446744073709551615,"sink":2,"dead":3,"ledger":null},"retention":5,"copies_from":{"sink_offset":6,"letter_time":7},"doubt":true}"#;
        assert_eq!(OffsetNote::parse(stored).to_json(), stored);
        assert_eq!(["", "dropgate:doubt"].map(|text| OffsetNote::parse(text).doubt), [false, true]);
    }

    #[test]
    fn an_unknown_id_differs_from_none() {
        let id = |number| Some(TopicId(number));
        let pairs = [(id(1), id(2)), (id(1), id(1)), (id(0), id(2)), (None, id(2)), (id(1), None)];
        assert_eq!(pairs.map(|(before, now)| TopicId::differ(before, now)), [true, false, false, false, false]);
    }
}
