//! Lets a route go on with a topic that lacks what the route has written to it.

use std::sync::Arc;

use dropgate_bus::{Admin, BusError, Scan, TopicPlan};
use dropgate_config::TopicRole;
use dropgate_records::{AcceptedTopic, Action, LedgerAction, LedgerEntry};
use serde::Serialize;

use super::ledger_writer::{LedgerWriter, action_with_reason};
use super::letter_reader::LetterReader;
use super::{Filter, discard, ledger_topic};
use crate::context::RouteContext;
use crate::{AdminError, RequestError};

#[derive(Debug, Serialize)]
pub struct Acceptance {
    pub topic: String,
    pub created: bool,
    /// For a ledger: the number of letters that were discarded because their state is lost.
    pub discarded: u64,
}

pub(crate) fn accept_topic(
    context: &RouteContext,
    topic: &str,
    who: &str,
    why: &str,
) -> Result<Acceptance, AdminError> {
    let config = context.config();
    let route = &context.route;
    let action = action_with_reason(Action::AcceptedTopic, who, why)?;
    if !config.backend.has_admin_api || route.observes {
        return Err(RequestError::TopicsNotTracked.into());
    }
    let Some((role, _)) = route.topics().into_iter().find(|(_, name)| *name == topic) else {
        let known = route.topics().into_iter().map(|(_, name)| name.into()).collect();
        return Err(RequestError::UnknownTopic { route: route.name.clone(), topic: topic.into(), known }.into());
    };

    let admin = Admin::connect(config)?;
    let created = admin.layout(topic)?.is_none();
    if created {
        let request = TopicPlan { config, route, role, name: topic }.new_topic(&admin)?;
        let advice = ". Run this with the gate's login, or have the topic created first";
        admin.create(&[request]).map_err(|cause| cause.advise(advice))?;
    }

    let writer = LedgerWriter::take_over(context)?;
    let mut discarded = 0;
    if role == TopicRole::Ledger {
        discarded = discard_letters_of_lost_ledger(context, &writer, &action, created)?;
    }
    let (id, stored) = Scan::identified_extent(config, topic)?;
    let id = id.ok_or_else(|| BusError::DeletedTopic { topic: topic.into() })?;
    let first_offset = stored.get(&0).map_or(0, |range| range.start);
    let accepted = AcceptedTopic { name: topic.into(), id, first_offset };
    writer.write(&[LedgerEntry { topic: Some(accepted), ..LedgerEntry::new(action) }])?;
    Ok(Acceptance { topic: topic.into(), created, discarded })
}

/// A letter that seems open may have been replayed, so it is sent again only if an operator picks it.
fn discard_letters_of_lost_ledger(
    context: &RouteContext,
    writer: &LedgerWriter,
    acceptance: &LedgerAction,
    is_new_topic: bool,
) -> Result<u64, AdminError> {
    let ledger = ledger_topic::read_unchecked(context)?;
    if !is_new_topic && ledger_topic::is_complete(context, &ledger)? {
        return Ok(0);
    }
    let reason = acceptance.why.as_deref().unwrap_or_default();
    let why = format!("it may have been replayed before the ledger was lost: {reason}");
    let action = LedgerAction { action: Action::Discarded, why: Some(why), ..acceptance.clone() };
    let everything = Filter::default();
    let ledger = Arc::new(ledger);
    let close = |context| {
        discard::close_open_letters(writer, &action, LetterReader::with_ledger(context, &everything, ledger.clone())?)
    };
    let for_stages = context.for_stages();
    Ok(close(context)? + if context.has_stage_letters()? { close(&for_stages)? } else { 0 })
}
