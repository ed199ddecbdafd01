//! The search for the safest topic that a cluster allows. It does no I/O of its own.
//!
//! Older brokers lack some settings, and managed ones forbid or cap them. No request lists these limits, so each
//! setting is tried in turn.

use super::topic::NewTopic;
use crate::BusError;

const MEBIBYTE: usize = 1 << 20;
const DAY_MILLIS: u64 = 24 * 3600 * 1000;
/// The replication factor that stands for the cluster's default.
const DEFAULT_REPLICAS: i32 = -1;

/// A setting that a topic does not get as it was asked for.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Concession {
    pub key: &'static str,
    /// `None` leaves it to the cluster's default.
    pub value: Option<String>,
    /// The broker's words for its refusal.
    pub cause: String,
}

/// `validate` asks the cluster whether it would create a topic.
pub(super) fn nearest_allowed(
    wanted: &NewTopic,
    mut validate: impl FnMut(&NewTopic) -> Result<(), BusError>,
) -> Result<(NewTopic, Vec<Concession>), BusError> {
    let mut objection = |topic: &NewTopic| match validate(topic) {
        Ok(()) => Ok(None),
        Err(BusError::AgainstPolicy { words, .. }) => Ok(Some(words)),
        Err(other) => Err(other),
    };
    let Some(first_words) = objection(wanted)? else { return Ok((wanted.clone(), Vec::new())) };
    let bare = NewTopic { settings: Vec::new(), ..wanted.clone() };
    let mut starts = vec![bare.clone(), NewTopic { replicas: DEFAULT_REPLICAS, ..bare.clone() }];
    // A policy may demand a setting too.
    starts.extend(wanted.settings.iter().map(|setting| NewTopic { settings: vec![setting.clone()], ..bare.clone() }));
    let mut words = None;
    for start in starts {
        match objection(&start)? {
            None => return add_settings(start, wanted, objection),
            // The first has no settings, so these words are about what cannot be given up.
            Some(refusal) => _ = words.get_or_insert(refusal),
        }
    }
    Err(BusError::AgainstPolicy { action: format!("create {}", wanted.name), words: words.unwrap_or(first_words) })
}

fn add_settings(
    mut topic: NewTopic,
    wanted: &NewTopic,
    mut objection: impl FnMut(&NewTopic) -> Result<Option<String>, BusError>,
) -> Result<(NewTopic, Vec<Concession>), BusError> {
    let mut concessions = Vec::new();
    for (key, value) in &wanted.settings {
        if topic.settings.iter().any(|(set, _)| set == key) {
            continue;
        }
        let mut objection_to = |value: &String| {
            let mut trial = topic.clone();
            trial.settings.push((key, value.clone()));
            objection(&trial)
        };
        let Some(cause) = objection_to(value)? else {
            topic.settings.push((key, value.clone()));
            continue;
        };
        let mut allowed = None;
        for weaker in weaker_values(key, value, wanted.size_margin) {
            if objection_to(&weaker)?.is_none() {
                allowed = Some(weaker);
                break;
            }
        }
        if let Some(value) = &allowed {
            topic.settings.push((key, value.clone()));
        }
        concessions.push(Concession { key, value: allowed, cause });
    }
    Ok((topic, concessions))
}

/// The values to try after `wanted`, the best first.
fn weaker_values(key: &str, wanted: &str, size_margin: usize) -> Vec<String> {
    // No limit is written as -1.
    let wanted: u64 = wanted.parse().unwrap_or(u64::MAX);
    let values: Vec<u64> = match key {
        "max.message.bytes" => {
            let sizes = [64, 32, 20, 16, 8, 4, 2, 1].map(|mebibytes| (mebibytes * MEBIBYTE - size_margin) as u64);
            sizes.into_iter().filter(|bytes| *bytes < wanted).collect()
        }
        "retention.ms" => {
            [3650, 365, 90, 30, 7].map(|days| days * DAY_MILLIS).into_iter().filter(|millis| *millis < wanted).collect()
        }
        "segment.ms" => vec![DAY_MILLIS / 24, DAY_MILLIS / 6, DAY_MILLIS],
        _ => Vec::new(),
    };
    values.iter().map(u64::to_string).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn wanted() -> NewTopic {
        let settings = [("min.insync.replicas", "2"), ("retention.ms", "-1"), ("max.message.bytes", "67108864")];
        let settings = settings.map(|(key, value)| (key, value.into())).into();
        NewTopic { name: "t".into(), partitions: 8, replicas: 3, settings, size_margin: 1000 }
    }

    fn number(topic: &NewTopic, key: &str) -> Option<i64> {
        topic.settings.iter().find(|(set, _)| *set == key).map(|(_, value)| value.parse().unwrap())
    }

    /// `objection` is the cluster's policy.
    fn search(objection: impl Fn(&NewTopic) -> Option<&'static str>) -> Result<(NewTopic, Vec<Concession>), BusError> {
        let refusal = |words: &str| BusError::AgainstPolicy { action: String::new(), words: words.into() };
        nearest_allowed(&wanted(), |topic| objection(topic).map(refusal).map_or(Ok(()), Err))
    }

    #[test]
    fn a_forbidden_setting_is_left_out_and_a_capped_one_lowered() {
        let (topic, concessions) = search(|topic| match number(topic, "max.message.bytes") {
            Some(8_388_609..) => Some("too large"),
            _ => number(topic, "min.insync.replicas").map(|_| "forbidden"),
        })
        .unwrap();
        assert_eq!(topic.settings, [("retention.ms", "-1".into()), ("max.message.bytes", "8387608".into())]);
        assert_eq!(Vec::from_iter(concessions.iter().map(|one| &one.cause)), ["forbidden", "too large"]);
    }

    #[test]
    fn retention_is_the_longest_that_is_allowed() {
        let allowed = 0..=100 * DAY_MILLIS as i64;
        let policy =
            |topic: &NewTopic| number(topic, "retention.ms").filter(|millis| !allowed.contains(millis)).map(|_| "no");
        assert_eq!(number(&search(policy).unwrap().0, "retention.ms"), Some(90 * DAY_MILLIS as i64));
    }

    #[test]
    fn a_policy_may_demand_a_setting_or_its_own_replicas() {
        let (topic, _) = search(|topic| match number(topic, "min.insync.replicas") {
            None => Some("needed"),
            Some(_) => number(topic, "max.message.bytes").map(|_| "forbidden"),
        })
        .unwrap();
        assert_eq!(topic.settings, wanted().settings[..2]);
        let (topic, concessions) = search(|topic| (topic.replicas != DEFAULT_REPLICAS).then_some("no")).unwrap();
        assert_eq!((topic.settings, concessions), (wanted().settings, Vec::new()));
    }

    #[test]
    fn what_cannot_be_given_up_fails_with_the_brokers_words_for_it() {
        let refusal = search(|topic| Some(if topic.settings.is_empty() { "over the quota" } else { "too large" }));
        assert_eq!(refusal.unwrap_err().to_string(), "cannot create t: the broker says: over the quota");
    }
}
