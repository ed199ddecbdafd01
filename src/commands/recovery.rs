//! `accept-topic` and `dlq set-aside`: an operator's decisions that let a held route go on.

use anyhow::Result;
use dropgate_operator::RouteAdmin;
use dropgate_records::Origin;
use serde_json::json;

use super::admin::open_stoppable;
use crate::cli::{Common, Decision, RouteArgs};
use crate::output::{Output, count};
use crate::status::Status;

fn open(common: &Common, decision: &Decision) -> Result<RouteAdmin> {
    open_stoppable(common, &RouteArgs::masked(decision.route.clone()))
}

pub fn accept_topic(common: &Common, topic: &str, decision: &Decision, out: &mut Output) -> Result<Status> {
    let accepted = open(common, decision)?.accept_topic(topic, &decision.who.name(), &decision.why)?;
    out.result(&accepted, || {
        let mut lines = vec![format!("the route goes on with {}{topic}", if accepted.created { "a new " } else { "" })];
        if accepted.discarded > 0 {
            let letters = count(accepted.discarded, "letter");
            lines.push(format!("{letters} discarded, since each may have been replayed already"));
            lines.push("`dropgate dlq replay --state discarded --id ID` sends one that was not".into());
        }
        lines
    })?;
    Ok(Status::Success)
}

pub fn set_aside(common: &Common, records: &[Origin], decision: &Decision, out: &mut Output) -> Result<Status> {
    let admin = open(common, decision)?;
    for origin in records {
        let schema = admin.set_aside(origin, &decision.who.name(), &decision.why)?;
        out.result(&json!({"set_aside": origin, "schema": schema}), || {
            [format!("{origin} and the records behind it with the {schema} become dead letters, unless the registry answers first")]
        })?;
    }
    Ok(Status::Success)
}
