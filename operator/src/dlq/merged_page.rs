//! One page of the letters of gates and of stages, newest first. It does no I/O.

use std::collections::VecDeque;

use chrono::{DateTime, Utc};

use super::{Cursor, DeadLetter, Page};

/// One value for the topic of the gates' letters, and one for that of the stages'.
#[derive(Clone, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ByTopic<T: Default> {
    pub gates: T,
    pub stages: T,
}

impl<T: Default> ByTopic<T> {
    pub fn get_mut(&mut self, is_for_stages: bool) -> &mut T {
        if is_for_stages { &mut self.stages } else { &mut self.gates }
    }
}

#[derive(Default)]
pub struct MergedPage {
    pub letters: Vec<DeadLetter>,
    /// `None` at the end.
    pub next: Option<ByTopic<Cursor>>,
    /// The topics' end offsets when the page was read.
    pub ends: ByTopic<Cursor>,
}

pub(crate) fn merge(pages: ByTopic<Page>, limit: usize) -> MergedPage {
    let mut of_gates = VecDeque::from(pages.gates.letters);
    let mut of_stages = VecDeque::from(pages.stages.letters);
    let mut letters = Vec::new();
    while letters.len() < limit {
        let is_stage_next = of_gates.is_empty() || of_stages.front().map(staged_at) > of_gates.front().map(staged_at);
        let Some(letter) = if is_stage_next { &mut of_stages } else { &mut of_gates }.pop_front() else { break };
        letters.push(letter);
    }
    let next = ByTopic { gates: cursor(pages.gates.next, &of_gates), stages: cursor(pages.stages.next, &of_stages) };
    MergedPage {
        letters,
        next: Some(next).filter(|next| *next != ByTopic::default()),
        ends: ByTopic { gates: pages.gates.ends, stages: pages.stages.ends },
    }
}

/// A record that no gate wrote has no such time. It goes first, so that it holds back no others.
fn staged_at(letter: &DeadLetter) -> DateTime<Utc> {
    letter.refusal.as_ref().map_or(DateTime::<Utc>::MAX_UTC, |refusal| refusal.staged_at)
}

/// A topic's cursor, moved back to include the letters that did not fit the page.
fn cursor(next: Option<Cursor>, left_out: &VecDeque<DeadLetter>) -> Cursor {
    let mut cursor = next.unwrap_or_default();
    for letter in left_out {
        let end = cursor.entry(letter.partition).or_default();
        *end = (letter.offset + 1).max(*end);
    }
    cursor
}

#[cfg(test)]
mod tests {
    use dropgate_schemas::Sensitive;

    use super::*;
    use crate::dlq::State;
    use crate::testing::{origin, refusal};
    use crate::{Content, Key};

    /// Each letter's offset is also its time.
    fn page(offsets: &[i64]) -> Page {
        let letter = |offset: &i64| DeadLetter {
            origin: origin(*offset),
            state: State::Open,
            superseded_by: None,
            closed: None,
            reason: None,
            partition: 0,
            offset: *offset,
            refusal: Some(refusal(*offset)),
            error: None,
            agent: None,
            run_id: None,
            key: Key::of(None, Sensitive::Mask),
            headers: Vec::new(),
            content: Content::Undecoded(String::new()),
            hex: None,
        };
        Page { letters: offsets.iter().map(letter).collect(), ..Page::default() }
    }

    #[test]
    fn the_newest_of_both_topics_come_first_and_the_cursor_leads_to_the_rest() {
        let pages = || ByTopic { gates: page(&[9, 5, 2]), stages: page(&[7, 3]) };
        let merged = merge(pages(), 3);
        assert_eq!(Vec::from_iter(merged.letters.iter().map(|letter| letter.offset)), [9, 7, 5]);
        assert_eq!(merged.next, Some(ByTopic { gates: [(0, 3)].into(), stages: [(0, 4)].into() }));
        assert_eq!(merge(pages(), 5).next, None);
    }
}
