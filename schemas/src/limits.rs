//! How much one record may ask of the judge.

/// The `[limits]` table. A record past one of them is refused as `limit_exceeded`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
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
    /// The highest settings. A record must fit one request to a broker, the walk recurses, and rules must finish well
    /// within a transaction's time.
    pub const CEILING: Self =
        Self { max_bytes: 90 << 20, max_depth: 512, max_items: 100_000_000, max_rule_steps: 10_000_000 };

    /// Each setting that is 0 or past its ceiling, with what it must be.
    pub fn problems(&self) -> Vec<(&'static str, String)> {
        let settings = |of: &Self| [of.max_bytes as u64, of.max_depth as u64, of.max_items as u64, of.max_rule_steps];
        ["max_bytes", "max_depth", "max_items", "max_rule_steps"]
            .into_iter()
            .zip(settings(self).into_iter().zip(settings(&Self::CEILING)))
            .filter(|(_, (value, ceiling))| !(1..=*ceiling).contains(value))
            .map(|(name, (_, ceiling))| (name, format!("must be between 1 and {ceiling}")))
            .collect()
    }

    /// The longest JSON text of one record: room for base64, escapes and field names.
    pub fn max_json_bytes(&self) -> usize {
        self.max_bytes * 4
    }
}
