//! The whole config, from its file and the command line.

use std::cell::RefCell;
use std::path::{Path, PathBuf};
use std::{fs, io};

use dropgate_schemas::{Contract, Limits};

use crate::kafka::{self, BROKERS};
use crate::section::Section;
use crate::{
    Backend, DevServer, HttpSettings, KafkaCheck, KafkaProperties, ProjectName, RegistrySettings, Route, Scope, route,
};

const CONFIG_FILE: &str = "dropgate.toml";
const BROKERS_VARIABLE: &str = "DROPGATE_BROKERS";

#[derive(Clone)]
pub struct Config {
    /// The config file's folder, or the current one.
    pub folder: PathBuf,
    pub contracts: PathBuf,
    /// The start of the names of its topics and groups. `None` leaves them the routes' and readers' own.
    pub project: Option<ProjectName>,
    /// These hold secrets, which is why this type has no `Debug`.
    pub kafka: KafkaProperties,
    pub http: HttpSettings,
    /// `None` means the built-in registry.
    pub registry: Option<RegistrySettings>,
    pub limits: Limits,
    /// The number of threads that a gate gives each route. `None` leaves that to the number of cores.
    pub threads: Option<usize>,
    /// The user's routes, then the built-in one.
    pub routes: Vec<Route>,
    pub backend: &'static Backend,
    /// False if it is all defaults: there is no file, no brokers from outside it and no `dropgate dev`.
    pub is_given: bool,
}

/// What the command line says about the config.
#[derive(Clone, Debug, Default)]
pub struct Overrides {
    /// The config file, in place of `dropgate.toml`.
    pub file: Option<PathBuf>,
    /// The value of `bootstrap.servers`.
    pub brokers: Option<String>,
    /// The contracts folder.
    pub contracts: Option<PathBuf>,
}

#[derive(Debug, thiserror::Error)]
#[error("{}", problems.iter().map(|problem| format!("{}: {problem}", file.display())).collect::<Vec<_>>().join("\n"))]
pub struct ConfigErrors {
    pub file: PathBuf,
    pub problems: Vec<String>,
}

impl Config {
    /// Reads the named file, or else `dropgate.toml` if there is one.
    pub fn load(overrides: &Overrides, scope: Scope, check: &dyn KafkaCheck) -> Result<Self, ConfigErrors> {
        let file = overrides.file.clone().unwrap_or(CONFIG_FILE.into());
        let fail = |problems| ConfigErrors { file: file.clone(), problems };
        let text = match fs::read_to_string(&file) {
            Err(error) if error.kind() == io::ErrorKind::NotFound && overrides.file.is_none() => None,
            read => Some(read.map_err(|error| fail(vec![format!("cannot be read: {error}")]))?),
        };
        let folder = file.parent().unwrap_or(Path::new(""));
        let mut config = Self::parse(text.as_deref().unwrap_or_default(), folder, scope, check).map_err(fail)?;
        config.is_given = text.is_some() || overrides.brokers.is_some();
        if let Some(contracts) = &overrides.contracts {
            config.contracts = contracts.clone();
        }
        if let Some(brokers) = &overrides.brokers {
            config.kafka.insert(BROKERS.into(), brokers.clone());
        } else if scope == Scope::DevOrConfigured
            && let Some(dev) = DevServer::find(&config.folder)
        {
            config.use_embedded(&dev.brokers);
            config.registry = Some(RegistrySettings::at(&dev.registry_url));
            config.is_given = true;
        } else if let Ok(brokers) = std::env::var(BROKERS_VARIABLE)
            && !brokers.is_empty()
        {
            config.kafka.insert(BROKERS.into(), brokers);
            config.is_given = true;
        }
        Ok(config)
    }

