//! `dropgate.toml`. Unknown keys are errors, and all errors come in one run.

mod backend;
mod budget;
mod dev;
mod file;
mod http;
mod kafka;
mod project_name;
mod registry;
mod role;
mod route;
mod scope;
mod section;

pub use backend::Backend;
pub use budget::Budget;
pub use dev::DevServer;
pub use file::{Config, ConfigErrors, Overrides};
pub use http::HttpSettings;
pub use kafka::{KafkaCheck, KafkaProperties};
pub use project_name::{ProjectName, ProjectNameError};
pub use registry::RegistrySettings;
pub use role::TopicRole;
pub use route::{BUILT_IN_ROUTE, Route, StageTopics, legal_name, pattern_matches};
pub use scope::Scope;
