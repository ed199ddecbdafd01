//! `dropgate.toml`. Unknown keys are errors, and all errors come in one run.

mod backend;
mod budget;
mod dev;
mod file;
mod http;
mod kafka;
mod oauth;
mod project_name;
mod registry;
mod role;
mod route;
mod scope;
mod section;
mod tls;

pub use backend::Backend;
pub use budget::Budget;
pub use dev::DevServer;
pub use file::{Config, ConfigErrors, Overrides};
pub use http::{Holder, HttpSettings, HttpToken, TlsFiles};
pub use kafka::{KafkaCheck, KafkaProperties};
pub use oauth::{OAuthClient, is_http_url};
pub use project_name::{ProjectName, ProjectNameError};
pub use registry::{RegistryLogin, RegistrySettings};
pub use role::TopicRole;
pub use route::{BUILT_IN_ROUTE, Route, StageTopics, legal_name, pattern_matches};
pub use scope::Scope;
pub use tls::system_tls;