    /// Paths in `text` are relative to `folder`.
    pub fn parse(text: &str, folder: &Path, scope: Scope, check: &dyn KafkaCheck) -> Result<Self, Vec<String>> {
        let table = text.parse::<toml::Table>().map_err(|error| vec![describe_syntax_error(text, &error)])?;
        let problems = RefCell::<Vec<String>>::default();
        let mut top = Section::new(String::new(), table, &problems);
        let contracts = folder.join(top.take::<String>("contracts").unwrap_or("contracts".into()));
        let project = ProjectName::parse(&mut top);
        let mut kafka = top.section("kafka");
        let mut registry = top.section("registry");
        if scope == Scope::Offline {
            kafka.skip();
            registry.skip();
        }
        let config = Self {
            folder: folder.into(),
            contracts,
            kafka: kafka::parse(kafka, folder, check),
            http: HttpSettings::parse(top.section("http"), folder, scope),
            registry: RegistrySettings::parse(registry, folder),
            threads: threads(&mut top),
            limits: limits(top.section("limits")),
            routes: route::parse_all(&mut top, project.as_ref().map(ProjectName::as_str)),
            project,
            backend: &Backend::KAFKA,
            is_given: true,
        };
        // A property that is wrong by itself would be reported twice.
        if !problems.borrow().iter().any(|problem| problem.starts_with("`kafka."))
            && let Err(problem) = check.check_together(&config.kafka)
        {
            top.problem("kafka", problem);
        }
        drop(top);
        let problems = problems.into_inner();
        if problems.is_empty() { Ok(config) } else { Err(problems) }
    }

    /// The route that lists the contract, if exactly one does.
    pub fn only_route_of(&self, contract: &Contract) -> Option<&Route> {
        let mut routes = self.routes.iter().filter(|route| route.lists(contract));
        routes.next().filter(|_| routes.next().is_none())
    }

    pub fn brokers(&self) -> &str {
        self.kafka.get(BROKERS).map_or("", String::as_str)
    }

    /// The consumer group of the readers of one name. In one group, readers of two contracts would skip each other's drops.
    pub fn reader_group(&self, reader: &str, contract: &str) -> String {
        match &self.project {
            Some(project) => format!("{project}.{reader}.{contract}"),
            None => format!("{reader}.{contract}"),
        }
    }

    /// The name of the reader or stage of `contract` whose consumer group this is.
    pub fn reader_name<'g>(&self, group: &'g str, contract: &str) -> Option<&'g str> {
        let name = group.strip_suffix(contract)?.strip_suffix('.')?;
        match &self.project {
            Some(project) => name.strip_prefix(project.as_str())?.strip_prefix('.'),
            None => Some(name),
        }
    }

    /// Points at the embedded broker. The settings of a real deployment, such as SASL and TLS, do not apply to it.
    pub fn use_embedded(&mut self, brokers: &str) {
        self.kafka = KafkaProperties::from([(BROKERS.into(), brokers.into())]);
        self.backend = &Backend::EMBEDDED;
        self.http.tls = None;
    }
}

/// The config of an empty file.
impl Default for Config {
    fn default() -> Self {
        struct NothingToCheck;
        impl KafkaCheck for NothingToCheck {
            fn check_property(&self, _: &str, _: &str) -> Result<(), String> {
                Ok(())
            }

            fn check_together(&self, _: &KafkaProperties) -> Result<(), String> {
                Ok(())
            }
        }
        Self::parse("", Path::new(""), Scope::Offline, &NothingToCheck).expect("the defaults are valid")
    }
}

/// The error's own text would quote the line, and with it any password there.
fn describe_syntax_error(text: &str, error: &toml::de::Error) -> String {
    const PASTED: [(&str, &str); 3] =
        [("```", "a Markdown fence"), ("\u{a0}", "a no-break space"), ("“", "curly quotes")];
    let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
    let index = before.matches('\n').count();
    let line = text.lines().nth(index).unwrap_or_default();
    let description = format!("line {}: {}", index + 1, error.message());
    match PASTED.iter().find(|(mark, _)| line.contains(mark)) {
        Some((_, name)) => format!("{description}; the line has {name}"),
        None => description,
    }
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
    for (key, problem) in limits.problems() {
        section.problem(key, problem);
    }
    limits
}
