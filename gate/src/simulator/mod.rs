//! A seeded simulation of gates on a model of Kafka, with a fault possible at every call.
//!
//! It drives the real core. A seed decides everything, so a run that fails can be repeated with its trace:
//!
//! ```sh
//! DROPGATE_SEED=1234 cargo test --workspace --lib -- every_seed --nocapture
//! ```
//!
//! The model leaves out librdkafka itself, the driver's scans of real topics, and routes that only observe.

mod budget;
mod checks;
mod cluster;
mod fixtures;
mod group;
mod kafka_calls;
mod key_log;
mod plan;
mod process;
mod record;
mod registry;
mod tests;
mod traffic;
mod transactions;
mod world;
