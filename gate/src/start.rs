//! Where a partition starts. The gate never guesses.

use std::collections::BTreeMap;
use std::str::FromStr;

use dropgate_bus::{BusError, Member, Origin, Scan, ScanRange, judged_until, locked};

use crate::GateError;
use crate::error::Fault;
use crate::lane::{Lane, Pulse};

/// An operator's answer, for the partitions where the gate cannot know. It never moves any other.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum StartFrom {
    /// After the last record that the sink or the dead letters hold, or else that was observed, or at the first that exists.
    Resume,
    Earliest,
    Latest,
    /// One partition's offset. It goes before the others.
    At(Origin),
}

impl FromStr for StartFrom {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Ok(match text {
            "resume" => Self::Resume,
            "earliest" => Self::Earliest,
            "latest" => Self::Latest,
            _ => Self::At(text.parse().map_err(|_| "give `resume`, `earliest`, `latest`, or TOPIC/PARTITION/OFFSET")?),
        })
    }
}

pub(crate) struct Start {
    pub partition: i32,
    pub offset: i64,
    /// Whether the group has this offset already.
    pub is_committed: bool,
}

struct Known {
    partition: i32,
    committed: Option<i64>,
    low: i64,
    high: i64,
}

pub(crate) fn find_starts(
    lane: &Lane,
    pulse: &Pulse,
    member: &Member,
    partitions: &[i32],
    committed: Vec<Option<i64>>,
) -> Result<Vec<Start>, Fault> {
    let (mut starts, mut open) = (Vec::new(), Vec::new());
    for (&partition, committed) in partitions.iter().zip(committed) {
        pulse.beat()?;
        match (committed, member.watermarks(partition)) {
            (Some(offset), Ok((low, high))) if (low..=high).contains(&offset) => {
                starts.push(Start { partition, offset, is_committed: true })
            }
            // A partition with no leader need not hold up the others. If its records are gone, its first fetch will tell.
            (Some(offset), Err(_)) => starts.push(Start { partition, offset, is_committed: true }),
            (_, watermarks) => open.push(watermarks.map(|(low, high)| Known { partition, committed, low, high })?),
        }
    }
    if lane.route.observes {
        // It forwards nothing, so no start can lose or double a record.
        let start = |known: &Known| {
            let told = answer(lane, known, None).filter(|offset| (known.low..=known.high).contains(offset));
            Start { partition: known.partition, offset: told.unwrap_or(known.low), is_committed: false }
        };
        return Ok(starts.into_iter().chain(open.iter().map(start)).collect());
    }
    let ever_used: Vec<i32> = open.iter().filter(|known| known.high > 0).map(|known| known.partition).collect();
    let forwarded = last_forwarded(lane, pulse, &ever_used)?;
    let may_have_observed = !ever_used.is_empty() && !lane.route.is_replay_lane() && !lane.shared.config.embedded;
    let observed =
        if may_have_observed { judged_until(&lane.shared.config, &lane.route.observer())? } else { Vec::new() };
    let mut unanswered = Vec::new();
    for known in open {
        let forwarded = forwarded.get(&known.partition).copied();
        let observed = observed.get(known.partition as usize).copied().flatten().filter(|_| known.high > 0);
        let offset = match doubt(lane, &known, forwarded, observed) {
            None => known.low,
            Some(doubt) => match answer(lane, &known, forwarded.map(|last| last + 1).or(observed)) {
                Some(offset) if (known.low..=known.high).contains(&offset) => {
                    tracing::warn!(route = lane.route.name, offset, "{doubt}; going on");
                    offset
                }
                Some(offset) => {
                    unanswered.push(format!(
                        "{doubt}; --start-from gives {offset}, which is outside {} to {}",
                        known.low, known.high
                    ));
                    continue;
                }
                None => {
                    unanswered.push(doubt);
                    continue;
                }
            },
        };
        starts.push(Start { partition: known.partition, offset, is_committed: false });
    }
    if unanswered.is_empty() { Ok(starts) } else { Err(Fault::Fatal(GateError::NeedsStart(unanswered))) }
}

/// Why the start of the partition is not simply the right place.
fn doubt(
    lane: &Lane,
    Known { partition, committed, low, high }: &Known,
    forwarded: Option<i64>,
    observed: Option<i64>,
) -> Option<String> {
    let (staging, group) = (&lane.route.staging, &lane.route.group);
    let doubt = match (committed, forwarded) {
        (Some(next), _) if next < low => format!("offsets {next} to {} were deleted before they were judged", low - 1),
        (Some(next), _) => format!("the group {group} is at offset {next}, but the partition ends at {high}"),
        (None, Some(last)) => {
            format!("the group {group} has no offset, but records up to offset {last} were already forwarded")
        }
        (None, None) => format!("the route has only been observed so far, up to offset {}", observed?),
    };
    Some(format!("{staging}/{partition}: {doubt}"))
}

fn answer(lane: &Lane, known: &Known, resume_at: Option<i64>) -> Option<i64> {
    // The embedded broker deletes what does not fit, and its user has been told so.
    if lane.shared.config.embedded {
        return Some(known.low);
    }
    locked(&lane.may_be_told_where).get(&known.partition)?;
    let offsets = lane.shared.options.start_from.iter().filter_map(|told| match told {
        StartFrom::At(at) => {
            (at.topic == lane.route.staging && at.partition == known.partition).then_some((true, at.offset))
        }
        StartFrom::Resume => Some((false, resume_at.unwrap_or(0).max(known.low))),
        StartFrom::Earliest => Some((false, known.low)),
        StartFrom::Latest => Some((false, known.high)),
    });
    offsets.max_by_key(|(is_specific, _)| *is_specific).map(|(_, offset)| offset)
}

/// By staging partition: the highest offset among the committed origins in the sink and the dead letters.
fn last_forwarded(lane: &Lane, pulse: &Pulse, partitions: &[i32]) -> Result<BTreeMap<i32, i64>, BusError> {
    let (config, route, mut last) = (&lane.shared.config, &lane.route, BTreeMap::new());
    if partitions.is_empty() {
        return Ok(last);
    }
    for topic in [&route.sink, &route.dead] {
        // Which dead-letter partition a record went to depends on how many there were at the time.
        let choose = |count: usize| {
            (0..count as i32).filter(|partition| *topic == route.dead || partitions.contains(partition)).collect()
        };
        let mut scan = Scan::open_partitions(config, topic, ScanRange::Stored, choose)?;
        while let Some(record) = scan.next_stored()? {
            pulse.beat()?;
            if let Some(origin) = record.origin().filter(|origin| origin.topic == route.staging) {
                let highest = last.entry(origin.partition).or_insert(origin.offset);
                *highest = origin.offset.max(*highest);
            }
        }
    }
    Ok(last)
}
