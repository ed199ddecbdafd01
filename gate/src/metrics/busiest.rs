//! The agents and runs with the most drops in the last minutes. Their names are untrusted, so their number and their
//! length are capped.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use dropgate_schemas::Contracts;
use foldhash::HashMap;

/// The number of names that the metrics show for a route and a field.
const SHOWN_NAMES: usize = 10;
/// A table that reaches twice this many names keeps the busiest of them.
const KEPT_NAMES: usize = 100;
const MAX_NAME_BYTES: usize = 100;
/// The minutes that are summed, the present one included.
const MINUTES: i64 = 5;

/// A field of the stamp whose busiest values are shown.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum NameField {
    Agent,
    Run,
}

impl NameField {
    pub const ALL: [Self; 2] = [Self::Agent, Self::Run];

    /// Its name in the stamp, which is also that of its label.
    pub fn name(self) -> &'static str {
        match self {
            Self::Agent => "agent",
            Self::Run => "run_id",
        }
    }

    /// False if any of a route's contracts marks it sensitive, since the others' drops have the same values.
    pub fn may_be_shown(self, listed: &Contracts) -> bool {
        !listed.iter().filter_map(|contract| contract.stamp_string(self.name())).any(|field| field.is_sensitive)
    }
}

/// Drops by the first bytes of a name. A name with few may be forgotten.
#[derive(Clone, Debug, Default)]
pub(crate) struct NameCounts(HashMap<Box<[u8]>, u64>);

/// One table for each of [`NameField::ALL`].
pub(crate) type CountsByField = [NameCounts; NameField::ALL.len()];

impl NameCounts {
    pub fn add(&mut self, name: &[u8], drops: u64) {
        let name = &name[..name.len().min(MAX_NAME_BYTES)];
        if let Some(count) = self.0.get_mut(name) {
            *count += drops;
            return;
        }
        if self.0.len() >= 2 * KEPT_NAMES {
            let mut counts = Vec::from_iter(self.0.drain());
            counts.select_nth_unstable_by_key(KEPT_NAMES, |(_, count)| Reverse(*count));
            counts.truncate(KEPT_NAMES);
            self.0.extend(counts);
        }
        self.0.insert(name.into(), drops);
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Busiest {
    /// By the minute since 1970 in which the drops were committed.
    minutes: BTreeMap<i64, CountsByField>,
}

fn recent_minutes(unix_millis: i64) -> std::ops::RangeInclusive<i64> {
    let minute = unix_millis / 60_000;
    minute + 1 - MINUTES..=minute
}

impl Busiest {
    pub fn add(&mut self, committed: &CountsByField, unix_millis: i64) {
        let recent = recent_minutes(unix_millis);
        // Another worker may have read the clock a moment later.
        self.minutes.retain(|minute, _| (*recent.start()..=recent.end() + 1).contains(minute));
        for (sum, more) in self.minutes.entry(*recent.end()).or_default().iter_mut().zip(committed) {
            for (name, drops) in &more.0 {
                sum.add(name, *drops);
            }
        }
    }

    /// Forgets the fields that these contracts do not allow to be shown.
    pub fn hide_sensitive(&mut self, listed: &Contracts) {
        for field in NameField::ALL.into_iter().filter(|field| !field.may_be_shown(listed)) {
            for counts in self.minutes.values_mut() {
                counts[field as usize] = NameCounts::default();
            }
        }
    }

    /// The busiest names as labels, each with its drops.
    pub fn top(&self, field: NameField, unix_millis: i64) -> Vec<(String, u64)> {
        let mut sums = BTreeMap::<String, u64>::new();
        for (_, counts) in self.minutes.range(recent_minutes(unix_millis)) {
            for (name, drops) in &counts[field as usize].0 {
                *sums.entry(label(name)).or_default() += drops;
            }
        }
        let mut sums = Vec::from_iter(sums);
        sums.sort_by_key(|(_, drops)| Reverse(*drops));
        sums.truncate(SHOWN_NAMES);
        sums
    }
}

/// The name without a character that was cut in two, and with `?` for each control character.
fn label(name: &[u8]) -> String {
    name.utf8_chunks().next().map_or("", |chunk| chunk.valid()).replace(char::is_control, "?")
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOW: i64 = 1_790_000_000_000;

    fn commit(busiest: &mut Busiest, agents: impl IntoIterator<Item = String>, unix_millis: i64) {
        let mut counts = CountsByField::default();
        for agent in agents {
            counts[NameField::Agent as usize].add(agent.as_bytes(), 1);
        }
        busiest.add(&counts, unix_millis);
    }

    #[test]
    fn a_busy_agent_shows_among_any_number_of_others_until_its_minutes_are_over() {
        let mut busiest = Busiest::default();
        for minute in 0..20 {
            let name = |number| if number % 20 == 0 { "busy".into() } else { format!("{minute}-{number}") };
            commit(&mut busiest, (0..2000).map(name), NOW + minute * 60_000);
        }
        let top = busiest.top(NameField::Agent, NOW + 19 * 60_000);
        assert_eq!((top.len(), &top[0]), (SHOWN_NAMES, &("busy".into(), 500)));
        let held: usize = busiest.minutes.values().flatten().map(|counts| counts.0.len()).sum();
        assert!(held <= MINUTES as usize * 2 * KEPT_NAMES);
        assert_eq!(busiest.top(NameField::Agent, NOW + 24 * 60_000), []);
    }

    #[test]
    fn names_that_give_one_label_give_one_series() {
        let mut busiest = Busiest::default();
        commit(&mut busiest, ["契".repeat(50), "契".repeat(60), "a\n".into(), "a\u{1b}".into()], NOW);
        assert_eq!(busiest.top(NameField::Agent, NOW), [("a?".into(), 2), ("契".repeat(33), 2)]);
    }
}
