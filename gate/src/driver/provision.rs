//! The start-up check of a route's topics. It creates those of a new route, and makes their settings follow the config.

use std::time::Duration;

use dropgate_bus::{Admin, BusError, OffsetAndMetadata, Scan, TopicPlan, TopicSettings, last_settled, unsafe_settings};
use dropgate_config::TopicRole;
use dropgate_config::{Config, Route};
use dropgate_records::OffsetNote;

use super::survey::missing_topic;
use crate::GateError;

#[derive(Clone, Debug, thiserror::Error)]
pub(super) enum ProvisionError {
    /// The gate tries again.
    #[error(transparent)]
    Transient(#[from] BusError),
    /// The route needs a person.
    #[error(transparent)]
    Fatal(GateError),
}

#[derive(Clone, Copy, Default)]
pub(super) struct Prepared {
    /// Whether this gate has just created the sink, so that nothing can have been judged before.
    pub is_new: bool,
    /// Whether a topic keeps its records for less time than the config says.
    pub is_retention_behind: bool,
}

/// Refuses topics that could lose a record. On a route that has been used it does not create one that held records,
/// since that would hide their loss.
///
/// `is_new` is set once the sink is about to be created, so that the next attempt knows it if this one fails.
pub(super) fn prepare(
    admin: &Admin,
    config: &Config,
    route: &Route,
    is_new: &mut bool,
) -> Result<Prepared, ProvisionError> {
    let mut prepared = Prepared::default();
    if route.observes || !config.backend.has_admin_api {
        return Ok(prepared);
    }
    let mut existing = Vec::new();
    let mut absent = Vec::new();
    let mut problems = Vec::new();
    for (role, name) in route.topics() {
        let plan = TopicPlan { config, route, role, name };
        let layout = match admin.layout(name) {
            Ok(Some(layout)) => layout,
            Ok(None) => {
                absent.push(plan);
                continue;
            }
            Err(cause @ BusError::TopicDenied { .. }) if role.is_optional() => {
                report_denied(&plan, &cause);
                continue;
            }
            Err(cause) => return Err(cause.into()),
        };
        let settings = admin.settings(name)?;
        problems.extend(unsafe_settings(role, name, &layout, &settings));
        existing.push((plan, settings));
    }
    if !problems.is_empty() {
        return Err(ProvisionError::Fatal(GateError::UnsafeTopics(problems)));
    }
    let has = |role: TopicRole| existing.iter().any(|(plan, _)| plan.role == role);
    let holds_records = |plan: &TopicPlan<'_>| {
        matches!(plan.role, TopicRole::Staging | TopicRole::Sink | TopicRole::Dead | TopicRole::Ledger)
    };
    if absent.iter().any(holds_records) && has_been_used(config, route, has)? {
        // Records flow without the ledger. The commands that depend on it stop by themselves.
        if let Some(lost) = absent.iter().find(|plan| holds_records(plan) && plan.role != TopicRole::Ledger) {
            return Err(missing_topic(route, lost.name).into());
        }
        tracing::error!(route = route.name, cause = %missing_topic(route, &route.ledger), "dead letters cannot be worked on");
        absent.retain(|plan| !holds_records(plan));
    }
    *is_new |= absent.iter().any(|plan| plan.role == TopicRole::Sink);
    create_all(admin, &absent).map_err(|cause| match cause {
        BusError::AgainstPolicy { .. } => ProvisionError::Fatal(GateError::TopicRefused(cause)),
        BusError::TopicDenied { .. } => cause.advise("; `dropgate doctor --topics` prints what to create").into(),
        _ => cause.into(),
    })?;
    check_created(admin, &absent)?;
    prepared.is_new = *is_new;
    let may_follow_old_config = route.retention.is_none()
        && existing.iter().any(|(plan, settings)| {
            !matches!(plan.role, TopicRole::Verdicts | TopicRole::Keys) && settings.retention.is_some()
        });
    let notes = if may_follow_old_config { notes(&last_settled(config, route)?) } else { Vec::new() };
    let last_retention = notes.iter().find_map(|note| note.retention).map(Duration::from_millis);
    for (plan, settings) in &existing {
        prepared.is_retention_behind |= !follow_config(admin, plan, settings, last_retention);
    }
    Ok(prepared)
}

