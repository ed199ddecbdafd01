use std::collections::BTreeMap;

use dropgate_bus::BusError;
use dropgate_records::published::IdConflict;

/// The reason why a gate, or one of its routes, has stopped by itself. Each of these needs a person.
#[derive(Clone, Debug, thiserror::Error)]
pub enum GateError {
    /// One line for each setting with which a topic could lose a record.
    #[error("{}", .0.join("\n"))]
    UnsafeTopics(Vec<String>),
    /// The cluster refuses a topic in every form.
    #[error("{0}\n`dropgate doctor --topics` prints the topics that the gate needs.")]
    TopicRefused(BusError),
    /// By staging partition: the reason why its start is in doubt.
    #[error(
        "the gate will not guess where to start:\n  {}\nSay where with --start-from: `resume` (after the last record \
        that was forwarded, or else observed), `earliest`, `latest`, or TOPIC/PARTITION/OFFSET.",
        Vec::from_iter(.0.values().cloned()).join("\n  ")
    )]
    NeedsStart(BTreeMap<i32, String>),
    /// The gate's lock or registry disagrees with the route.
    #[error(transparent)]
    IdConflict(IdConflict),
    /// A Kafka client cannot be created from the config.
    #[error(transparent)]
    Client(BusError),
    /// It has panicked, or could not be started.
    #[error("the thread `{name}` has failed")]
    Thread { name: String },
}
