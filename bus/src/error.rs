//! The ways in which a call to Kafka can fail.

use std::fmt::Display;

use rdkafka::error::{KafkaError, RDKafkaErrorCode};

/// A fault of the system. It never counts against a record.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum BusError {
    /// An ordinary outcome: the offsets were for an earlier generation of the group, so nothing was committed.
    #[error("the group has rebalanced")]
    Rebalanced,
    #[error("cannot {action}: another producer has taken this one's transactional id, or its transaction timed out")]
    Fenced { action: String },
    #[error("the topic {topic} does not exist")]
    MissingTopic { topic: String },
    #[error("the topic {topic} was deleted")]
    DeletedTopic { topic: String },
    #[error("cannot write to {topics}: that needs the Write permission")]
    WriteDenied { topics: String },
    #[error("cannot {action} {topic}: the cluster does not allow it")]
    TopicDenied { action: &'static str, topic: String },
    /// The cluster refuses a topic's settings, whoever asks.
    #[error("cannot {action}: the broker says: {words}")]
    AgainstPolicy { action: String, words: String },
    #[error("the next records of {topic}/{partition} are gone: {detail}")]
    OffsetOutOfRange { topic: String, partition: i32, detail: String },
    #[error("a transaction stays open on {topic}/{partition}, and hides what follows it")]
    OpenTransaction { topic: String, partition: i32 },
    /// librdkafka has given the consumer up, so only a new one helps.
    #[error("the consumer of {topic} is finished: {cause}")]
    ConsumerFailed { topic: String, cause: String },
    /// Any other failure, in the words of librdkafka or the broker.
    #[error("cannot {action}: {cause}")]
    Failed { action: String, cause: String },
    #[error("{cause}{advice}")]
    Advised { cause: Box<BusError>, advice: String },
}

impl BusError {
    pub fn failed(action: impl Display, cause: impl Display) -> Self {
        Self::Failed { action: action.to_string(), cause: cause.to_string() }
    }

    /// The error of a call that commits offsets or a transaction.
    pub(crate) fn of_commit(action: &str, error: &KafkaError) -> Self {
        use RDKafkaErrorCode as Code;
        match error.rdkafka_error_code() {
            Some(Code::IllegalGeneration | Code::UnknownMemberId | Code::RebalanceInProgress) => Self::Rebalanced,
            Some(Code::Fenced | Code::ProducerFenced | Code::InvalidProducerEpoch) => {
                Self::Fenced { action: action.into() }
            }
            _ => Self::failed(action, error),
        }
    }

    /// The error of a write to `topic`, from the cause in its delivery report.
    pub(crate) fn of_write(topic: &str, cause: &str) -> Self {
        if is_denial(cause) {
            return Self::WriteDenied { topics: topic.into() };
        }
        Self::failed(format!("write to {topic}"), cause)
    }

    /// Appends what to do about it. The advice starts with its own punctuation.
    #[must_use]
    pub fn advise(self, advice: impl Display) -> Self {
        Self::Advised { cause: self.into(), advice: advice.to_string() }
    }
}

/// Whether a failure's text says that a topic's ACLs are its cause.
pub(crate) fn is_denial(cause: &str) -> bool {
    cause.contains(&RDKafkaErrorCode::TopicAuthorizationFailed.to_string())
}

pub(crate) trait Context<T> {
    /// Says what could not be done, before the cause.
    fn context(self, action: impl Display) -> Result<T, BusError>;
}

impl<T, E: Display> Context<T> for Result<T, E> {
    fn context(self, action: impl Display) -> Result<T, BusError> {
        self.map_err(|cause| BusError::failed(action, cause))
    }
}
