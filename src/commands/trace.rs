//! `trace`.

use std::sync::Arc;

use anyhow::Result;
use dropgate_config::{BUILT_IN_ROUTE, Scope};
use dropgate_operator::trace::{Node, NodeKind, Trace, TraceQuery};
use dropgate_records::Action;

use super::admin::open_in;
use crate::cli::{Common, RouteArgs, TraceArgs};
use crate::output::{Output, note};
use crate::status::Status;

const TIME_FORMAT: &str = "%Y-%m-%dT%H:%M:%S%.3fZ";

pub fn run(common: &Common, arguments: TraceArgs, out: &mut Output) -> Result<Status> {
    let TraceArgs { run, drop, mut stamp, id, since, limit, reveal } = arguments;
    for (field, value) in [("run_id", run), ("drop_id", drop)] {
        if let Some(value) = value {
            stamp.push((field.into(), value));
        }
    }
    // A trace covers every route, so any one will do here.
    let reading = RouteArgs { route: Some(BUILT_IN_ROUTE.into()), reveal };
    let admin = open_in(common.project(Scope::DevOrConfigured)?, &reading, Arc::default())?;
    let Trace { nodes, is_cut } = admin.trace(&TraceQuery { stamp, id, since, limit: limit.get() })?;
    for node in &nodes {
        out.result(node, || [line(node)])?;
    }
    out.flush()?;
    if is_cut {
        note(&format!("there are more than {limit} records, so this is not all; narrow it, or raise --limit"));
    } else if nodes.is_empty() {
        note(if reveal { "no drop matches" } else { "no drop matches; a sensitive field matches only with --reveal" });
    }
    Ok(Status::success_if(!nodes.is_empty() && !is_cut))
}

pub fn line(node: &Node) -> String {
    let contract = node.contract.as_deref().unwrap_or("(no contract)");
    let agent = node.agent.as_deref().unwrap_or("-");
    let cause = node.violation.as_ref().map(ToString::to_string).unwrap_or_default();
    let mut text = match node.kind {
        NodeKind::Drop if node.replays > 0 => format!("{contract} from {agent}, replayed"),
        NodeKind::Drop => format!("{contract} from {agent}"),
        NodeKind::Refused => format!("{contract} from {agent}, refused: {cause}"),
        NodeKind::SetAside => format!("set aside by {}: {cause}", node.stage.as_deref().unwrap_or("-")),
        NodeKind::Event => event(node, agent),
    };
    if let Some(closed) = &node.closed {
        let done = if closed.action == Action::Replayed { "replayed" } else { "discarded" };
        text += &format!("; {done} by {}", closed.who);
    }
    format!("{}  {}{text}  [{}]", node.at.format(TIME_FORMAT), "  ".repeat(node.level), node.id)
}

fn event(node: &Node, agent: &str) -> String {
    let field = |pointer: &str| node.record.as_ref()?.pointer(pointer)?.as_str();
    match (field("/ending"), field("/contract").zip(field("/violations/0/code"))) {
        (Some(ending), _) => format!("the run of {agent} ended as {ending}"),
        (None, Some((contract, code))) => format!("{contract} from {agent}, refused at the door: {code}"),
        (None, None) => format!("the run of {agent} started"),
    }
}
