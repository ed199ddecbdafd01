//! Where a partition starts. The gate never guesses.

mod choice;
mod copies;
mod questions;

use std::collections::BTreeMap;
use std::time::Duration;

use dropgate_bus::{GroupConsumer, OffsetAndMetadata, judged_until};
use dropgate_records::{OffsetNote, TopicId, TopicIds};

use crate::GateError;
use crate::error::Fault;
use crate::lane::{Lane, Pulse};
use choice::Known;
pub use choice::StartFrom;
pub(crate) use questions::{OpenQuestions, await_answer};

/// `accept-topic` creates a topic a moment before it notes that in the ledger.
const ACCEPTANCE_TIMEOUT: Duration = Duration::from_secs(5);

pub(crate) struct Start {
    pub partition: i32,
    pub offset: i64,
    pub note: OffsetNote,
    /// Whether the group has this offset and this note already.
    pub is_committed: bool,
}

fn is_of_another_topic(bookmark: &OffsetAndMetadata, ids: TopicIds) -> bool {
    TopicId::differ(OffsetNote::parse(&bookmark.metadata).ids.staging, ids.staging)
}

pub(crate) fn find_starts(
    lane: &Lane,
    pulse: &Pulse,
    member: &GroupConsumer,
    ids: TopicIds,
    partitions: &[i32],
    bookmarks: Vec<Option<OffsetAndMetadata>>,
) -> Result<Vec<Start>, Fault> {
    let (mut starts, mut open, mut notes) = (Vec::new(), Vec::new(), BTreeMap::new());
    for (&partition, bookmark) in partitions.iter().zip(bookmarks) {
        pulse.beat()?;
        let committed = bookmark.as_ref().map(|bookmark| bookmark.offset);
        let is_replaced = bookmark.as_ref().is_some_and(|bookmark| is_of_another_topic(bookmark, ids));
        let note = bookmark.map(|bookmark| OffsetNote::parse(&bookmark.metadata)).unwrap_or_default();
        let watermarks = member.watermarks(partition);
        // A partition with no leader need not hold up the others. If its records are gone, its first fetch will tell.
        let is_stored = |offset: &i64| watermarks.as_ref().map_or(true, |(low, high)| (low..=high).contains(&offset));
        if let Some(offset) = committed.filter(is_stored).filter(|_| !is_replaced) {
            starts.push(Start { partition, offset, note, is_committed: true });
            continue;
        }
        let (low, high) = watermarks?;
        open.push(Known { partition, committed, low, high, is_replaced, ..Known::default() });
        notes.insert(partition, note);
    }
    if !open.is_empty() {
        starts.extend(choose(lane, pulse, ids, open, notes)?);
    }
    Ok(starts)
}

/// `notes` has the last note of each of these partitions.
fn choose(
    lane: &Lane,
    pulse: &Pulse,
    ids: TopicIds,
    mut open: Vec<Known>,
    mut notes: BTreeMap<i32, OffsetNote>,
) -> Result<Vec<Start>, Fault> {
    let (config, route) = (&lane.shared.config, &lane.route);
    let was_open_at_start = |known: &Known| lane.open_questions.lock().contains(known.partition, known.committed);
    let told =
        |known: &Known| known.answer(route, &lane.shared.options.start_from).filter(|_| was_open_at_start(known));
    // An observer forwards nothing. The embedded broker deletes what does not fit, and its user has been told so.
    if route.observes || !config.backend.has_admin_api {
        let start = |known: &Known| Start {
            partition: known.partition,
            offset: told(known).filter(|offset| known.holds(*offset)).unwrap_or(known.low),
            note: OffsetNote::default(),
            is_committed: false,
        };
        return Ok(open.iter().map(start).collect());
    }
    let next_copies = copies::examine(lane, pulse, &mut open)?;
    let may_have_observed = open.iter().any(|known| known.high > 0) && !route.is_replay_lane();
    let observed = if may_have_observed { judged_until(config, &route.observer())? } else { Vec::new() };
    if open.iter().any(|known| known.is_replaced && told(known).is_none()) {
        pulse.beat()?;
        lane.ledger.await_acceptance(ids.staging, ACCEPTANCE_TIMEOUT);
    }
    let (mut starts, mut unanswered) = (Vec::new(), BTreeMap::new());
    for mut known in open {
        let Known { partition, low, high, .. } = known;
        known.observed = observed.get(partition as usize).copied().flatten().filter(|_| high > 0);
        known.is_new_route = lane.is_new() && was_open_at_start(&known);
        let mut offset = low;
        if let Some(doubt) = known.doubt(route) {
            let is_accepted = known.is_replaced && lane.ledger.accepts(ids.staging);
            match told(&known).or(is_accepted.then_some(low)) {
                Some(answer) if known.holds(answer) => {
                    tracing::warn!(route = route.name, offset = answer, "{doubt}; going on");
                    offset = answer;
                }
                Some(answer) => {
                    let doubt = format!("{doubt}; --start-from gives {answer}, which is outside {low} to {high}");
                    unanswered.insert(partition, doubt);
                }
                None => drop(unanswered.insert(partition, doubt)),
            }
        }
        let mut note = notes.remove(&partition).unwrap_or_default();
        if known.is_replaced {
            note = OffsetNote { copies_from: next_copies.get(&partition).copied(), doubt: false, ..note };
        }
        starts.push(Start { partition, offset, note, is_committed: false });
    }
    if unanswered.is_empty() { Ok(starts) } else { Err(Fault::Fatal(GateError::NeedsStart(unanswered))) }
}
