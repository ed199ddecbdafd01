//! `dropgate.toml`. Unknown keys are errors, and all errors come in one run.

mod dev;
mod http;
mod registry;
mod route;
mod section;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::net::{SocketAddr, TcpStream, ToSocketAddrs};
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, io};

use dropgate_schemas::Limits;

use crate::BusError;
use crate::kafka::{check_clients, check_property};
pub use dev::DevServer;
pub use http::HttpSettings;
pub use registry::RegistrySettings;
pub(crate) use route::matches;
pub use route::{BUILT_IN_ROUTE, Route};
use section::Section;

const CONFIG_FILE: &str = "dropgate.toml";
const BROKERS: &str = "bootstrap.servers";

#[derive(Clone)]
pub struct Config {
    /// The config file's folder, or the current one.
    pub folder: PathBuf,
    pub contracts: PathBuf,
    /// librdkafka properties. They hold secrets, which is why this type has no `Debug`.
    pub kafka: BTreeMap<String, String>,
    pub http: HttpSettings,
    /// `None` means the built-in registry.
    pub registry: Option<RegistrySettings>,
    pub limits: Limits,
    /// How many threads a gate gives each route. `None` leaves that to the number of cores.
    pub threads: Option<usize>,
    /// The user's routes, then the built-in one.
    pub routes: Vec<Route>,
    /// Whether the broker is the embedded one, which has no transactions and no admin requests.
    pub embedded: bool,
    /// Whether a file, the command line or a `dropgate dev` has a say. Otherwise this is all defaults.
    pub is_given: bool,
}

/// What the command line says about the config.
#[derive(Clone, Debug, Default)]
pub struct Overrides {
    pub file: Option<PathBuf>,
    pub brokers: Option<String>,
    pub contracts: Option<PathBuf>,
}

/// What a command needs from the config.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    /// No connection, so the secrets for one need not be set.
    Offline,
    /// The configured broker.
    Configured,
    /// That, and the tokens of the gate's own HTTP, which no other program should need to know.
    Serving,
    /// The broker of a `dropgate dev` that runs in the folder, or else the configured one.
    DevOrConfigured,
}

#[derive(Debug, thiserror::Error)]
#[error("{}", problems.iter().map(|problem| format!("{}: {problem}", file.display())).collect::<Vec<_>>().join("\n"))]
pub struct ConfigErrors {
    pub file: PathBuf,
    pub problems: Vec<String>,
}

impl Config {
    /// Reads the named file, or else `dropgate.toml` if there is one.
    pub fn load(overrides: &Overrides, scope: Scope) -> Result<Self, ConfigErrors> {
        let file = overrides.file.clone().unwrap_or(CONFIG_FILE.into());
        let fail = |problems| ConfigErrors { file: file.clone(), problems };
        let text = match fs::read_to_string(&file) {
            Err(error) if error.kind() == io::ErrorKind::NotFound && overrides.file.is_none() => None,
            read => Some(read.map_err(|error| fail(vec![format!("cannot be read: {error}")]))?),
        };
        let mut config =
            Self::parse(text.as_deref().unwrap_or_default(), file.parent().unwrap_or(Path::new("")), scope)
                .map_err(fail)?;
        if let Some(contracts) = &overrides.contracts {
            config.contracts = contracts.clone();
        }
        if let Some(brokers) = &overrides.brokers {
            config.kafka.insert(BROKERS.into(), brokers.clone());
        } else if let Some(dev) = DevServer::find(&config.folder).filter(|_| scope == Scope::DevOrConfigured) {
            config.use_embedded(&dev.brokers);
            config.registry = Some(RegistrySettings::at(&dev.registry_url));
        }
        config.is_given = text.is_some() || overrides.brokers.is_some() || config.embedded;
        Ok(config)
    }