fn create_all(admin: &Admin, plans: &[TopicPlan<'_>]) -> Result<(), BusError> {
    let create = |plans: &[TopicPlan<'_>]| {
        let requests = plans.iter().map(|plan| plan.new_topic(admin)).collect::<Result<Vec<_>, _>>()?;
        if !requests.is_empty() {
            admin.create(&requests)?;
        }
        for topic in requests {
            tracing::info!(topic = topic.name, topic.partitions, topic.replicas, "created a topic");
        }
        Ok::<_, BusError>(())
    };
    match create(plans) {
        Err(BusError::TopicDenied { .. }) => {}
        outcome => return outcome,
    }
    // One at a time tells which of them are denied.
    for plan in plans {
        match create(std::slice::from_ref(plan)) {
            Err(cause @ BusError::TopicDenied { .. }) if plan.role.is_optional() => report_denied(plan, &cause),
            outcome => outcome?,
        }
    }
    Ok(())
}

/// A cluster may have left settings to its defaults, or replaced them without a word.
fn check_created(admin: &Admin, plans: &[TopicPlan<'_>]) -> Result<(), ProvisionError> {
    let mut problems = Vec::new();
    for &TopicPlan { role, name, .. } in plans {
        match admin.layout(name) {
            Ok(Some(layout)) => problems.extend(unsafe_settings(role, name, &layout, &admin.settings(name)?)),
            Ok(None) | Err(BusError::TopicDenied { .. }) if role.is_optional() => {}
            Ok(None) => return Err(BusError::MissingTopic { topic: name.into() }.into()),
            Err(cause) => return Err(cause.into()),
        }
    }
    if problems.is_empty() { Ok(()) } else { Err(ProvisionError::Fatal(GateError::UnsafeTopics(problems))) }
}

fn report_denied(plan: &TopicPlan<'_>, cause: &BusError) {
    let advice = "run the script of `dropgate doctor --acls`";
    tracing::error!(route = plan.route.name, %cause, advice, "going on without the {} topic", plan.role);
}

fn notes(offsets: &[Option<OffsetAndMetadata>]) -> Vec<OffsetNote> {
    offsets.iter().flatten().map(|committed| OffsetNote::parse(&committed.metadata)).collect()
}

/// `has` tells whether the topic of a role exists.
fn has_been_used(config: &Config, route: &Route, has: impl Fn(TopicRole) -> bool) -> Result<bool, BusError> {
    let was_written = |topic: &str| Ok::<_, BusError>(Scan::extent(config, topic)?.values().any(|range| range.end > 0));
    if has(TopicRole::Dead) && was_written(&route.dead)? || has(TopicRole::Ledger) && was_written(&route.ledger)? {
        return Ok(true);
    }
    if !has(TopicRole::Staging) {
        // The group's offsets went with it. The sink alone says little, since it may be another route's too.
        return Ok(has(TopicRole::Dead) && has(TopicRole::Ledger) && has(TopicRole::Sink) && was_written(&route.sink)?);
    }
    let offsets = last_settled(config, route)?;
    // The group may be older than the route.
    let is_gates_group = has(TopicRole::Verdicts) || notes(&offsets).iter().any(|note| note.ids.sink.is_some());
    Ok(is_gates_group && offsets.iter().flatten().any(|committed| committed.offset > 0))
}

/// False if a change that the gate should make has failed. Stopping for that would only let more records expire.
fn follow_config(admin: &Admin, plan: &TopicPlan<'_>, settings: &TopicSettings, last: Option<Duration>) -> bool {
    let mut has_followed = true;
    for drift in plan.drifts(settings, last) {
        let topic = plan.name;
        let setting = drift.key;
        let command = plan.command(&drift);
        match drift.is_corrected.then(|| admin.alter(topic, setting, &drift.wanted)) {
            Some(Ok(())) => tracing::info!(topic, setting, from = drift.actual, to = drift.wanted, "changed a topic"),
            Some(Err(cause @ BusError::AgainstPolicy { .. })) => {
                tracing::warn!(topic, setting, is = drift.actual, %cause, "the cluster keeps a topic from following the config");
            }
            Some(Err(cause)) => {
                tracing::error!(topic, setting, is = drift.actual, %cause, command, "a topic is not as the config says");
                has_followed = false;
            }
            None => tracing::warn!(topic, setting, is = drift.actual, command, "a topic is not as the config says"),
        }
    }
    has_followed
}
