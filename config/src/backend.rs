//! The kinds of broker that Dropgate runs on, and all that differs between them.

/// What a kind of broker can do. Code asks for the ability that it needs, never for the kind.
#[derive(Debug, PartialEq, Eq)]
pub struct Backend {
    /// Without them, records are visible at once and offsets are committed apart from them.
    pub has_transactions: bool,
    /// Whether it creates and describes topics, gives their ids, finds offsets by time and deletes records.
    pub has_admin_api: bool,
    /// Without it, each consumer takes all partitions.
    pub has_group_rebalancing: bool,
    /// Whether its records outlive the process that runs it.
    pub is_durable: bool,
    /// How much it keeps, if it deletes the oldest records whatever the topic's settings say.
    pub size_limit: Option<&'static str>,
    /// librdkafka properties that replace the defaults of its consumers.
    pub consumer_defaults: &'static [(&'static str, &'static str)],
    /// The advice that ends a message about a broker that is away.
    pub absence_hint: &'static str,
}

impl Backend {
    /// Apache Kafka, or a broker that speaks its protocol.
    pub const KAFKA: Self = Self {
        has_transactions: true,
        has_admin_api: true,
        has_group_rebalancing: true,
        is_durable: true,
        size_limit: None,
        consumer_defaults: &[],
        absence_hint: "",
    };

    /// librdkafka's in-memory cluster, which `dropgate dev` and the test fixtures start.
    pub const EMBEDDED: Self = Self {
        has_transactions: false,
        has_admin_api: false,
        // It would keep each member waiting for seconds for others to join.
        has_group_rebalancing: false,
        is_durable: false,
        size_limit: Some("5 MiB a partition"),
        // It sleeps through a whole fetch wait, whatever arrives.
        consumer_defaults: &[("fetch.wait.max.ms", "10")],
        // Each `dropgate dev` has a broker of its own.
        absence_hint: "; if `dropgate dev` was restarted, restart this program too",
    };
}
