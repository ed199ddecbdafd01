use std::borrow::Cow;

use dropgate_bus::now_millis;
use dropgate_schemas::typed::{Body, to_json};
use dropgate_schemas::{Contract, Json, Judge, Violation};
use serde_json::{Map, Value};
use uuid::Uuid;

/// Under this, an idempotency key becomes a `drop_id`. Changing it would double the retries that span an upgrade.
const KEYED_DROPS: Uuid = uuid::uuid!("6d1f0c52-9a3e-4b7d-8c14-2e5a7f90b3d6");

const VARIABLES: [&str; 3] = ["DROPGATE_AGENT", "DROPGATE_RUN_ID", "DROPGATE_ATTEMPT"];

/// Who is publishing. It fills the stamp of a drop that comes without one.
#[derive(Clone, Debug)]
pub struct Run {
    pub agent: String,
    pub run_id: String,
    /// Without one, the stamp's default, or else 1.
    pub attempt: Option<i32>,
    /// The stamp's other fields, in the JSON form.
    pub stamp: Map<String, Value>,
    /// Keeps its idempotency keys apart from those of the other `Run`s that share its id.
    pub key_scope: Option<KeyScope>,
}

/// The scope of the idempotency keys of a `Run` that took its id from `dropgate run`.
#[derive(Clone, Debug)]
pub struct KeyScope {
    /// The id that it took. Under any other, the scope does not apply.
    pub run_id: String,
    /// A text that no other `Run` has.
    pub unique: String,
}

impl Run {
    /// Under `dropgate run`, that run and its attempt. Otherwise a fresh one.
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
        let [agent, run_id, attempt] = VARIABLES.map(|name| std::env::var(name).ok().filter(|value| !value.is_empty()));
        let attempt = attempt.and_then(|attempt| attempt.parse().ok());
        Some(Self { agent: agent.unwrap_or_default(), run_id: run_id?, attempt, stamp: Map::new(), key_scope: None })
    }

    /// What [`from_env`](Self::from_env) reads.
    pub fn to_env(&self) -> impl Iterator<Item = (&'static str, String)> {
        VARIABLES.into_iter().zip([self.agent.clone(), self.run_id.clone(), self.attempt.unwrap_or(1).to_string()])
    }

    /// The stamped and judged datum of a drop that goes through no door.
    pub fn seal<T: Body>(&self, body: &T) -> Result<Vec<u8>, Vec<Violation>> {
        let (mut drop, mut judge) = (to_json(body).map_err(|violation| vec![violation])?, Judge::default());
        self.fill(T::contract(), None, &mut drop);
        let datum = judge.encode_typed(T::contract(), &drop)?;
        let violations = judge.judge(T::contract(), &datum, now_millis()).violations;
        if violations.is_empty() { Ok(datum) } else { Err(violations) }
    }

    /// Idempotency keys count within one run, so a process that takes a run up again needs its id.
    pub fn id(self, run_id: &str) -> Self {
        Self { run_id: run_id.into(), key_scope: None, ..self }
    }

    pub fn attempt(self, attempt: i32) -> Self {
        Self { attempt: Some(attempt), ..self }
    }

    /// Sets another field of the stamp.
    pub fn with(mut self, field: &str, value: impl Into<Value>) -> Self {
        self.stamp.insert(field.into(), value.into());
        self
    }

    /// A later version of the contract, or a later attempt, gives the same id.
    fn drop_id(&self, contract: &Contract, idempotency_key: Option<&str>) -> Uuid {
        let Some(key) = idempotency_key else { return Uuid::new_v4() };
        let mut parts = vec![&contract.name, &self.agent, &self.run_id, key];
        if let Some(scope) = self.key_scope.as_ref().filter(|scope| scope.run_id == self.run_id) {
            parts.push(&scope.unique);
        }
        let name: String = parts.iter().map(|part| format!("{}:{part}", part.len())).collect();
        Uuid::new_v5(&KEYED_DROPS, name.as_bytes())
    }

    /// A stamp that is there, whole or not, is its writer's word and stays as it is. Tells whether this made one.
    pub fn fill<'a>(&'a self, contract: &'a Contract, idempotency_key: Option<&str>, drop: &mut Json<'a>) -> bool {
        let (Some((_, stamp)), None) = (contract.stamp(), drop.get("stamp")) else { return false };
        let mut entries: Vec<(Cow<'a, str>, Json<'a>)> = Vec::with_capacity(stamp.fields.len());
        for field in stamp.fields.iter().filter(|field| !self.stamp.contains_key(&field.name)) {
            let value = match field.name.as_str() {
                "drop_id" => Json::String(self.drop_id(contract, idempotency_key).to_string().into()),
                "run_id" => Json::String(self.run_id.as_str().into()),
                "agent" => Json::String(self.agent.as_str().into()),
                "attempt" if self.attempt.is_some() || field.default.is_none() => {
                    Json::Int(self.attempt.unwrap_or(1).into())
                }
                // As text it suits a timestamp of any unit.
                "produced_at" => {
                    Json::String(chrono::Utc::now().to_rfc3339_opts(chrono::SecondsFormat::Millis, true).into())
                }
                // Only a name in `shared_with_body` can be in both.
                name if let (None, Some(shared)) = (&field.default, drop.get(name)) => shared.clone(),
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
}
