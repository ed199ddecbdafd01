//! A route's contracts: the list with their refusals, one version in full, and a trial of a drop.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use dropgate_config::Holder;
use dropgate_gate::{Counts, Place};
use dropgate_operator::RouteAdmin;
use dropgate_operator::dlq::{Facet, FailedCheck, KindCounts, RefusalKind};
use dropgate_producer::Draft;
use dropgate_schemas::{Code, Contract, Contracts, Json, Judge, Mode, NoSuchContract, Stated};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::request::Request;
use crate::background::{Latest, await_figures};
use crate::error::ApiError;

const DEFAULT_LIMIT: usize = 100;

/// A route's refusals and warnings.
struct Hits {
    letters: Latest<KindCounts>,
    doors: Latest<KindCounts>,
    /// This gate's, since its start.
    own: Counts,
}

impl Hits {
    fn of(request: &Request, admin: &RouteAdmin) -> Self {
        let surveys = &request.state.surveys;
        let route = admin.route();
        let is_read = |latest: &Latest<KindCounts>| latest.value.is_some() || latest.failure.is_some();
        let (letters, doors) = await_figures(
            || (surveys.letters(route), surveys.door_refusals_on(&route.name)),
            |(letters, doors)| (route.observes || is_read(letters)) && is_read(doors),
        );
        Self { letters, doors, own: request.state.monitor.counts().remove(&route.name).unwrap_or_default() }
    }

    /// The hits of this gate at one place, each with its contract, rule and number.
    fn own_at(&self, place: Place) -> impl Iterator<Item = (&str, &str, u64)> {
        let at_place = self.own.hits.iter().filter(move |(hit, _)| hit.place == place);
        at_place.map(|(hit, count)| (&*hit.contract, &*hit.rule, *count))
    }

    fn state(&self, admin: &RouteAdmin) -> Value {
        let problems =
            BTreeSet::from_iter(self.letters.failure.as_deref().into_iter().chain(self.doors.failure.as_deref()));
        json!({"has_letters": self.letters.value.is_some(), "observes": admin.route().observes, "problems": problems})
    }
}

/// A row of the list. It may be for letters whose contract is gone, or that have none.
#[derive(Default, Serialize)]
struct Row<'a> {
    name: Option<String>,
    doc: Option<&'a str>,
    /// Each version, and whether it is retired.
    versions: Vec<(u32, bool)>,
    letters: u64,
    door_refusals: u64,
    /// These three are this gate's.
    warnings: u64,
    accepted: u64,
    refused: u64,
}

pub(super) fn list(request: &Request) -> Result<Value, ApiError> {
    let admin = request.admin()?;
    let hits = Hits::of(request, &admin);
    let contracts = admin.project().judged_on(admin.route());
    let mut rows = BTreeMap::<Option<String>, Row<'_>>::new();
    for contract in contracts.iter() {
        let row = rows.entry(Some(contract.name.clone())).or_default();
        row.versions.push((contract.version, contract.retired));
        row.doc = contract.doc();
    }
    let by_contract = |latest: &Latest<KindCounts>| {
        let Some(counts) = latest.value.as_ref().map(|counts| counts.by(Facet::Contract)) else { return Vec::new() };
        let named = counts.named.iter().map(|(name, count)| (Some(name.clone()), *count));
        Vec::from_iter(named.chain([(None, counts.without)]).filter(|(_, count)| *count > 0))
    };
    for (name, count) in by_contract(&hits.letters) {
        rows.entry(name).or_default().letters = count;
    }
    for (name, count) in by_contract(&hits.doors) {
        rows.entry(name).or_default().door_refusals = count;
    }
    for (name, _, count) in hits.own_at(Place::Warning) {
        rows.entry(Some(name.into())).or_default().warnings += count;
    }
    for ((name, version), outcomes) in &hits.own.records {
        let row = rows.entry(version.map(|_| name.clone())).or_default();
        row.accepted += outcomes.accepted;
        row.refused += outcomes.refused;
    }

    let wanted = request.query.first("find").map(str::to_lowercase);
    let is_wanted = |row: &Row<'_>| {
        wanted.as_ref().is_none_or(|wanted| row.name.as_ref().is_some_and(|name| name.to_lowercase().contains(wanted)))
    };
    let mut rows = Vec::from_iter(rows.into_iter().map(|(name, row)| Row { name, ..row }).filter(is_wanted));
    rows.sort_by_key(|row| Reverse((row.letters + row.door_refusals + row.warnings, row.refused, row.accepted)));
    let total = rows.len();
    rows.truncate(request.query.all("limit")?.pop().unwrap_or(DEFAULT_LIMIT));
    Ok(json!({"rows": rows, "total": total, "counts": hits.state(&admin)}))
}

/// The contract that the query names. A bare name means the newest live version, or else the newest.
fn named<'c>(request: &Request, contracts: &'c Contracts) -> Result<&'c Contract, ApiError> {
    let name = request.query.first("name").unwrap_or_default();
    match contracts.find(name) {
        Err(NoSuchContract::Retired { .. }) if let Some(last) = contracts.iter().rfind(|own| own.name == name) => {
            Ok(last)
        }
        found => Ok(found.map_err(ApiError::UnknownContract)?),
    }
}

