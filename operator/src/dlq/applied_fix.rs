//! What a replay changed in a letter. The ledger holds no values, so the record that it sent is looked up.

use std::time::{Duration, Instant};

use chrono::{DateTime, TimeDelta, Utc};
use dropgate_bus::{Record, Scan};
use dropgate_records::RecordView;
use dropgate_records::stage::Requeue;

use super::difference::Forms;
use super::letter::Letter;
use super::letter_reader::LetterReader;
use super::masks::Document;
use super::{Difference, Filter, State};
use crate::AdminError;
use crate::context::RouteContext;

/// The ledger has the operator's clock, and the topic the broker's. The search starts this much earlier, in turn.
const CLOCK_MARGINS: [TimeDelta; 3] = [TimeDelta::zero(), TimeDelta::seconds(10), TimeDelta::minutes(15)];
const TIMEOUT_PER_SEARCH: Duration = Duration::from_secs(1);

/// `None` if the filter's first letter was not replayed, or if the record that was sent cannot be found or decoded.
pub(crate) fn find(context: &RouteContext, filter: &Filter) -> Result<Option<Vec<Difference>>, AdminError> {
    let filter = Filter { states: vec![State::Replayed], ..filter.clone() };
    let mut letters = LetterReader::open_by_ledger(context, &filter)?;
    let Some(letter) = letters.next()? else { return Ok(None) };
    let Some(closed) = &letter.closed_by else { return Ok(None) };
    for margin in CLOCK_MARGINS {
        let Some(sent) = search(context, &letter, closed.at - margin)? else { continue };
        let Ok(after) = Document::decode(&sent, &mut letters.decoder)? else { return Ok(None) };
        // A record with no JSON form was written anew.
        let before = Document::decode(letter.fullest_record(), &mut letters.decoder)?.unwrap_or_default();
        let [before, after] =
            [&before, &after].map(|own| Forms { revealed: &own.revealed, shown: own.shown(context.sensitive) });
        return Ok(Some(Difference::between(before, after)));
    }
    Ok(None)
}

fn search(context: &RouteContext, letter: &Letter, since: DateTime<Utc>) -> Result<Option<Record>, AdminError> {
    let topic = context.replay_target();
    let partition = if context.is_for_stages { 0 } else { letter.id.partition };
    let mut offsets = Scan::extent_since(context.config(), topic, Some(since))?;
    offsets.retain(|number, _| *number == partition);
    let mut records = context.read_within(topic, Some(&offsets))?;
    let began = Instant::now();
    while began.elapsed() < TIMEOUT_PER_SEARCH
        && let Some(record) = records.next()?
    {
        if is_replay_of(&record, letter) {
            return Ok(Some(record));
        }
    }
    Ok(None)
}

fn is_replay_of(record: &Record, letter: &Letter) -> bool {
    let Some((lineage, refusal)) = record.lineage().zip(letter.refusal.as_ref()) else { return false };
    lineage.first_origin == refusal.first_origin
        && lineage.replays == refusal.replays.saturating_add(1)
        && letter.failed_in().is_none_or(|own| Requeue::of(record).is_some_and(|replay| replay.group == own.group))
}
