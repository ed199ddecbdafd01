//! The options that several commands share.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use clap::{Args, ValueEnum};
use dropgate_bus::Project;
use dropgate_config::{Config, Overrides, Scope};
use dropgate_schemas::Sensitive;

#[derive(Args, Clone)]
pub struct Common {
    /// The config file [default: dropgate.toml, if there is one]
    #[arg(long, global = true, value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// Kafka's bootstrap servers, in place of the config's
    #[arg(long, global = true, value_name = "HOST:PORT")]
    pub brokers: Option<String>,
    /// The contracts folder, in place of the config's
    #[arg(long, global = true, value_name = "DIR")]
    pub contracts: Option<PathBuf>,
    /// With `json`, results are JSON Lines on stdout, and logs JSON Lines on stderr
    #[arg(long, global = true, value_enum, default_value = "text")]
    pub output: Format,
}

impl Common {
    pub fn overrides(&self) -> Overrides {
        Overrides { file: self.config.clone(), brokers: self.brokers.clone(), contracts: self.contracts.clone() }
    }

    pub fn config(&self, scope: Scope) -> Result<Config> {
        Ok(dropgate_bus::load_config(&self.overrides(), scope)?)
    }

    pub fn project(&self, scope: Scope) -> Result<Arc<Project>> {
        Ok(Arc::new(Project::open(self.config(scope)?)?))
    }
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Format {
    Text,
    Json,
}

#[derive(Args)]
pub struct RouteArgs {
    /// Needed only if there are several routes
    #[arg(long)]
    pub route: Option<String>,

    /// Show sensitive fields, and records that match no contract
    #[arg(long)]
    pub reveal: bool,
}

impl RouteArgs {
    pub fn masked(route: Option<String>) -> Self {
        Self { route, reveal: false }
    }

    pub fn sensitive(&self) -> Sensitive {
        if self.reveal { Sensitive::Reveal } else { Sensitive::Mask }
    }
}