pub(super) fn one(request: &Request) -> Result<Value, ApiError> {
    let admin = request.admin()?;
    let contracts = admin.project().judged_on(admin.route());
    let contract = named(request, &contracts)?;
    let hits = Hits::of(request, &admin);
    let of_version = |latest: &Latest<KindCounts>, version: u32| {
        let is_own =
            |kind: &RefusalKind| kind.contract.as_ref() == Some(&contract.name) && kind.version == Some(version);
        latest.value.as_ref().map(|counts| counts.only(is_own)).unwrap_or_default()
    };
    let versions = Vec::from_iter(contracts.iter().filter(|other| other.name == contract.name));
    let described_versions = versions.iter().map(|other| {
        json!({"version": other.version, "retired": other.retired, "letters": of_version(&hits.letters, other.version).total()})
    });
    let changes = versions.iter().rfind(|other| other.version < contract.version).map(|older| {
        json!({"since": older.version, "changes": contract.changes_since(older), "breaks": contract.breaks_with(older)})
    });
    let letters = of_version(&hits.letters, contract.version);
    let doors = of_version(&hits.doors, contract.version);
    Ok(json!({
        "name": contract.name,
        "version": contract.version,
        "retired": contract.retired,
        "stamped": contract.stamp().is_some(),
        "reply": contract.reply,
        "versions": Value::from_iter(described_versions),
        "records": contract.outline(),
        "checks": checks(contract, &letters, &doors, &hits),
        "changes": changes,
        "blank": contract.blank_record().and_then(|json| serde_json::from_str::<Value>(&json).ok()).map(|json| format!("{json:#}")),
        "counts": hits.state(&admin),
    }))
}

/// One rule or one reason, with its hits.
#[derive(Default, Serialize)]
struct CheckRow<'a> {
    code: Option<Code>,
    rule: Option<&'a str>,
    /// The rule as it is written, and its record. `None` for one that the contract no longer has.
    stated: Option<&'a Stated>,
    record: Option<&'a str>,
    /// Whether another of the contract's rules has the same name.
    shares_name: bool,
    letters: u64,
    door_refusals: u64,
    /// At this gate, for all versions and for all rules of its name: those that it has refused for, or warned of.
    at_this_gate: u64,
}

impl CheckRow<'_> {
    /// This is what the filter in the row's link matches.
    fn is_about(&self, check: &FailedCheck) -> bool {
        match self.code {
            Some(code) => check.code == code,
            None => check.rule.as_deref() == self.rule && (!self.shares_name || check.record.as_deref() == self.record),
        }
    }
}

/// The contract's rules, and all else that its drops are refused for, the most hits first.
fn checks<'a>(
    contract: &'a Contract,
    letters: &'a KindCounts,
    doors: &'a KindCounts,
    hits: &Hits,
) -> Vec<CheckRow<'a>> {
    let rules_named = |name: &str| contract.stated_rules().filter(|(_, rule)| rule.name == name).count();
    let mut rows = Vec::from_iter(contract.stated_rules().map(|(record, rule)| {
        let place = if rule.mode == Mode::Warn { Place::Warning } else { Place::Gate };
        let own = hits.own_at(place).filter(|(name, own, _)| *name == contract.name && *own == rule.name);
        CheckRow {
            rule: Some(&rule.name),
            stated: Some(rule),
            record: Some(record),
            shares_name: rules_named(&rule.name) > 1,
            at_this_gate: own.map(|(.., count)| count).sum(),
            ..CheckRow::default()
        }
    }));
    let mut others = BTreeSet::new();
    for check in letters.iter().chain(doors.iter()).flat_map(|(kind, _)| &kind.checks) {
        match check.rule.as_deref() {
            Some(rule) if rules_named(rule) > 0 => {}
            Some(rule) => _ = others.insert((None, Some(rule))),
            None => _ = others.insert((Some(check.code), None)),
        }
    }
    rows.extend(others.into_iter().map(|(code, rule)| CheckRow { code, rule, ..CheckRow::default() }));
    for row in &mut rows {
        let has_failed = |kind: &RefusalKind| kind.checks.iter().any(|check| row.is_about(check));
        (row.letters, row.door_refusals) = (letters.count(has_failed), doors.count(has_failed));
    }
    rows.sort_by_key(|row| Reverse((row.letters + row.door_refusals, row.at_this_gate)));
    rows
}

#[derive(Deserialize)]
pub(super) struct Trial {
    /// In the JSON form.
    record: String,
}

/// Judges a drop as `dropgate check` does. Nothing is sent.
pub(super) fn check(request: &Request, Trial { record }: Trial, _: Holder) -> Result<Value, ApiError> {
    let admin = request.admin()?;
    let contracts = admin.project().judged_on(admin.route());
    let limits = admin.project().config.limits;
    let draft =
        Json::parse(record.as_bytes(), &limits).map_or_else(|error| Draft::Unreadable(error.into()), Draft::Json);
    let verdict = draft.judge(named(request, &contracts)?, &mut Judge::new(limits));
    Ok(json!({"violations": verdict.violations, "warnings": verdict.warnings}))
}
