//! What a driver tells its worker.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use dropgate_bus::{BusError, Fetched, Project, Refused};
use dropgate_config::TopicRole;
use dropgate_records::{LedgerEntry, Lookup, TopicId, TopicIds};
use dropgate_schemas::SchemaId;

use super::action::NotedOffset;
use super::start::OpenQuestions;
use super::topology::Topology;

/// The first six may come between any two actions. Each of the others answers an [`Action`](super::Action).
pub(crate) enum Event<R> {
    StopRequested,
    TopologyChanged(Arc<Topology>),
    /// It must come before any record that was fetched after the reload, which may be of a new contract.
    ContractsReloaded(Arc<Project>),
    /// The error is the reason why the registry gave no answer.
    SchemaResolved {
        id: SchemaId,
        answer: Result<Lookup, String>,
    },
    /// The entries that no earlier read has given.
    LedgerRead(Result<Vec<LedgerEntry>, BusError>),
    /// The worker has been given all that the other gates had published when the read began.
    ContractsRead(Result<(), BusError>),

    Assigned(Vec<i32>),
    /// All partitions are gone, with everything that was fetched from them.
    Revoked,
    /// The error is the last one that the consumer has worked around by itself.
    GroupUnchanged {
        error: Option<String>,
    },
    Takeover(TakeoverEvent),
    /// By partition: the group's offsets, leaving out those of open transactions. `None` if they could not be read.
    SettledOffsets(Option<Vec<Option<NotedOffset>>>),

    /// `ends` has the high watermark of each partition that the items come from.
    Fetched {
        items: Vec<Fetched<R>>,
        ends: Vec<(i32, i64)>,
    },
    Sent,
    Flushed,
    /// The ids that staging, the sink and the dead-letter topic have now, if they were asked for.
    Prepared {
        topic_ids: Option<TopicIds>,
    },
    KeysAwaited,
    Committed,
    /// A broker has refused a batch for what one of its records holds.
    Refused(Refused),
    Failed(BusError),
}

/// The answers that a worker needs before it can start on its partitions.
pub(crate) enum TakeoverEvent {
    Positions {
        positions: Vec<Position>,
        questions: OpenQuestions,
        /// The id that staging has now.
        staging_id: Option<TopicId>,
    },
    /// The group's offsets did not come, as when a transaction stays open on them.
    OffsetsUnreadable(BusError),
    /// The partitions, of any member, on whose offset a transaction stays open. Each has its last settled offset.
    Unsettled(Vec<(i32, Option<NotedOffset>)>),
    /// One for each partition that was asked for, in that order.
    History(Vec<History>),
    /// The staging offsets whose records are committed in the sink or among the dead letters, each with that topic.
    Copies { partition: i32, offsets: BTreeMap<i64, TopicRole> },
}

pub(crate) struct Position {
    pub partition: i32,
    pub committed: Option<NotedOffset>,
    /// The offsets that the partition holds. Reading them fails while it has no leader.
    pub stored: Result<Range<i64>, BusError>,
}

/// The traces that a staging partition has left outside its group's offsets.
#[derive(Default)]
pub(crate) struct History {
    /// One for each partition of the sink or the dead letters that has copies of its records.
    pub last_copies: Vec<LastCopy>,
    /// The offsets that the sink's partition of the same number holds.
    pub sink: Range<i64>,
    /// The offset of the route's `observe` group.
    pub observed: Option<i64>,
}

pub(crate) struct LastCopy {
    /// The staging offset that the copy names as its origin.
    pub offset: i64,
    /// Whether staging has that very record there.
    pub matches_staging: bool,
}
