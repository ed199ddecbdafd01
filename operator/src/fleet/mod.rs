//! The fleet as a graph: who publishes which contract, who reads it, and how each of them fares.
//!
//! All of it is read from Kafka, so it covers every gate, and costs the gates nothing while nobody looks.

mod consumers;
mod door_refusals;
mod edges;
mod rates;
mod sampler;
mod traffic;

use dropgate_bus::Extent;

pub use consumers::{ConsumerSurvey, SurveyedConsumer};
pub use door_refusals::DoorRefusals;
pub use edges::{Alert, ConsumerEdge, ProducerEdge, RouteCounts, edges};
pub use traffic::{RouteTraffic, TrafficSurvey};

/// An agent and a contract that it publishes. Either is `None` where a record does not say.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Flow {
    pub agent: Option<String>,
    pub contract: Option<String>,
}

/// The offsets that a topic has gained since it held `earlier`. A partition that is new, or shorter, has gained all.
fn offsets_after(stored: &Extent, earlier: &Extent) -> Extent {
    let mut new = stored.clone();
    for (partition, offsets) in &mut new {
        if let Some(earlier) = earlier.get(partition).filter(|earlier| earlier.end <= offsets.end) {
            offsets.start = offsets.start.max(earlier.end);
        }
    }
    new
}
