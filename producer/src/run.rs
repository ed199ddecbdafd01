//! The identity of a publisher, and the stamp that it fills.

use std::borrow::Cow;

use chrono::{SecondsFormat, Utc};
use dropgate_bus::now_millis;
use dropgate_schemas::binding::{Node, Temporal};
use dropgate_schemas::typed::{Body, to_json};
use dropgate_schemas::{Contract, Json, Judge, Violation};
use serde_json::{Map, Value};
use uuid::Uuid;

use crate::sending::Sending;

/// The UUID namespace of keyed drops' ids. Changing it would duplicate the retries that span an upgrade.
const KEYED_DROP_NAMESPACE: Uuid = uuid::uuid!("6d1f0c52-9a3e-4b7d-8c14-2e5a7f90b3d6");

const AGENT_VARIABLE: &str = "DROPGATE_AGENT";
const RUN_ID_VARIABLE: &str = "DROPGATE_RUN_ID";
const ATTEMPT_VARIABLE: &str = "DROPGATE_ATTEMPT";

/// The agent and run that publish. It fills the stamp of a drop that comes without one.
///
/// ```
/// use dropgate_producer::Run;
///
/// let run = Run::new("reader").id("run-7").attempt(2).with("document_id", "doc-1");
/// assert_eq!(run.run_id, "run-7");
/// assert_eq!(run.stamp["document_id"], "doc-1");
/// ```
#[derive(Clone, Debug)]
pub struct Run {
    /// The agent's name.
    pub agent: String,
    /// The run's id. Idempotency keys count within it.
    pub run_id: String,
    /// The attempt's number. Without one, it is the stamp's default, or else 1.
    pub attempt: Option<i32>,
    /// The stamp's other fields, in the JSON form.
    pub stamp: Map<String, Value>,
    /// Keeps its idempotency keys apart from those of the other `Run`s that share its id.
    #[doc(hidden)]
    pub key_scope: Option<KeyScope>,
}

/// The scope of the idempotency keys of a `Run` that took its id from `dropgate run`.
#[doc(hidden)]
#[derive(Clone, Debug)]
pub struct KeyScope {
    /// The id that it took. Under any other, the scope does not apply.
    pub run_id: String,
    /// A text that no other `Run` has.
    pub unique: String,
}

impl Run {
    /// The enclosing run and its attempt under `dropgate run`, and a fresh run otherwise.
    ///
    /// Either way, its idempotency keys count for this value and its clones alone.
    pub fn new(agent: &str) -> Self {
        let Some(outer) = Self::from_env() else { return Self::fresh(agent) };
        let key_scope = KeyScope { run_id: outer.run_id.clone(), unique: Uuid::new_v4().to_string() };
        Self { agent: agent.into(), key_scope: Some(key_scope), ..outer }
    }

    /// A run with a new id, whatever the environment says.
    pub fn fresh(agent: &str) -> Self {
        Self {
            agent: agent.into(),
            run_id: Uuid::now_v7().to_string(),
            attempt: None,
            stamp: Map::new(),
            key_scope: None,
        }
    }

    /// The run, agent included, that `dropgate run` has started this program in.
    ///
    /// Its idempotency keys count across all processes and attempts of that run.
    pub fn from_env() -> Option<Self> {
        let variable = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
        Some(Self {
            agent: variable(AGENT_VARIABLE).unwrap_or_default(),
            run_id: variable(RUN_ID_VARIABLE)?,
            attempt: variable(ATTEMPT_VARIABLE).and_then(|attempt| attempt.parse().ok()),
            stamp: Map::new(),
            key_scope: None,
        })
    }

    /// Sets the run's id. Idempotency keys count within one run, so a process that resumes a run needs its id.
    pub fn id(self, run_id: &str) -> Self {
        Self { run_id: run_id.into(), key_scope: None, ..self }
    }

    /// Sets the attempt's number. The first is 1.
    pub fn attempt(self, attempt: i32) -> Self {
        Self { attempt: Some(attempt), ..self }
    }

    /// Sets another field of the stamp.
    pub fn with(mut self, field: &str, value: impl Into<Value>) -> Self {
        self.stamp.insert(field.into(), value.into());
        self
    }

    /// The variables that [`from_env`](Self::from_env) reads.
    #[doc(hidden)]
    pub fn to_env(&self) -> impl Iterator<Item = (&'static str, String)> {
        [
            (AGENT_VARIABLE, self.agent.clone()),
            (RUN_ID_VARIABLE, self.run_id.clone()),
            (ATTEMPT_VARIABLE, self.attempt.unwrap_or(1).to_string()),
        ]
        .into_iter()
    }

    /// The stamped and judged datum of a drop that goes through no door.
    #[doc(hidden)]
    pub fn seal<T: Body>(&self, body: &T) -> Result<Vec<u8>, Vec<Violation>> {
        let mut drop = to_json(body).map_err(|violation| vec![violation])?;
        self.fill(T::contract(), Sending::default(), &mut drop);
        let mut judge = Judge::default();
        let datum = judge.encode_typed(T::contract(), &drop)?;
        let violations = judge.judge(T::contract(), &datum, now_millis()).violations;
        if violations.is_empty() { Ok(datum) } else { Err(violations) }
    }

