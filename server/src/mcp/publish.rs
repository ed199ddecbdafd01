//! The tools that publish and that wait again: their definitions, a call's options, and an outcome as a result.

use std::sync::{Arc, LazyLock};

use dropgate_producer::Outcome;
use dropgate_schemas::codegen::json_schema;
use rmcp::model::{CallToolResult, JsonObject, Tool, ToolAnnotations, object};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::catalog::Target;
use super::options::McpOptions;
use super::results::bounded;
use crate::door::{Answer, Parameters};
use crate::error::ApiError;

pub(super) const WAIT_TOOL: &str = "wait_for_outcome";
const META_PREFIX: &str = "dropgate/";
const DEFAULT_AGENT: &str = "mcp";

static OUTCOME_SCHEMA: LazyLock<Arc<JsonObject>> = LazyLock::new(|| {
    Arc::new(object(json!({
        "type": "object",
        "properties": {
            "outcome": {"type": "string", "enum": ["accepted", "refused", "pending", "unavailable", "unknown", "cancelled"]},
            "violations": {"type": "array", "items": {"type": "object"}},
            "receipt": {"type": "string"},
            "retry_safe": {"type": "boolean"},
            "advice": {"type": "string"},
        },
        "required": ["outcome", "retry_safe"],
    })))
});

pub(super) fn tool(Target { tool, contract, route }: Target) -> Tool {
    let schema = object(json_schema(&contract, "#", false));
    let mut description = format!(
        "Publishes one {contract} record to the route {route}. A record that breaks the contract is refused, and the \
         error lists what to mend."
    );
    // It has the contract's rules, and not every client shows a model the schema's own description.
    if let Some(Value::String(about)) = schema.get("description") {
        description = format!("{description}\n\n{about}");
    }
    Tool::new(tool, description, schema)
        .with_title(format!("Publish {contract}"))
        .with_raw_output_schema(OUTCOME_SCHEMA.clone())
        .with_annotations(
            ToolAnnotations::new().read_only(false).destructive(false).idempotent(false).open_world(false),
        )
}

pub(super) fn wait_tool() -> Tool {
    let schema = json!({
        "type": "object",
        "properties": {"receipt": {"type": "string", "description": "The receipt in the earlier result."}},
        "required": ["receipt"],
        "additionalProperties": false,
    });
    let description = "Waits again for a record whose outcome was pending or unknown. It publishes nothing.";
    Tool::new(WAIT_TOOL, description, object(schema))
        .with_raw_output_schema(OUTCOME_SCHEMA.clone())
        .with_annotations(ToolAnnotations::new().read_only(true).open_world(false))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct WaitArguments {
    pub receipt: String,
}

/// The entries of a call's `_meta` that start with `dropgate/`. A misspelt key would silently make retries unsafe.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct CallOptions {
    idempotency_key: Option<String>,
    key: Option<String>,
    run_id: Option<String>,
    attempt: Option<i32>,
    #[serde(default)]
    stamp: Map<String, Value>,
}

/// The door's parameters for one call, but for its route. The call's `_meta` overrides the client's options.
pub(super) fn parameters(options: &McpOptions, meta: &JsonObject) -> Result<Parameters, ApiError> {
    let own = meta.iter().filter_map(|(name, value)| Some((name.strip_prefix(META_PREFIX)?, value.clone())));
    let call: CallOptions = serde_json::from_value(Value::from_iter(own))
        .map_err(|cause| ApiError::InvalidParameter { name: "_meta", cause: cause.to_string() })?;
    let for_all_calls = options.stamp.iter().map(|(field, value)| (field.clone(), value.as_str().into()));
    Ok(Parameters {
        agent: Some(options.agent.as_deref().unwrap_or(DEFAULT_AGENT).into()),
        run_id: call.run_id.or_else(|| options.run_id.clone()),
        attempt: call.attempt.or(options.attempt),
        idempotency_key: call.idempotency_key,
        key: call.key,
        traceparent: meta.get("traceparent").and_then(Value::as_str).map(Into::into),
        stamp: for_all_calls.chain(call.stamp).collect(),
        ..Parameters::default()
    })
}

/// The HTTP door's answer, with advice on what to do next.
pub(super) fn result(answer: &Answer) -> CallToolResult {
    let outcome = &answer.report.outcome;
    let mut content = json!(answer);
    if let Some(advice) = advice(outcome) {
        content["advice"] = advice.into();
    }
    match outcome {
        // A model answers an error with another call, which would publish a pending drop twice.
        Outcome::Accepted { .. } | Outcome::Pending { .. } => CallToolResult::structured(bounded(content)),
        _ => CallToolResult::structured_error(bounded(content)),
    }
}

fn advice(outcome: &Outcome) -> Option<&'static str> {
    Some(match outcome {
        Outcome::Accepted { .. } => return None,
        Outcome::Refused { .. } => "The record was not published. Mend each violation, and call the tool again.",
        Outcome::Pending { .. } => {
            "The record is stored, and waits for a gate's verdict. Do not publish it again: call wait_for_outcome with the receipt."
        }
        Outcome::Unavailable { .. } => {
            "Nothing was published, through no fault of the record. It is safe to make the same call later."
        }
        Outcome::Unknown { .. } => {
            "Kafka has not answered, and the record may still arrive. Do not publish it again: call wait_for_outcome with the receipt."
        }
        Outcome::Cancelled { .. } => {
            "The server is stopping, and the record may still arrive. Publish it again only if retry_safe is true."
        }
    })
}

#[cfg(test)]
mod tests {
    use dropgate_producer::Report;

    use super::*;

    #[test]
    fn a_calls_meta_overrides_the_clients_options() {
        let stamp = vec![("tenant".into(), "acme".into()), ("document_id".into(), "old".into())];
        let options = McpOptions { run_id: Some("old".into()), stamp, ..McpOptions::default() };
        let meta = json!({"dropgate/run_id": "new", "dropgate/stamp": {"document_id": "new"}, "progressToken": 1});
        let run = parameters(&options, &object(meta)).unwrap().run();
        assert_eq!([run.agent, run.run_id], ["mcp", "new"]);
        assert_eq!(Value::from(run.stamp), json!({"tenant": "acme", "document_id": "new"}));
    }

    #[test]
    fn a_misspelt_entry_of_ours_is_an_error() {
        assert!(parameters(&McpOptions::default(), &object(json!({"dropgate/idempotencyKey": "k"}))).is_err());
    }

    #[test]
    fn only_a_drop_that_is_accepted_or_staged_is_no_error() {
        let is_error = |outcome| {
            let mut answer = Answer::unavailable("");
            answer.report = Report::new(outcome, None);
            result(&answer).is_error.unwrap()
        };
        assert!(!is_error(Outcome::Pending { origin: "staging/0/1".into(), retry_safe: false }));
        assert!(is_error(Outcome::Unknown { cause: String::new(), retry_safe: false }));
        assert!(is_error(Outcome::Cancelled { retry_safe: false }));
    }
}
