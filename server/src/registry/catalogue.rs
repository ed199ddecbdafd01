//! The subjects of the contracts that are in use, and the locked schemas under them.

use parking_lot::Mutex;
use std::sync::Arc;

use axum::extract::FromRef;
use dropgate_bus::{Project, Registry};
use dropgate_gate::Monitor;
use dropgate_schemas::{Contracts, Lock, Locked, Schema, SchemaId};
use serde::Deserialize;
use serde_json::Value;

use super::{Answer, Reply, describe_in, error};

pub struct Subject {
    pub name: String,
    pub contracts: Contracts,
}

pub struct Catalogue {
    project: Arc<Project>,
    pub lock: Lock,
    pub subjects: Vec<Subject>,
}

/// Gives the catalogue of the contracts that are in use.
#[derive(Clone)]
pub struct Source {
    monitor: Monitor,
    last: Arc<Mutex<Arc<Catalogue>>>,
}

impl Source {
    pub fn new(monitor: Monitor) -> Self {
        Self { last: Arc::new(Mutex::new(Catalogue::new(monitor.project()).into())), monitor }
    }
}

impl FromRef<Source> for Arc<Catalogue> {
    fn from_ref(source: &Source) -> Self {
        let (mut last, project) = (source.last.lock(), source.monitor.project());
        if !Arc::ptr_eq(&last.project, &project) {
            *last = Catalogue::new(project).into();
        }
        last.clone()
    }
}

#[derive(Deserialize)]
struct Submitted {
    schema: String,
    #[serde(rename = "schemaType")]
    kind: Option<String>,
    references: Option<Vec<Value>>,
}

impl Catalogue {
    fn new(project: Arc<Project>) -> Self {
        let lock = if let Registry::BuiltIn(lock) = &project.registry { lock.clone() } else { Lock::default() };
        let mut subjects = std::collections::BTreeMap::<String, Vec<_>>::new();
        for route in &project.config.routes {
            for contract in project.contracts_of(route).iter() {
                let record = contract.schema.name();
                let by_topic = [&route.staging, &route.sink]
                    .into_iter()
                    .flat_map(|topic| [Registry::subject(topic), format!("{topic}-{record}")]);
                by_topic
                    .chain([record.into()])
                    .for_each(|name| subjects.entry(name).or_default().push(contract.clone()));
            }
        }
        let subjects =
            subjects.into_iter().map(|(name, contracts)| Subject { name, contracts: contracts.into_iter().collect() });
        Self { subjects: subjects.collect(), lock, project }
    }

    pub(super) fn by_id(&self, text: &str) -> Result<&Locked, Reply> {
        let id = text.parse().map(SchemaId::Id).or_else(|_| text.parse().map(SchemaId::Guid));
        id.ok().and_then(|id| self.lock.get(id)).ok_or_else(|| error(40403, "schema not found"))
    }

    pub(super) fn subject(&self, name: &str) -> Result<&Subject, Reply> {
        let missing = || {
            error(
                40401,
                "subject not found; it is named after a route's staging topic or sink, like drops.staging-value",
            )
        };
        self.subjects.iter().find(|subject| subject.name == name).ok_or_else(missing)
    }

    pub(super) fn entries(&self, subject: &Subject) -> Vec<&Locked> {
        let mut entries: Vec<&Locked> =
            subject.contracts.iter().filter_map(|contract| self.lock.verify(contract).ok()).collect();
        entries.sort_by_key(|locked| locked.id);
        entries.dedup_by_key(|locked| locked.id);
        entries
    }

    /// A known shape gets its id, whatever the subject: admitting it to a route is the gate's business.
    pub(super) fn identify(&self, subject: &str, body: &[u8], code_if_unknown: u16) -> Answer {
        let invalid = |why: String| error(42201, why);
        let submitted: Submitted =
            serde_json::from_slice(body).map_err(|why| invalid(format!("the request is not valid: {why}")))?;
        if submitted.kind.is_some_and(|kind| kind != "AVRO")
            || submitted.references.is_some_and(|references| !references.is_empty())
        {
            return Err(invalid("this registry takes only self-contained Avro schemas".into()));
        }
        let schema = Schema::parse(&submitted.schema, &[])
            .map_err(|why| invalid(format!("the schema cannot be read: {why}")))?;
        if let Some(locked) = self.lock.matching(&schema) {
            return describe_in(subject, locked);
        }
        let all = || self.subjects.iter().flat_map(|subject| subject.contracts.iter().cloned()).collect();
        let contracts = self.subject(subject).map_or_else(|_| all(), |subject| subject.contracts.clone());
        Err(error(
            code_if_unknown,
            contracts.admit(&schema).err().map_or("schema not found".into(), |violation| violation.to_string()),
        ))
    }
}