    /// Paths in `text` are relative to `folder`.
    pub fn parse(text: &str, folder: &Path, scope: Scope) -> Result<Self, Vec<String>> {
        // The error's own text would quote the line, and with it any password there.
        let table = text.parse::<toml::Table>().map_err(|error| {
            let line =
                error.span().and_then(|span| text.get(..span.start)).map_or(0, |before| before.matches('\n').count())
                    + 1;
            let pasted = [("```", "a Markdown fence"), ("\u{a0}", "a no-break space"), ("“", "curly quotes")];
            let cause =
                pasted.iter().find(|(mark, _)| text.lines().nth(line - 1).is_some_and(|own| own.contains(mark)));
            let cause = cause.map(|(_, name)| format!("; the line has {name}")).unwrap_or_default();
            vec![format!("line {line}: {}{cause}", error.message())]
        })?;
        let problems = RefCell::<Vec<String>>::default();
        let mut top = Section::new(String::new(), table, &problems);
        let contracts = folder.join(top.take::<String>("contracts").unwrap_or("contracts".into()));
        let (mut kafka, mut registry) = (top.section("kafka"), top.section("registry"));
        if scope == Scope::Offline {
            kafka.skip();
            registry.skip();
        }

        let config = Self {
            folder: folder.into(),
            contracts,
            kafka: kafka_properties(kafka, folder),
            http: HttpSettings::parse(top.section("http"), scope),
            registry: RegistrySettings::parse(registry, folder),
            threads: threads(&mut top),
            limits: limits(top.section("limits")),
            routes: route::parse_all(&mut top),
            embedded: false,
            is_given: true,
        };
        // A property that is wrong by itself would be reported twice.
        if !problems.borrow().iter().any(|problem| problem.starts_with("`kafka."))
            && let Err(problem) = check_clients(&config)
        {
            top.problem("kafka", problem);
        }
        drop(top);
        let problems = problems.into_inner();
        if problems.is_empty() { Ok(config) } else { Err(problems) }
    }

    pub fn brokers(&self) -> &str {
        self.kafka.get(BROKERS).map_or("", String::as_str)
    }

    /// Fails at once if every broker's port is closed, which a Kafka client takes its whole time limit to admit.
    pub fn require_listening(&self) -> Result<(), BusError> {
        let is_closed = |address: SocketAddr| {
            TcpStream::connect_timeout(&address, Duration::from_millis(200))
                .is_err_and(|error| error.kind() == io::ErrorKind::ConnectionRefused)
        };
        let is_away = |broker: &str| broker.trim().to_socket_addrs().is_ok_and(|mut all| all.all(is_closed));
        match self.brokers().split(',').all(is_away) {
            true => Err(BusError(format!("cannot reach Kafka at {}: nothing listens there", self.brokers()))),
            false => Ok(()),
        }
    }

    /// What to add where the broker is away. Each `dropgate dev` has a broker of its own.
    pub fn absence_hint(&self) -> &'static str {
        if self.embedded { "; if `dropgate dev` was restarted, restart this program too" } else { "" }
    }

    /// Points at the embedded broker. The settings for a real one, such as SASL, do not apply to it.
    pub fn use_embedded(&mut self, brokers: &str) {
        self.kafka = BTreeMap::from([(BROKERS.into(), brokers.into())]);
        self.embedded = true;
    }
}

fn kafka_properties(mut section: Section<'_>, folder: &Path) -> BTreeMap<String, String> {
    let mut properties = section.take_all_as_text();
    for (key, value) in &mut properties {
        if key.starts_with("ssl.") && key.ends_with(".location") && value != "probe" {
            let path = folder.join(&value);
            if let Err(error) = path.metadata() {
                section.problem(key, format!("names {}: {error}", path.display()));
            }
            *value = path.to_string_lossy().into();
        }
        if let Err(problem) = check_property(key, value) {
            section.problem(key, problem);
        }
    }
    if let Some(brokers) = properties.remove("metadata.broker.list") {
        properties.insert(BROKERS.into(), brokers);
    }
    // librdkafka would ignore them, and send everything in the clear.
    let protocol = properties.get("security.protocol").map(|name| name.to_ascii_lowercase()).unwrap_or_default();
    for (part, needs) in [("ssl", "SSL or SASL_SSL"), ("sasl", "SASL_SSL or SASL_PLAINTEXT")] {
        if protocol.is_empty() && properties.keys().any(|key| key.split('.').next() == Some(part)) {
            section
                .problem("security.protocol", format!("is missing, so `{part}.*` would be ignored; set it to {needs}"));
        }
    }
    properties.entry(BROKERS.into()).or_insert("localhost:9092".into());
    properties
}

fn threads(top: &mut Section<'_>) -> Option<usize> {
    let threads = top.take("threads")?;
    if !(1..=64).contains(&threads) {
        top.problem("threads", "must be between 1 and 64");
    }
    Some(threads)
}

fn limits(mut section: Section<'_>) -> Limits {
    let default = Limits::default();
    let limits = Limits {
        max_bytes: section.take("max_bytes").unwrap_or(default.max_bytes),
        max_depth: section.take("max_depth").unwrap_or(default.max_depth),
        max_items: section.take("max_items").unwrap_or(default.max_items),
        max_rule_steps: section.take("max_rule_steps").unwrap_or(default.max_rule_steps),
    };
    limits.problems().into_iter().for_each(|(key, problem)| section.problem(key, problem));
    limits
}

#[cfg(test)]
mod tests;
