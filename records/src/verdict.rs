use dropgate_schemas::Violation;
use serde::{Deserialize, Serialize};

/// The value of a record in the verdicts topic. Its key is the producer's token.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct VerdictRecord {
    pub v: u32,
    /// Whether the record is in the sink. If not, it is among the dead letters.
    pub accepted: bool,
    /// For a duplicate, the origin of the drop that came first.
    pub origin: String,
    /// Whether the gate had accepted this drop before, and so has not forwarded it again.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub duplicate: bool,
    pub violations: Vec<Violation>,
    /// The names of the broken warn-mode rules.
    pub warnings: Vec<String>,
}

impl VerdictRecord {
    pub const FORMAT: u32 = 1;
    /// A longer token gets no verdict.
    pub const MAX_TOKEN_BYTES: usize = 256;
}

/// Where a token's verdict goes. Only the part before its first `:` counts, so a producer reads one partition.
///
/// `@7` names partition 7, which stays right when the topic gains partitions. Anything else is hashed.
pub fn verdict_partition(token: &[u8], partitions: usize) -> i32 {
    let producer = token.split(|byte| *byte == b':').next().unwrap_or_default();
    let named = producer.strip_prefix(b"@").and_then(|number| str::from_utf8(number).ok()?.parse().ok());
    (named.unwrap_or_else(|| crc32fast::hash(producer)) as usize % partitions.max(1)) as i32
}
