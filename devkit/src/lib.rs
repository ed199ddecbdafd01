//! Trying Dropgate without Kafka: the embedded pipeline, the simulated fleet, and a new project's files.

mod demo;
mod fleet;
mod init;
mod pipeline;
/// The types of the reference contracts.
#[path = "reference/contracts.rs"]
pub mod reference;

mod replay_demo;
mod stage_demo;

pub use demo::{Demo, DemoEvent, DemoResult, DemoSummary};
pub use init::{init, project_name};
pub use pipeline::{EMBEDDED_NOTICE, Pipeline};
pub use replay_demo::ReplayDemo;
pub use stage_demo::StageDemo;
