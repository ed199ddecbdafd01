//! The librdkafka properties of each kind of client: our defaults, then the user's, then those that the promises need.

use std::ffi::{CStr, CString};
use std::ptr;
use std::time::Duration;

use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::BaseConsumer;
use rdkafka::error::KafkaError;
use rdkafka::producer::BaseProducer;
use rdkafka::{ClientConfig, bindings as c};

use crate::login::Login;
use dropgate_config::{Config, KafkaCheck, KafkaProperties};

/// How long a request may take before it counts as a fault.
pub(super) const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);

/// librdkafka wants a group even for a client that never joins one.
pub(super) const NO_GROUP: &str = "dropgate.reader";

const MAX_IN_FLIGHT: &str = "max.in.flight.requests.per.connection";
const PARTITIONER: &str = "murmur2_random";
/// A request holds one partition's batch, so this many partitions are written in one round trip.
const PIPELINED_REQUESTS: usize = 128;
/// The usual `fetch.wait.max.ms`.
pub(super) const FETCH_WAIT_MILLIS: &str = "100";

type Properties = &'static [(&'static str, &'static str)];

const ALL_DEFAULTS: Properties = &[
    ("client.id", "dropgate"),
    ("reconnect.backoff.max.ms", "1000"),
    // A transaction that follows a commit at once is told to retry, and the usual 100 ms would be most of the latency.
    ("retry.backoff.ms", "2"),
    // This is also how soon a client finds a new leader.
    ("retry.backoff.max.ms", "250"),
    ("socket.nagle.disable", "true"),
    ("topic.metadata.refresh.interval.ms", "5000"),
    ("enable.metrics.push", "false"),
];

const CONSUMER_DEFAULTS: Properties = &[
    // The usual second would idle a gate that works off a backlog.
    ("fetch.queue.backoff.ms", "2"),
    ("fetch.wait.max.ms", FETCH_WAIT_MILLIS),
    ("queued.max.messages.kbytes", "16384"),
    ("queued.min.messages", "50000"),
    // The most that a fetch may grow to; see `FetchSize`.
    ("fetch.max.bytes", "4194304"),
    // Room for the largest batch that a broker accepts.
    ("receive.message.max.bytes", "268435456"),
    ("session.timeout.ms", "10000"),
    ("heartbeat.interval.ms", "500"),
];

const PRODUCER_DEFAULTS: Properties = &[
    ("compression.type", "lz4"),
    // The partitioner is Java's, so that a key has one partition whoever produces it.
    ("partitioner", PARTITIONER),
    ("batch.num.messages", "100000"),
    // The most that librdkafka takes with idempotence; see `pipeline`.
    (MAX_IN_FLIGHT, "5"),
    // The broker's limit is on compressed bytes, so only the broker can judge a size.
    ("message.max.bytes", "1000000000"),
];

const ALL_FIXED: Properties = &[("allow.auto.create.topics", "false")];

const CONSUMER_FIXED: Properties = &[
    // Only then does a new owner of a partition wait for the old owner's pending offsets.
    ("isolation.level", "read_committed"),
    ("enable.auto.commit", "false"),
    ("enable.auto.offset.store", "false"),
    ("auto.offset.reset", "error"),
    ("enable.partition.eof", "true"),
    ("check.crcs", "true"),
    ("group.protocol", "classic"),
    // Eager: an assignment lasts exactly one generation, so the generation fences every stale commit.
    ("partition.assignment.strategy", "roundrobin"),
];

const PRODUCER_FIXED: Properties = &[("enable.idempotence", "true"), ("acks", "all")];

const TRANSACTIONAL_DEFAULTS: Properties = &[
    ("transaction.timeout.ms", "10000"),
    // A commit sends at once; this only lets batches fill under a backlog. They should be few and large: librdkafka
    // spins while a batch is ready behind one that is in flight.
    ("linger.ms", "100"),
    // Re-bootstrapping hangs a transactional producer when its only broker restarts.
    ("metadata.recovery.strategy", "none"),
];

const DOOR_DEFAULTS: Properties = &[
    ("linger.ms", "2"),
    // Shorter than a caller's usual wait, which then ends with a clear word.
    ("message.timeout.ms", "20000"),
    ("queue.buffering.max.kbytes", "262144"),
    ("queue.buffering.max.messages", "100000"),
];

/// Set for each client, or other names of fixed properties.
const RESERVED: [&str; 7] = [
    "group.id",
    "group.instance.id",
    "transactional.id",
    "request.required.acks",
    "auto.commit.enable",
    "delivery.report.only.error",
    "test.mock.num.brokers",
];

