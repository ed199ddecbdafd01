//! Limits on the size of one record and on the work of judging it.

/// The `[limits]` table. A record past one of them is refused as `limit_exceeded`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Limits {
    /// The size of the Avro datum.
    pub max_bytes: usize,
    /// Records, arrays and maps inside one another.
    pub max_depth: usize,
    /// Items of all arrays and maps together.
    pub max_items: usize,
    /// Loop iterations and items searched, over all rules together.
    pub max_rule_steps: u64,
}

impl Default for Limits {
    fn default() -> Self {
        Self { max_bytes: 16 << 20, max_depth: 256, max_items: 1_000_000, max_rule_steps: 3_000_000 }
    }
}

impl Limits {
    /// The highest allowed settings. A record must fit one request to a broker, decoding recurses, and rules must
    /// finish well within a transaction's timeout.
    pub const CEILING: Self =
        Self { max_bytes: 90 << 20, max_depth: 512, max_items: 100_000_000, max_rule_steps: 10_000_000 };

    /// Each setting that is 0 or past its ceiling, with what it must be.
    pub fn problems(&self) -> Vec<(&'static str, String)> {
        let mut problems = Vec::new();
        let mut check = |name, value: u64, ceiling: u64| {
            if !(1..=ceiling).contains(&value) {
                problems.push((name, format!("must be between 1 and {ceiling}")));
            }
        };
        check("max_bytes", self.max_bytes as u64, Self::CEILING.max_bytes as u64);
        check("max_depth", self.max_depth as u64, Self::CEILING.max_depth as u64);
        check("max_items", self.max_items as u64, Self::CEILING.max_items as u64);
        check("max_rule_steps", self.max_rule_steps, Self::CEILING.max_rule_steps);
        problems
    }

    /// The size limit of one record's JSON text, which leaves room for base64, escapes and field names.
    pub fn max_json_bytes(&self) -> usize {
        self.max_bytes * 4
    }
}
