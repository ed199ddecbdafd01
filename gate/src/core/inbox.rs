//! What has been fetched and is not yet judged.

use std::collections::VecDeque;
use std::time::Duration;

use dropgate_bus::{Fetched, TopicSettings};
use dropgate_records::RecordView;

use super::action::{Actions, KafkaCall};
use super::turns::{Offered, Turns};

pub(super) struct Inbox<R> {
    queue: VecDeque<Fetched<R>>,
    turns: Turns<Fetched<R>>,
}

impl<R> Default for Inbox<R> {
    fn default() -> Self {
        Self { queue: VecDeque::new(), turns: Turns::default() }
    }
}

impl<R: RecordView> Inbox<R> {
    /// Takes the result of a fetch, which is asked for only when [`next`](Self::next) has nothing.
    pub fn fill(&mut self, items: Vec<Fetched<R>>) {
        if items.is_empty() {
            self.turns.begin_round();
        }
        self.queue = items.into();
    }

    /// The next item whose partition has its turn.
    #[inline]
    pub fn next(&mut self, actions: &mut Actions) -> Option<Fetched<R>> {
        if let Some(item) = self.turns.next_waiting() {
            return Some(item);
        }
        let bytes = |item: &Fetched<R>| match item {
            Fetched::Record(record) => TopicSettings::RECORD_OVERHEAD + record.size(),
            _ => TopicSettings::RECORD_OVERHEAD,
        };
        while let Some(item) = self.queue.pop_front() {
            let partition = item.partition();
            match self.turns.offer(partition, item, bytes) {
                Offered::Now(item) => return Some(item),
                Offered::Later => {}
                Offered::Pause => {
                    self.queue.retain(|item| item.partition() != partition);
                    actions.push_back(KafkaCall::Pause(partition).into());
                }
            }
        }
        None
    }

    /// Discards all items of a partition that is paused, and will be fetched again.
    pub fn discard(&mut self, partition: i32) {
        self.queue.retain(|item| item.partition() != partition);
        self.turns.forget(partition);
    }

    /// Whether items wait for their partition's next turn.
    pub fn has_waiting(&self) -> bool {
        self.turns.has_waiting()
    }

    #[inline]
    pub fn charge(&mut self, partition: i32, bytes: usize, time: Duration) {
        self.turns.charge(partition, bytes, time);
    }

    /// True once, when a partition that was paused for lack of room is to be fetched again.
    pub fn take_resumable(&mut self, partition: i32) -> bool {
        self.turns.take_resumable(partition)
    }
}