/// Checks a config's `[kafka]` table against librdkafka, and against the properties that must stay as they are.
pub struct Librdkafka;

impl KafkaCheck for Librdkafka {
    fn check_property(&self, key: &str, value: &str) -> Result<(), String> {
        check_property(key, value)
    }

    fn check_together(&self, properties: &KafkaProperties) -> Result<(), String> {
        check_clients(properties)
    }
}

/// Fails with what is wrong with a property of the user's. The message never holds a secret.
fn check_property(key: &str, value: &str) -> Result<(), String> {
    let name = main_name(key);
    if Login::PROPERTIES.contains(&name) {
        return Ok(());
    }
    match [ALL_FIXED, CONSUMER_FIXED, PRODUCER_FIXED].concat().iter().find(|(fixed, _)| *fixed == name) {
        Some((_, needed)) if *needed == value => return Ok(()),
        Some((_, needed)) => {
            return Err(format!("must stay `{needed}`, which exactly-once delivery depends on; remove it"));
        }
        None if RESERVED.contains(&name) => {
            return Err("is Dropgate's to set; remove it (a route's `group` names its consumer group)".into());
        }
        None => {}
    }
    super::ffi::init_openssl();
    match ClientConfig::new().set(key, value).create_native_config() {
        Ok(_) => Ok(()),
        Err(KafkaError::ClientConfig(_, cause, ..)) => Err(format!("is refused by librdkafka: {cause}")),
        Err(_) => Err("is refused by librdkafka".into()),
    }
}

/// What is wrong with the user's properties when taken together. librdkafka tells only when a client is created.
fn check_clients(properties: &KafkaProperties) -> Result<(), String> {
    let mut trial = Config { kafka: properties.clone(), ..Config::default() };
    if properties.keys().any(|key| key.starts_with("sasl.") || key.starts_with("https.")) {
        Login::take_from(&mut admin(&trial))?;
    }
    // These concern the connection alone, and most configs have no others.
    let is_plain = |key: &String| {
        ["bootstrap.", "security.", "ssl.", "sasl.", "https."].iter().any(|start| key.starts_with(start))
    };
    trial.kafka.retain(|key, _| !is_plain(key));
    if trial.kafka.is_empty() {
        return Ok(());
    }
    let refused = |client: &str, error: KafkaError| match error {
        KafkaError::ClientCreation(cause) => format!("has properties that librdkafka refuses for {client}: {cause}"),
        _ => format!("has properties that librdkafka refuses for {client}"),
    };
    let mut consumer = consumer(&trial, NO_GROUP, &[]);
    let heartbeat = number(&consumer, "heartbeat.interval.ms");
    if heartbeat >= number(&consumer, "session.timeout.ms") {
        return Err("needs a `heartbeat.interval.ms` that is less than its `session.timeout.ms`".into());
    }
    // A consumer with a group takes 100 ms to close.
    consumer.remove("group.id").create::<BaseConsumer>().map_err(|error| refused("a consumer", error))?;
    let mut gate = transactional_producer(&trial);
    if number(&gate, "linger.ms") >= number(&gate, "transaction.timeout.ms") {
        return Err("needs a `linger.ms` that is less than its `transaction.timeout.ms`".into());
    }
    gate.set("transactional.id", "trial").create::<BaseProducer>().map_err(|error| refused("the gate", error))?;
    door_producer(&trial).create::<BaseProducer>().map_err(|error| refused("a door", error))?;
    Ok(())
}

pub(super) fn number(client: &ClientConfig, key: &str) -> Option<f64> {
    client.get(key)?.parse().ok()
}

/// Given two names of one property, librdkafka would take either.
fn main_name(key: &str) -> &str {
    let is_global = key.starts_with("topic.metadata.") || key == "topic.blacklist";
    match key.strip_prefix("topic.").filter(|_| !is_global).unwrap_or(key) {
        "compression.codec" => "compression.type",
        "queue.buffering.max.ms" => "linger.ms",
        "max.in.flight" => MAX_IN_FLIGHT,
        "sasl.mechanisms" => "sasl.mechanism",
        "sasl.oauthbearer.client.credentials.client.id" => "sasl.oauthbearer.client.id",
        "sasl.oauthbearer.client.credentials.client.secret" => "sasl.oauthbearer.client.secret",
        "delivery.timeout.ms" => "message.timeout.ms",
        name => name,
    }
}

