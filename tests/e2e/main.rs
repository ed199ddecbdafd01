//! The binary and the Rust libraries, driven as their users drive them, on real Apache Kafka. `scripts/test` starts the broker.

mod audit;
mod books;
mod check;
mod conformance;
mod dead_letters;
mod destinations;
mod embedded;
mod faults;
mod golden;
mod http_door;
mod mending;
mod mock_registry;
mod records;
mod registries;
mod registry_outages;
mod replay;
mod run_bus;
mod run_endings;
mod run_stopping;
mod schema_commands;
mod send_and_read;
mod starting_point;
mod support;
mod topics;
mod typed_door;
mod typed_reader;
