//! The settings of one MCP client: the query of `/mcp`, or the flags of `dropgate mcp`.

use std::time::Duration;

use dropgate_bus::Project;
use dropgate_schemas::Contracts;

use crate::api::Query;
use crate::door::parse_wait;
use crate::error::ApiError;

const PARAMETERS: [&str; 7] = ["agent", "run_id", "attempt", "contract", "route", "wait", "operator"];
const STAMP_PREFIX: &str = "stamp.";

/// The settings of one MCP client. Whoever connects the client chooses them, and the model cannot.
#[derive(Clone, Debug, Default)]
pub struct McpOptions {
    pub agent: Option<String>,
    pub run_id: Option<String>,
    pub attempt: Option<i32>,
    /// The stamp's other fields, with their values.
    pub stamp: Vec<(String, String)>,
    /// The contracts to offer, each `NAME` or `NAME.vN`. Empty for all.
    pub contracts: Vec<String>,
    /// The only route to publish to, and the default of the operator's tools.
    pub route: Option<String>,
    /// The longest that a call waits for its verdict.
    pub wait: Duration,
    pub has_operator_tools: bool,
}

impl McpOptions {
    /// An unknown name is an error, since a misspelt `contract` would silently offer all of them.
    pub(super) fn from_query(query: &Query) -> Result<Self, ApiError> {
        let mut stamp = Vec::new();
        for (name, value) in &query.pairs {
            if let Some(field) = name.strip_prefix(STAMP_PREFIX) {
                stamp.push((field.into(), value.clone()));
            } else if !PARAMETERS.contains(&name.as_str()) {
                let known = format!("{}, {STAMP_PREFIX}FIELD", PARAMETERS.join(", "));
                return Err(ApiError::UnknownParameter { name: name.clone(), known });
            }
        }
        Ok(Self {
            agent: query.all("agent")?.pop(),
            run_id: query.all("run_id")?.pop(),
            attempt: query.all("attempt")?.pop(),
            stamp,
            contracts: query.all("contract")?,
            route: query.all("route")?.pop(),
            wait: parse_wait(query.first("wait"))?,
            has_operator_tools: query.all("operator")?.pop().unwrap_or(false),
        })
    }

    /// Fails for a route or a contract that the project does not have.
    pub(super) fn check_names(&self, project: &Project) -> Result<(), ApiError> {
        if let Some(route) = &self.route {
            project.route(Some(route), None).map_err(ApiError::UnknownRoute)?;
        }
        if self.contracts.is_empty() {
            return Ok(());
        }
        let known = project.contracts.iter().chain(project.borrowed.values().flat_map(Contracts::iter));
        let known = Contracts::from_iter(known.filter(|contract| !contract.is_built_in()).cloned());
        known.require_known(&self.contracts).map_err(ApiError::UnknownContract)
    }
}

#[cfg(test)]
mod tests {
    use std::assert_matches;

    use super::*;

    fn options(pairs: &[(&str, &str)]) -> Result<McpOptions, ApiError> {
        McpOptions::from_query(&Query {
            pairs: pairs.iter().map(|&(name, value)| (name.into(), value.into())).collect(),
        })
    }

    #[test]
    fn a_query_names_contracts_and_fields_of_the_stamp() {
        let options = options(&[("contract", "a"), ("contract", "b.v2"), ("stamp.tenant", "acme")]).unwrap();
        assert_eq!(options.contracts, ["a", "b.v2"]);
        assert_eq!(options.stamp, [("tenant".into(), "acme".into())]);
        assert!(!options.has_operator_tools);
    }

    #[test]
    fn a_key_for_all_calls_or_a_wrong_value_is_an_error() {
        assert_matches!(options(&[("idempotency_key", "k")]), Err(ApiError::UnknownParameter { .. }));
        assert_matches!(options(&[("operator", "yes")]), Err(ApiError::InvalidParameter { name: "operator", .. }));
        assert_matches!(options(&[("wait", "1h")]), Err(ApiError::InvalidWait));
    }
}
