//! A route: one staging topic, and where its records go.

use std::time::Duration;

use dropgate_schemas::{Contract, Locked};

use crate::section::Section;
use crate::{Budget, TopicRole};

/// The route of Dropgate's own contracts, which every gate serves.
pub const BUILT_IN_ROUTE: &str = "dropgate";

/// The name of a route that has none, in a config that names no project.
pub(crate) const DEFAULT_ROUTE: &str = "drops";

const MAX_KEY_WINDOW: Duration = Duration::from_hours(365 * 24);
const MAX_KEYS_LIMIT: usize = 100_000_000;

/// A key is kept for this long after its window, for the retries that wait in staging through an outage.
const KEY_GRACE: Duration = Duration::from_hours(3 * 24);

#[derive(Clone, Debug)]
pub struct Route {
    pub name: String,
    pub staging: String,
    pub sink: String,
    pub dead: String,
    pub verdicts: String,
    pub ledger: String,
    /// The log of the keyed drops that the gates have accepted.
    pub keys: String,
    /// Where the gates publish what they admit.
    pub contracts_topic: String,
    pub stage_topics: StageTopics,
    pub group: String,
    /// Where replays are staged, if others read the staging topic and must not see a record twice.
    pub replays: Option<String>,
    /// Whether the gate only judges and counts.
    pub observes: bool,
    /// Names such as `step_drop` or `step_drop.v1`. A final `*` stands for any ending.
    pub contracts: Vec<String>,
    /// Whether a null value goes to the sink instead of being refused.
    pub forward_tombstones: bool,
    /// The number of partitions of a staging topic that the gate creates.
    pub partitions: i32,
    /// The retention of the topics that the gate creates, except the verdicts and the ledger. `None` keeps records for ever.
    pub retention: Option<Duration>,
    /// The time for which a keyed drop is remembered.
    pub key_window: Duration,
    /// The number of keyed drops that are remembered at once.
    pub max_keys: usize,
    pub budgets: Vec<Budget>,
}

/// The topics of the stages and readers on a route's sink.
#[derive(Clone, Debug)]
pub struct StageTopics {
    /// The heartbeats of the stages' members.
    pub stages: String,
    /// Their dead letters.
    pub failed: String,
    /// The letters that operators have replayed.
    pub requeued: String,
}

impl StageTopics {
    /// They are named after the contracts topic, which is all that a program without the config knows.
    pub fn beside(contracts_topic: &str) -> Self {
        let prefix = contracts_topic.strip_suffix(Route::CONTRACTS_SUFFIX).unwrap_or(contracts_topic);
        let topic = |role: TopicRole| format!("{prefix}.{role}");
        Self {
            stages: topic(TopicRole::Stages),
            failed: topic(TopicRole::Failed),
            requeued: topic(TopicRole::Requeued),
        }
    }
}

impl Route {
    pub const CONTRACTS_SUFFIX: &str = ".contracts";

    /// The route of this name, with every setting at its default.
    pub fn named(name: &str, project: Option<&str>) -> Self {
        let prefix = match project {
            Some(project) if project != name => format!("{project}.{name}"),
            _ => name.to_owned(),
        };
        let topic = |role: &str| format!("{prefix}.{role}");
        Self {
            name: name.into(),
            staging: topic("staging"),
            sink: topic("sink"),
            dead: topic("dead"),
            verdicts: topic("verdicts"),
            ledger: topic("ledger"),
            keys: topic("keys"),
            contracts_topic: topic("contracts"),
            stage_topics: StageTopics::beside(&topic("contracts")),
            group: format!("dropgate.{prefix}"),
            replays: None,
            observes: false,
            contracts: vec!["*".into()],
            forward_tombstones: false,
            partitions: if name == BUILT_IN_ROUTE { 1 } else { 8 },
            retention: None,
            key_window: Duration::from_hours(24),
            max_keys: 1_000_000,
            budgets: Vec::new(),
        }
    }

    /// The route whose staging topic has this name by default.
    pub fn with_default_staging(topic: &str) -> Option<Self> {
        let name = topic.strip_suffix(".staging")?;
        legal_name(name).map(|name| Self::named(&name, None))
    }

    /// The name by which a program without the config finds the route: that of its contracts topic, less the ending.
    pub fn cluster_name(&self) -> &str {
        self.contracts_topic.strip_suffix(Self::CONTRACTS_SUFFIX).unwrap_or(&self.name)
    }

