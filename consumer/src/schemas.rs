//! The schemas behind the ids that a reader meets.
//!
//! The route's contracts topic says what an id means. The reader's own lock or registry counts only where it is silent.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

use dropgate_bus::{
    ASK_AGAIN_AFTER, CachedSchema, ContractsLog, Project, Registry, RegistryError, SchemaCache, allow_unreadable,
};
use dropgate_config::Route;
use dropgate_records::published::PublishedSchema;
use dropgate_records::{Lookup, RecordView, header};
use dropgate_schemas::{
    Code, Contract, Contracts, LOCK_FILE, Lock, Locked, Schema, SchemaId, Violation, no_such_branch, split_branch,
};

/// The most routes whose records one sink may hold. An origin is only a header, so their number is capped.
const MAX_ROUTES: usize = 32;

/// The schema that a record was written with.
pub enum Written {
    /// One of the folder's contracts, or else one that a gate has published.
    Contract(Arc<Contract>),
    /// A schema that matches no contract.
    Foreign {
        schema: Arc<Schema>,
        /// The name of the contract that it was released as. An external registry does not say.
        released_as: Option<String>,
    },
    /// The reason why there is no schema to decode with.
    Unusable(Violation),
}

impl Written {
    pub fn schema(&self) -> Result<&Schema, &Violation> {
        match self {
            Self::Contract(contract) => Ok(&contract.schema),
            Self::Foreign { schema, .. } => Ok(schema),
            Self::Unusable(why) => Err(why),
        }
    }
}

/// What an id stands for.
struct Resolved {
    /// For a union, this counts for a datum that names no branch.
    whole: Written,
    branches: Vec<Written>,
}

/// All that is known about an id.
struct Answer {
    lookup: Lookup,
    released_as: Option<String>,
    published: Option<Arc<Contract>>,
}

impl Answer {
    fn of_locked(locked: Option<&Locked>) -> Self {
        Self {
            lookup: locked.map_or(Lookup::Unknown, |locked| Lookup::Avro(locked.schema.clone())),
            released_as: locked.map(|locked| locked.contract.clone()),
            published: None,
        }
    }

    fn of_published(found: &PublishedSchema) -> Self {
        Self { published: found.contract().cloned(), ..Self::of_locked(found.locked().as_ref()) }
    }

    fn resolved(&self, id: SchemaId, contracts: &Contracts) -> Resolved {
        let written = |schema: &Arc<Schema>| match contracts.matching(schema).or(self.published.as_ref()) {
            Some(contract) => Written::Contract(contract.clone()),
            None => Written::Foreign { schema: schema.clone(), released_as: self.released_as.clone() },
        };
        let mut branches = Vec::new();
        let whole = match &self.lookup {
            Lookup::Avro(schema) if let Some(schemas) = schema.branches() => {
                branches.extend(schemas.iter().map(written));
                Written::Unusable(no_such_branch())
            }
            Lookup::Avro(schema) => written(schema),
            Lookup::Unusable(why) => Written::Unusable(Violation::new(Code::SchemaNotAdmitted, "", why)),
            Lookup::Unknown => Written::Unusable(id.unknown()),
        };
        Resolved { whole, branches }
    }
}

/// The folder's lock as it was last read, which may be newer than the project's.
#[derive(Default)]
struct LatestLock {
    lock: Lock,
    read_at: Option<Instant>,
}

impl LatestLock {
    fn get(&mut self, id: SchemaId, folder: &Path) -> Option<&Locked> {
        if self.read_at.is_none_or(|read_at| read_at.elapsed() >= ASK_AGAIN_AFTER) {
            // A file that is being replaced may be damaged for a moment. The id then stays unknown until the next try.
            self.lock = Lock::read(folder).unwrap_or_default();
            self.read_at = Some(Instant::now());
        }
        self.lock.get(id)
    }
}

/// The resolver of the schema ids of one route.
pub struct RouteSchemas {
    project: Arc<Project>,
    route: Route,
    log: Option<Arc<ContractsLog>>,
    caught_up_at: Option<Instant>,
    cache: SchemaCache<Resolved>,
    latest_lock: LatestLock,
}

impl RouteSchemas {
    pub fn new(project: Arc<Project>, route: &Route) -> Self {
        Self {
            log: project.log_of(route),
            project,
            route: route.clone(),
            caught_up_at: None,
            cache: SchemaCache::default(),
            latest_lock: LatestLock::default(),
        }
    }

