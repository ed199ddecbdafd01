use dropgate_schemas::{Contract, Json};
use uuid::Uuid;

/// Who is publishing. It fills the stamp of a drop that comes without one.
#[derive(Clone, Debug)]
pub struct Run {
    pub agent: String,
    pub run_id: String,
}

impl Run {
    /// A run with a fresh id.
    pub fn new(agent: &str) -> Self {
        Self { agent: agent.into(), run_id: Uuid::new_v4().to_string() }
    }

    /// A stamp that is there, whole or not, is its writer's word and stays as it is.
    pub fn stamp<'a>(&'a self, contract: &'a Contract, drop: &mut Json<'a>) {
        let (Some(fields), None) = (contract.stamp_fields(), drop.get("stamp")) else { return };
        let known = fields.filter_map(|field| {
            let value = match field {
                "drop_id" => Json::String(Uuid::new_v4().to_string().into()),
                "run_id" => Json::String(self.run_id.as_str().into()),
                "agent" => Json::String(self.agent.as_str().into()),
                "produced_at" => Json::String(rfc3339_now().into()),
                _ => return None,
            };
            Some((field.into(), value))
        });
        if let Json::Object(entries) = drop {
            entries.insert(0, ("stamp".into(), Json::Object(known.collect())));
        }
    }
}

/// As text it suits a timestamp of any unit.
fn rfc3339_now() -> String {
    chrono::Utc::now().to_rfc3339_opts(chrono::SecondsFormat::Millis, true)
}