    pub fn is_built_in(&self) -> bool {
        self.name == BUILT_IN_ROUTE
    }

    /// The time after which a key is deleted, from memory and from the keys topic.
    pub fn key_retention(&self) -> Duration {
        self.key_window + KEY_GRACE
    }

    /// Whether one of its patterns matches the contract.
    pub fn lists(&self, contract: &Contract) -> bool {
        contract.is_built_in() == self.is_built_in()
            && self.contracts.iter().any(|pattern| pattern_matches(pattern, contract))
    }

    /// The same for an entry of the lock, whose contract's file may be gone.
    pub fn lists_locked(&self, locked: &Locked) -> bool {
        locked.is_built_in() == self.is_built_in()
            && self.contracts.iter().any(|pattern| matches_version(pattern, &locked.contract, locked.version))
    }

    /// Each topic with its role.
    pub fn topics(&self) -> Vec<(TopicRole, &str)> {
        let mut topics = vec![
            (TopicRole::Staging, self.staging.as_str()),
            (TopicRole::Sink, &self.sink),
            (TopicRole::Dead, &self.dead),
            (TopicRole::Verdicts, &self.verdicts),
            (TopicRole::Ledger, &self.ledger),
            (TopicRole::Keys, &self.keys),
            (TopicRole::Contracts, &self.contracts_topic),
            (TopicRole::Stages, &self.stage_topics.stages),
            (TopicRole::Failed, &self.stage_topics.failed),
            (TopicRole::Requeued, &self.stage_topics.requeued),
        ];
        if let Some(replays) = &self.replays {
            topics.push((TopicRole::Replays, replays));
        }
        topics
    }

    /// Whether the gate judges this topic's records for the route.
    pub fn reads(&self, topic: &str) -> bool {
        self.staging == topic || self.replays.as_deref() == Some(topic)
    }

    pub fn replay_target(&self) -> &str {
        self.replays.as_ref().unwrap_or(&self.staging)
    }

    /// One copy of the route for each of its consumer groups, in which `staging` is the topic that `group` reads.
    pub fn lanes(&self) -> Vec<Self> {
        if self.observes {
            return vec![self.observer()];
        }
        let replays = self.replays.iter().map(|topic| Self {
            staging: topic.clone(),
            group: format!("{}:replays", self.group),
            ..self.clone()
        });
        std::iter::once(self.clone()).chain(replays).collect()
    }

    /// The lane of `mode = "observe"`. No configured name can have a colon.
    pub fn observer(&self) -> Self {
        Self { group: format!("{}:observe", self.group), ..self.clone() }
    }

    /// The one transactional id of all operators. No gate's id can have a colon.
    pub fn ledger_writer(&self) -> String {
        format!("{}:ledger", self.group)
    }

    /// The start of the transactional id of each stage that reads the sink. No configured name can have a colon.
    pub fn stage_transactional_prefix(&self) -> String {
        format!("{}:", self.stage_topics.stages)
    }

    pub fn stage_transactional_id(&self, group: &str, member: &str) -> String {
        format!("{}{group}:{member}", self.stage_transactional_prefix())
    }

    /// Whether this is the lane of the replay topic.
    pub fn is_replay_lane(&self) -> bool {
        self.replays.as_ref() == Some(&self.staging)
    }

    fn parse(mut section: Section<'_>, project: Option<&str>) -> Self {
        const NAME: &str = "must be 1 to 200 letters, digits, dots, hyphens or underscores";
        let legal = legal_name;
        let name = section.take_parsed("name", NAME, legal);
        let mut route = Self::named(name.as_deref().or(project).unwrap_or(DEFAULT_ROUTE), project);
        let Self { staging, sink, dead, verdicts, ledger, keys, contracts_topic, group, .. } = &mut route;
        for (key, name) in [
            ("staging", staging),
            ("sink", sink),
            ("dead", dead),
            ("verdicts", verdicts),
            ("ledger", ledger),
            ("keys", keys),
            ("contracts_topic", contracts_topic),
            ("group", group),
        ] {
            *name = section.take_parsed(key, NAME, legal).unwrap_or(name.clone());
        }
        route.stage_topics = StageTopics::beside(&route.contracts_topic);
        route.replays = section.take_parsed("replays", NAME, legal);
        route.observes = section.take_choice("mode", ["enforce", "observe"]);
        route.contracts = section.take("contracts").unwrap_or(route.contracts);
        if route.contracts.is_empty() {
            section.problem("contracts", "is empty, so every record would be refused");
        }
        route.partitions = section.take("partitions").unwrap_or(route.partitions);
        if route.partitions < 1 {
            section.problem("partitions", "must be 1 or more");
        }
        route.forward_tombstones = section.take_choice("tombstones", ["refuse", "forward"]);
        let duration = |text: &str| humantime::parse_duration(text).ok().filter(|span| !span.is_zero());
        route.retention = section.take_parsed("retention", "must be a duration, such as \"30d\"", duration);
        let key_window = section.take_parsed("key_window", "must be a duration of up to \"365d\"", |text| {
            duration(text).filter(|span| *span <= MAX_KEY_WINDOW)
        });
        route.key_window = key_window.unwrap_or(route.key_window);
        route.max_keys = section.take("max_keys").unwrap_or(route.max_keys);
        if !(1..=MAX_KEYS_LIMIT).contains(&route.max_keys) {
            section.problem("max_keys", format_args!("must be 1 to {MAX_KEYS_LIMIT}"));
        }
        route.budgets = section.sections("budget").into_iter().filter_map(Budget::parse).collect();
        route
    }
}