    /// The schema of a datum, and the datum itself. For a union, both are those of the branch that it names.
    ///
    /// May block for seconds, unless the id is resolved already.
    pub fn get<'d>(&mut self, id: SchemaId, datum: &'d [u8]) -> Result<(&Written, &'d [u8]), RegistryError> {
        if !self.cache.has(id) {
            let answer = self.ask(id)?;
            let value = answer.resolved(id, &self.project.contracts);
            self.cache.insert(id, CachedSchema { lookup: answer.lookup, value, answered_at: Instant::now() });
        }
        let Resolved { whole, branches } = &self.cache.get(id).expect("the id is cached").value;
        Ok(split_branch(branches, datum).unwrap_or((whole, datum)))
    }

    /// The same, as a registry would answer.
    pub fn look_up(&mut self, id: SchemaId) -> Result<Lookup, RegistryError> {
        Ok(self.ask(id)?.lookup)
    }

    fn ask(&mut self, id: SchemaId) -> Result<Answer, RegistryError> {
        if let Some(answer) = self.published(id) {
            return Ok(answer);
        }
        let own = self.ask_own(id);
        // A flood of unknown ids must not cost a request each. They are asked for again, and other answers are not.
        let is_unknown = own.as_ref().is_ok_and(|own| matches!(own.lookup, Lookup::Unknown));
        if !is_unknown || self.caught_up_at.is_none_or(|at| at.elapsed() >= ASK_AGAIN_AFTER) {
            self.catch_up()?;
        }
        self.published(id).map_or(own, Ok)
    }

    fn catch_up(&mut self) -> Result<(), RegistryError> {
        if let Some(log) = &self.log {
            allow_unreadable(log.catch_up())?;
        }
        self.caught_up_at = Some(Instant::now());
        Ok(())
    }

    fn published(&self, id: SchemaId) -> Option<Answer> {
        let found = self.log.as_ref()?.read_when_loaded(|published| published.resolve(id))?;
        Some(Answer::of_published(&found))
    }

    fn ask_own(&mut self, id: SchemaId) -> Result<Answer, RegistryError> {
        let Project { registry, config, .. } = &*self.project;
        Ok(match registry {
            Registry::BuiltIn(lock) => {
                Answer::of_locked(lock.get(id).or_else(|| self.latest_lock.get(id, &config.contracts)))
            }
            Registry::Remote(_) => {
                Answer { lookup: registry.look_up(id, &self.route.staging)?, released_as: None, published: None }
            }
        })
    }

    /// True if the cache has a final answer. An unknown id does not count, since its entry may expire at any moment.
    pub(crate) fn is_resolved(&self, id: SchemaId) -> bool {
        self.cache.get(id).is_some_and(|entry| !matches!(entry.lookup, Lookup::Unknown))
    }

    /// True if the last answer was that there is no such id.
    pub(crate) fn is_missing(&self, id: SchemaId) -> bool {
        self.cache.get(id).is_some_and(|entry| matches!(entry.lookup, Lookup::Unknown))
    }

    /// `None` with a remote registry, or without a folder.
    pub(crate) fn lock_file(&self) -> Option<PathBuf> {
        let has_lock = self.project.has_folder && matches!(self.project.registry, Registry::BuiltIn(_));
        has_lock.then(|| self.project.config.contracts.join(LOCK_FILE))
    }
}

/// The resolver for a reader of a route's topics.
pub struct Schemas {
    /// The reader's route, and then the others that have written to its sink.
    routes: Vec<RouteSchemas>,
    is_for_sink: bool,
}

impl Schemas {
    /// For staging and the dead letters, whose ids are all the route's own.
    pub fn new(project: Arc<Project>, route: &Route) -> Self {
        Self { routes: vec![RouteSchemas::new(project, route)], is_for_sink: false }
    }

    /// Routes may share a sink, and give one id different meanings. A record's origin tells whose it is.
    pub fn for_sink(project: Arc<Project>, route: &Route) -> Self {
        Self { is_for_sink: true, ..Self::new(project, route) }
    }

    /// The resolver for the route that the record came through.
    pub fn of(&mut self, record: &impl RecordView) -> &mut RouteSchemas {
        let position = self.position(record).unwrap_or_else(|topic| self.add_route(topic));
        &mut self.routes[position]
    }

    /// The same, unless this is the first record of its route.
    pub(crate) fn known(&self, record: &impl RecordView) -> Option<&RouteSchemas> {
        Some(&self.routes[self.position(record).ok()?])
    }

    /// The error is the staging topic of a route that has no resolver yet.
    fn position<'r>(&self, record: &'r impl RecordView) -> Result<usize, &'r str> {
        let origin = record.header(header::ORIGIN).filter(|_| self.is_for_sink);
        let topic = origin.and_then(|origin| str::from_utf8(origin).ok()?.split('/').next());
        let Some(topic) = topic else { return Ok(0) };
        match self.routes.iter().position(|known| known.route.reads(topic)) {
            Some(position) => Ok(position),
            None if self.routes.len() < MAX_ROUTES && self.route_reading(topic).is_some() => Err(topic),
            None => Ok(0),
        }
    }

    fn add_route(&mut self, topic: &str) -> usize {
        let Some(route) = self.route_reading(topic) else { return 0 };
        self.routes.push(RouteSchemas::new(self.routes[0].project.clone(), &route));
        self.routes.len() - 1
    }

    /// A route of the config, or another project's whose topics have their default names.
    fn route_reading(&self, topic: &str) -> Option<Route> {
        let configured = self.routes[0].project.config.routes.iter().find(|route| route.reads(topic));
        configured.cloned().or_else(|| Route::with_default_staging(topic))
    }
}
