//! The `dropgate` binary, driven as its users drive it, on real Apache Kafka. `scripts/test` starts the broker.

mod books;
mod check;
mod conformance;
mod destinations;
mod embedded;
mod faults;
mod mock_registry;
mod records;
mod registries;
mod registry_outages;
mod send_and_read;
mod starting_point;
mod support;
mod topics;