/// The name, if Kafka takes it for a topic or a group and it leaves room for a prefix and an ending.
pub fn legal_name(name: &str) -> Option<String> {
    let is_legal = name.len() <= 200 && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte));
    (is_legal && !matches!(name, "" | "." | "..")).then(|| name.to_owned())
}

/// Whether an entry of a route's `contracts` names this contract.
pub fn pattern_matches(pattern: &str, contract: &Contract) -> bool {
    matches_version(pattern, &contract.name, contract.version)
}

fn matches_version(pattern: &str, name: &str, version: u32) -> bool {
    match pattern.strip_suffix('*') {
        Some(start) => format!("{name}.v{version}").starts_with(start),
        None => Contract::is_meant_by(pattern, name, version),
    }
}

pub(crate) fn parse_all(top: &mut Section<'_>, project: Option<&str>) -> Vec<Route> {
    let mut routes: Vec<Route> =
        top.sections("route").into_iter().map(|section| Route::parse(section, project)).collect();
    if routes.iter().all(Route::is_built_in) {
        routes.push(Route::named(project.unwrap_or(DEFAULT_ROUTE), project));
    }
    if !routes.iter().any(Route::is_built_in) {
        routes.push(Route::named(BUILT_IN_ROUTE, project));
    }
    routes.sort_by_key(Route::is_built_in);
    for problem in clashes(&routes).into_iter().chain(cycle(&routes)) {
        top.problem("route", problem);
    }
    routes
}

fn clashes(routes: &[Route]) -> Vec<String> {
    use TopicRole::{Sink, Staging};
    let mut problems = Vec::new();
    for (at, route) in routes.iter().enumerate() {
        if routes[..at].iter().any(|earlier| earlier.name == route.name) {
            return vec![format!("has the name `{}` twice", route.name)];
        }
        if routes[..at].iter().any(|earlier| earlier.group == route.group) {
            problems.push(format!("has the group `{}` twice", route.group));
        }
    }
    let uses: Vec<_> = routes
        .iter()
        .flat_map(|route| route.topics().into_iter().map(|(role, topic)| (&route.name, role, topic)))
        .collect();
    for (at, (route, role, topic)) in uses.iter().enumerate() {
        for (other_route, other_role, _) in uses[..at].iter().filter(|(.., other)| other == topic) {
            // Routes may share a sink, and one may feed another.
            if !matches!((*role, *other_role), (Sink, Sink | Staging) | (Staging, Sink)) {
                let is_cycle = route == other_route && *other_role == Staging;
                let consequence = if is_cycle { ", which forms a cycle" } else { "" };
                problems.push(format!("uses `{topic}` as the {other_role} topic of `{other_route}` and the {role} topic of `{route}`{consequence}"));
            }
        }
    }
    problems
}

fn cycle(routes: &[Route]) -> Option<String> {
    routes.iter().find_map(|start| {
        let chain = std::iter::successors(Some(start), |from| routes.iter().find(|next| next.staging == from.sink));
        let chain: Vec<&Route> = chain.take(routes.len()).collect();
        let last = chain.iter().position(|route| route.sink == start.staging)?;
        let topics: Vec<&str> = chain[..=last].iter().map(|route| route.staging.as_str()).collect();
        Some(format!(
            "has topics that form a cycle, in which records would go round for ever: {} → {}",
            topics.join(" → "),
            start.staging
        ))
    })
}
