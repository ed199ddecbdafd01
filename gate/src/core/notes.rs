//! The note that goes with a partition's offset, and what it tells of topics that were replaced.

use std::time::Instant;

use dropgate_bus::recovery_advice;
use dropgate_config::TopicRole;
use dropgate_records::{OffsetNote, TopicId, TopicIds};

use super::ledger::Ledger;
use super::partitions::Partition;
use super::state::WorkerState;

/// The topics that have replaced those in the partitions' notes, until an operator accepts one.
#[derive(Default)]
pub(super) struct ReplacedTopics {
    ids: Vec<Option<TopicId>>,
    fault: Option<String>,
}

impl ReplacedTopics {
    /// Brings the notes up to date with the topics and the config, and finds the topics that stand in the way.
    pub fn renew_notes(partitions: &mut [Partition], state: &WorkerState) -> Self {
        let route = &state.settings.route;
        let ids = state.topology.ids;
        let mut found = Self::default();
        for partition in partitions {
            let Renewal { mut note, replaced } =
                renew(partition.note.clone(), partition.next, ids, |id| state.ledger.accepts(id));
            // Until the topics have followed the config, the next start must still know what it said before.
            if !state.settings.is_retention_behind {
                note.retention = route.retention.map(|retention| retention.as_millis() as u64);
            }
            if note != partition.note {
                partition.committed = None;
                partition.note = note;
            }
            for role in replaced {
                let (topic, id) = match role {
                    TopicRole::Sink => (&route.sink, ids.sink),
                    TopicRole::Dead => (&route.dead, ids.dead),
                    _ => (&route.ledger, ids.ledger),
                };
                found.ids.push(id);
                // Records flow without the ledger. The commands that depend on it stop by themselves.
                if role != TopicRole::Ledger {
                    let advice = recovery_advice(route, topic);
                    found.fault =
                        Some(format!("{topic} is not the {role} topic that this route has written to. {advice}"));
                }
            }
        }
        found
    }

    /// The reason why all partitions are held, if they are.
    pub fn fault(&self) -> Option<&str> {
        self.fault.as_deref()
    }

    /// Keeps the ledger being read while there is a topic to accept.
    pub fn is_any_accepted(&self, ledger: &mut Ledger, now: Instant) -> bool {
        if !self.ids.is_empty() {
            ledger.reads.poll(now);
        }
        self.ids.iter().any(|id| ledger.accepts(*id))
    }
}

/// What a partition's note becomes, given the route's topics as they are now.
struct Renewal {
    note: OffsetNote,
    /// The roles whose topic is not the one that the partition was judged with. Their old ids stay in the note.
    replaced: Vec<TopicRole>,
}

/// `is_accepted` tells whether an operator has agreed to go on with the topic of that id.
fn renew(mut note: OffsetNote, offset: i64, now: TopicIds, is_accepted: impl Fn(Option<TopicId>) -> bool) -> Renewal {
    let mut replaced = Vec::new();
    let sink_before = note.ids.sink;
    let TopicIds { staging, sink, dead, ledger } = &mut note.ids;
    *staging = now.staging;
    for (role, noted, now) in
        [(TopicRole::Sink, sink, now.sink), (TopicRole::Dead, dead, now.dead), (TopicRole::Ledger, ledger, now.ledger)]
    {
        // Before the first record is judged there is nothing to lose.
        if offset > 0 && TopicId::differ(*noted, now) && !is_accepted(now) {
            replaced.push(role);
        } else {
            *noted = now.or(*noted);
        }
    }
    if let Some(from) = &mut note.copies_from
        && TopicId::differ(sink_before, note.ids.sink)
    {
        from.sink_offset = 0;
    }
    Renewal { note, replaced }
}

#[test]
fn a_replaced_topic_keeps_its_old_id_in_the_note_until_it_is_accepted() {
    let id = |number| Some(TopicId::from_halves(number, 0));
    let before = TopicIds { staging: id(1), sink: id(2), dead: id(3), ledger: id(4) };
    let now = TopicIds { sink: id(20), ledger: None, ..before };
    let outcome = |noted, offset, is_accepted| {
        let renewal = renew(OffsetNote { ids: noted, ..OffsetNote::default() }, offset, now, |_| is_accepted);
        (renewal.note.ids, renewal.replaced)
    };
    assert_eq!(outcome(before, 5, false), (before, vec![TopicRole::Sink]));
    assert_eq!(outcome(before, 5, true), (TopicIds { sink: id(20), ..before }, vec![]));
    assert_eq!(outcome(before, 0, false), (TopicIds { sink: id(20), ..before }, vec![]));
    assert_eq!(outcome(TopicIds::default(), 5, false), (now, vec![]));
}

#[test]
fn a_new_sink_holds_no_copies_from_an_earlier_staging_topic() {
    let with_sink = |number| TopicIds { sink: Some(TopicId::from_halves(number, 0)), ..TopicIds::default() };
    let copies_from = Some(dropgate_records::CopiesFrom { sink_offset: 100, letter_time: 7 });
    let note = OffsetNote { ids: with_sink(1), copies_from, ..OffsetNote::default() };
    let first_copy = |sink| renew(note.clone(), 5, with_sink(sink), |_| true).note.copies_from.unwrap().sink_offset;
    assert_eq!([1, 2].map(first_copy), [100, 0]);
}
