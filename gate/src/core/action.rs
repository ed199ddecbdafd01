//! What a worker asks its driver to do.

use std::collections::VecDeque;
use std::time::Duration;

use dropgate_records::{CopiesFrom, OffsetNote};
use dropgate_schemas::SchemaId;

use super::keys::KeyWait;
use super::status::WorkerStatus;
use super::tally::CommittedTally;
use crate::GateError;

/// A staging partition's next offset, and the note that is committed as its metadata.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct NotedOffset {
    pub partition: i32,
    pub offset: i64,
    pub note: OffsetNote,
}

pub(super) type Actions = VecDeque<Action>;

/// The driver finishes each action, and hands over its answer, before it asks for the next.
///
/// Each comment names the event that answers the action, if one does.
#[cfg_attr(test, derive(Debug))]
pub(crate) enum Action {
    Kafka(KafkaCall),
    /// `SettledOffsets`.
    ReadSettledOffsets,
    /// `SchemaResolved`, at any later time. The request is made after `delay`.
    LookUpSchema {
        id: SchemaId,
        delay: Duration,
    },
    /// `LedgerRead`, at any later time.
    ReadLedger,
    /// `ContractsRead`, at any later time.
    ReadContracts,
    /// `KeysAwaited`, once the wait is over, the log cannot be read, or `timeout` has passed.
    AwaitKeys {
        wait: KeyWait,
        timeout: Duration,
    },
    /// Adds a committed transaction to the metrics.
    Count(Box<CommittedTally>),
    Report(WorkerStatus),
    /// Notes that these partitions have offsets, so that `--start-from` no longer applies to them.
    CloseQuestions(Vec<i32>),
    /// Notes that the route needs an operator.
    StopRoute(GateError),
    ResumeRoute,
    /// Sleeps, unless the gate is told to stop.
    Wait(Duration),
    /// Ends the worker.
    Exit,
}

/// A call on the session's clients. It may be answered by `Failed` instead, and one that writes by `Refused`.
#[derive(Debug)]
pub(crate) enum KafkaCall {
    /// Replaces the transactional producer. Kafka then fences the earlier one, and aborts its open transaction.
    OpenProducer {
        batch_bytes: usize,
        with_keys_topic: bool,
    },
    /// Creates the consumer, as a static member of the group.
    JoinGroup,
    /// `Assigned`, `Revoked` or `GroupUnchanged`. Partitions move only during this action.
    PollGroup,
    /// Leaves the group and joins it again, so that it shares out all partitions anew.
    RejoinGroup,
    /// Hands the partitions to the other members now, rather than after the session timeout.
    LeaveGroup,
    CloseClients,

    /// `Positions`, or `OffsetsUnreadable`.
    ReadPositions(Vec<i32>),
    /// `History`, for partitions that have no usable offset.
    ReadHistory {
        partitions: Vec<i32>,
        with_observed: bool,
    },
    /// `Unsettled`.
    FindUnsettled,
    /// Aborts what this worker's transactional id has open in any destination or on the group's offsets, even where its
    /// coordinator has forgotten that. The offset only adds the group to the transaction, and is never committed.
    WriteAbortMarkers(NotedOffset),
    /// `Copies`, for the records of a staging partition from this offset on.
    FindCopies {
        partition: i32,
        offset: i64,
        copies_from: Option<CopiesFrom>,
    },

    /// Starts to fetch exactly these partitions, each at its offset.
    Assign(Vec<(i32, i64)>),
    /// Stops fetching a partition, and discards what has been prefetched from it.
    Pause(i32),
    Resume {
        partition: i32,
        offset: i64,
    },
    /// `Fetched`, with no items if none came within `wait`.
    Fetch {
        wait: Duration,
    },

    BeginTransaction,
    /// `Sent`, once the records of `Worker::for_each_output` are queued.
    Send,
    /// `Flushed`, once the brokers have taken all but this many records.
    Flush {
        max_outstanding: usize,
    },
    /// `Prepared`, once all records are flushed and the offsets are part of the transaction.
    PrepareCommit {
        offsets: Vec<NotedOffset>,
        with_topic_ids: bool,
    },
    /// `Committed`. A failure does not prove that nothing was committed.
    CommitTransaction,
    AbortTransaction,
    /// `Committed`. This is outside any transaction.
    CommitOffsets(Vec<NotedOffset>),
}

impl From<KafkaCall> for Action {
    fn from(call: KafkaCall) -> Self {
        Self::Kafka(call)
    }
}