    /// Adds a stamp, and is true if it did. A stamp that is there already, whole or not, stays as it is.
    #[doc(hidden)]
    pub fn fill<'a>(&'a self, contract: &'a Contract, sending: Sending<'a>, drop: &mut Json<'a>) -> bool {
        let Some((_, stamp)) = contract.stamp() else { return false };
        if drop.get("stamp").is_some() {
            return false;
        }
        let mut entries: Vec<(Cow<'a, str>, Json<'a>)> = Vec::with_capacity(stamp.fields.len());
        let inherited = |position| sending.cause?.inherited(contract, position);
        let run_id = match stamp.position("run_id").and_then(inherited) {
            Some(Json::String(run_id)) => run_id,
            _ => self.run_id.as_str(),
        };
        for (position, field) in stamp.fields.iter().enumerate() {
            if self.stamp.contains_key(&field.name) {
                continue;
            }
            let is_required = field.default.is_none();
            let value = match field.name.as_str() {
                "drop_id" => {
                    let drop_id = match sending.idempotency_key {
                        Some(key) => self.keyed_drop_id(&contract.name, run_id, key),
                        None => sending.random_id.unwrap_or_else(Uuid::new_v4),
                    };
                    Json::String(String::from(&*drop_id.hyphenated().encode_lower(&mut Uuid::encode_buffer())).into())
                }
                "run_id" => Json::String(run_id.into()),
                "agent" => Json::String(self.agent.as_str().into()),
                "attempt" if self.attempt.is_some() || is_required => Json::Int(self.attempt.unwrap_or(1).into()),
                "attempt" => continue,
                "produced_at" => now_as(contract.schema.plan().node(field.node)),
                // Only a name in `shared_with_body` can be in both.
                name if is_required && let Some(shared) = drop.get(name) => shared.clone(),
                name if let Some(value) = inherited(position) => drop.get(name).unwrap_or(value).clone(),
                _ => continue,
            };
            entries.push((field.name.as_str().into(), value));
        }
        entries.extend(self.stamp.iter().map(|(name, value)| (name.into(), value.into())));
        if let Json::Object(fields) = drop {
            fields.insert(0, ("stamp".into(), Json::Object(entries)));
        }
        true
    }

    /// A later version of the contract or a later attempt gives the same id.
    fn keyed_drop_id(&self, contract_name: &str, run_id: &str, key: &str) -> Uuid {
        let mut parts = vec![contract_name, &self.agent, run_id, key];
        if let Some(scope) = &self.key_scope
            && scope.run_id == run_id
        {
            parts.push(&scope.unique);
        }
        let name: String = parts.iter().map(|part| format!("{}:{part}", part.len())).collect();
        Uuid::new_v5(&KEYED_DROP_NAMESPACE, name.as_bytes())
    }
}

/// This millisecond, for a field of this type. A number spares formatting a text and parsing it again.
fn now_as(node: &Node) -> Json<'static> {
    const NANOS_PER_MILLI: i128 = 1_000_000;
    match node {
        Node::Temporal(time @ Temporal::Timestamp { local: false, .. }) => {
            Json::Int(now_millis() * (NANOS_PER_MILLI / time.tick()) as i64)
        }
        _ => Json::String(Utc::now().to_rfc3339_opts(SecondsFormat::Millis, true).into()),
    }
}

#[cfg(test)]
mod tests {
    use dropgate_schemas::typed::from_datum;

    use super::*;
    use crate::built_in::DoorRefusal;
    use crate::testing::body;

    fn keyed_id(run: &Run) -> Uuid {
        run.keyed_drop_id("step_drop", &run.run_id, "k")
    }

    #[test]
    fn a_keyed_id_is_stable_across_attempts_and_releases() {
        let run = Run::fresh("a").id("bc");
        assert_eq!(keyed_id(&run).to_string(), "e58fe146-2484-556b-b310-ef54b6a952bf");
        assert_eq!(keyed_id(&run.clone().attempt(2)), keyed_id(&run));
        assert_ne!(keyed_id(&Run::fresh("ab").id("c")), keyed_id(&run), "the parts do not run together");
    }

    #[test]
    fn each_drop_without_a_key_gets_an_id_of_its_own() {
        let run = Run::fresh("a");
        let [first, second] = [(); 2].map(|()| {
            let mut drop = Json::Object(Vec::new());
            run.fill(DoorRefusal::contract(), Sending::default(), &mut drop);
            drop.get("stamp").unwrap().get("drop_id").unwrap().clone()
        });
        assert_ne!(first, second);
    }

    #[test]
    fn a_key_scope_applies_only_under_the_id_that_it_was_made_for() {
        let run = Run::fresh("a").id("outer");
        let scoped = |run_id: &str| Run {
            key_scope: Some(KeyScope { run_id: run_id.into(), unique: "unique".into() }),
            ..run.clone()
        };
        assert_ne!(keyed_id(&scoped("outer")), keyed_id(&run));
        assert_eq!(keyed_id(&scoped("another")), keyed_id(&run));
    }

    #[test]
    fn a_field_that_the_run_sets_replaces_the_one_that_it_would_fill() {
        let datum = Run::fresh("a").id("run-7").with("agent", "b").seal(&body("x")).unwrap();
        let (stamp, _) = from_datum::<DoorRefusal>(&mut Judge::default(), &datum).unwrap();
        assert_eq!(stamp.agent, "b");
        assert_eq!(stamp.run_id, "run-7");
        assert_eq!(stamp.attempt, 1);
    }

    #[test]
    fn a_partial_stamp_is_left_as_it_is() {
        let mut drop = Json::Object(vec![("stamp".into(), Json::Object(Vec::new()))]);
        let run = Run::fresh("a");
        assert!(!run.fill(DoorRefusal::contract(), Sending::default(), &mut drop));
        assert!(drop.get("stamp").unwrap().get("drop_id").is_none());
    }
}
