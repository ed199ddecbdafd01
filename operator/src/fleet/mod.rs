//! The fleet as a graph: who publishes which contract, who reads it, and how each of them fares.
//!
//! All of it is read from Kafka, so it covers every gate, and costs the gates nothing while nobody looks.

mod consumers;
mod door_refusals;
mod edges;
mod flow;
mod offsets;
mod rates;
mod sampler;
mod traffic;

pub use consumers::{ConsumerSurvey, SurveyedConsumer};
pub use door_refusals::DoorRefusals;
pub use edges::{Alert, ConsumerEdge, ProducerEdge, RouteCounts, edges};
pub use traffic::{RouteTraffic, TrafficSurvey};