/// Changes a number in the config of a running client. librdkafka has no call for this, but reads `fetch.max.bytes`,
/// `fetch.wait.max.ms` and `batch.size` anew for each request.
///
/// # Safety
/// `client` is live.
pub(super) unsafe fn resize(client: *mut c::rd_kafka_t, key: &CStr, number: usize) {
    let value = CString::new(number.to_string()).expect("a number has no NUL");
    // SAFETY: the client is live, and owns its config. Setting a number stores one aligned `int`, and frees nothing.
    unsafe {
        let config = c::rd_kafka_conf(client).cast_mut();
        c::rd_kafka_conf_set(config, key.as_ptr(), value.as_ptr(), ptr::null_mut(), 0);
    }
}

/// Whether a producer places keys as [`Placement`](super::placement::Placement) does.
pub(super) fn has_usual_partitioner(producer: &ClientConfig) -> bool {
    producer.get("partitioner") == Some(PARTITIONER)
}

/// Lets a new producer's connections carry more requests at once, unless the user has set a lower limit.
///
/// Brokers need the limit of 5 for each partition, and librdkafka keeps that by itself.
///
/// # Safety
/// `client` is live.
pub(super) unsafe fn pipeline(client: *mut c::rd_kafka_t, producer: &ClientConfig) {
    if producer.get(MAX_IN_FLIGHT) == Some("5") {
        // SAFETY: the caller's promise.
        unsafe { resize(client, c"max.in.flight", PIPELINED_REQUESTS) }
    }
}

fn build(config: &Config, defaults: &[Properties], fixed: Properties) -> ClientConfig {
    super::ffi::init_openssl();
    let mut client = ClientConfig::new();
    // Faults reach us as errors. The log would only repeat them, and warn of each property meant for another client.
    client.set_log_level(if config.kafka.contains_key("debug") {
        RDKafkaLogLevel::Debug
    } else {
        RDKafkaLogLevel::Emerg
    });
    let users = config.kafka.iter().map(|(key, value)| (key.as_str(), value.as_str()));
    for (key, value) in
        [ALL_DEFAULTS, &defaults.concat()].concat().into_iter().chain(users).chain([ALL_FIXED, fixed].concat())
    {
        client.set(main_name(key), value);
    }
    // A wheel has an OpenSSL of its own, which would look for the roots where its builder's system has them.
    let names_roots = ["ssl.ca.location", "ssl.ca.pem"].iter().any(|key| client.get(key).is_some())
        || ["SSL_CERT_FILE", "SSL_CERT_DIR"].iter().any(|name| std::env::var_os(name).is_some());
    if !names_roots {
        client.set("ssl.ca.location", "probe");
    }
    client
}

fn producer(config: &Config, defaults: Properties) -> ClientConfig {
    let mut client = build(config, &[PRODUCER_DEFAULTS, defaults], PRODUCER_FIXED);
    // `FirstRecords` can guard a partition only if it is known beforehand.
    if !has_usual_partitioner(&client) {
        client.set(MAX_IN_FLIGHT, "1");
    }
    client
}

pub(super) fn admin(config: &Config) -> ClientConfig {
    build(config, &[], &[])
}

pub(super) fn consumer(config: &Config, group: &str, defaults: Properties) -> ClientConfig {
    let mut client = build(config, &[CONSUMER_DEFAULTS, defaults, config.backend.consumer_defaults], CONSUMER_FIXED);
    // It may not pass the size of a fetch, and it bounds the buffer with which decompressing a batch begins.
    let fetch_bytes = client.get("fetch.max.bytes").and_then(|bytes| bytes.parse().ok()).unwrap_or(0);
    client.set("group.id", group).set("message.max.bytes", fetch_bytes.clamp(1000, 1_000_000_000).to_string());
    client
}

pub(super) fn door_producer(config: &Config) -> ClientConfig {
    producer(config, DOOR_DEFAULTS)
}

pub(super) fn transactional_producer(config: &Config) -> ClientConfig {
    let mut client = producer(config, TRANSACTIONAL_DEFAULTS);
    // No wait can outlast the transaction. Without these, librdkafka derives them from its timeout.
    let transaction = number(&client, "transaction.timeout.ms").unwrap_or_default();
    for key in ["message.timeout.ms", "socket.timeout.ms"] {
        if number(&client, key).is_some_and(|millis| millis == 0.0 || millis + 100.0 > transaction) {
            client.remove(key);
        }
    }
    client
}
