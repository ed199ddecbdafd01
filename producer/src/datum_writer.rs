//! Staging drops that are stamped and judged already, with no door and no verdicts.

use std::sync::mpsc;

use dropgate_bus::{BusError, Delivery, Project, RegistryError, SchemaIds, TopicSettings};
use dropgate_config::Route;
use dropgate_schemas::{Contract, Judge};

use crate::staging::{QueueFull, StagingRecord, StagingWriter};

/// The reason why a datum may not be in staging.
#[doc(hidden)]
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum NotStaged {
    #[error("the producer's queue is full")]
    QueueFull,
    #[error("{topic} does not take a record of that size")]
    TooLarge { topic: String },
    #[error("{topic}: {cause}")]
    Undelivered { topic: String, cause: String },
}

/// A writer of Avro datums to a route's staging topic. Each is keyed by its `drop_id`.
#[doc(hidden)]
pub struct DatumWriter<'p> {
    project: &'p Project,
    writer: StagingWriter,
    schema_ids: SchemaIds,
    judge: Judge,
}

impl<'p> DatumWriter<'p> {
    /// Fails unless Kafka answers, and has the route's staging topic.
    pub fn open(project: &'p Project, route: &Route) -> Result<Self, BusError> {
        let writer = StagingWriter::open(&project.config, &route.staging, &TopicSettings::default())?;
        Ok(Self { project, writer, schema_ids: SchemaIds::default(), judge: Judge::default() })
    }

    /// Queues a datum. Its result comes from [`Batch::results`], with `tag`.
    ///
    /// A datum that `may_be_resent` is remembered by the gate, so that it reaches the sink once.
    pub fn send<Tag: Clone + Send + Sync + 'static>(
        &mut self,
        batch: &Batch<Tag>,
        tag: Tag,
        contract: &Contract,
        datum: &[u8],
        may_be_resent: bool,
    ) -> Result<(), RegistryError> {
        let topic = self.writer.topic.clone();
        let schema_id = self.schema_ids.of(&self.project.registry, contract, &topic)?;
        let drop_id = self.judge.drop_id(contract, datum);
        let mut record = StagingRecord::framed(schema_id, datum, None, drop_id.as_deref());
        record.is_idempotent = may_be_resent && drop_id.is_some();

        let results = batch.sender.clone();
        let report = move |result| {
            // This fails only if the caller has dropped the batch.
            let _ = results.send((tag, result));
        };
        let report_delivery = report.clone();
        let queued = self.writer.try_send(&record, move |delivery| {
            report_delivery(match delivery {
                Delivery::Stored(_) => Ok(()),
                Delivery::TooLarge => Err(NotStaged::TooLarge { topic }),
                Delivery::Failed(cause) | Delivery::Unknown(cause) => Err(NotStaged::Undelivered { topic, cause }),
            });
        });
        if let Err(QueueFull) = queued {
            report(Err(NotStaged::QueueFull));
        }
        Ok(())
    }
}

/// A group of datums whose results are awaited together.
#[doc(hidden)]
pub struct Batch<Tag> {
    sender: mpsc::Sender<(Tag, Result<(), NotStaged>)>,
    receiver: mpsc::Receiver<(Tag, Result<(), NotStaged>)>,
}

impl<Tag> Default for Batch<Tag> {
    fn default() -> Self {
        let (sender, receiver) = mpsc::channel();
        Self { sender, receiver }
    }
}

impl<Tag> Batch<Tag> {
    /// Each datum's tag and result, in the order in which the broker answers. The iterator blocks for each.
    pub fn results(self) -> impl Iterator<Item = (Tag, Result<(), NotStaged>)> {
        self.receiver.into_iter()
    }
}

#[cfg(test)]
mod tests {
    use dropgate_schemas::typed::Body;

    use super::*;
    use crate::Run;
    use crate::built_in::DoorRefusal;
    use crate::testing::{Embedded, body};

    #[test]
    fn each_datum_gets_one_result_and_a_full_queue_is_one() {
        let embedded = Embedded::with_queue_of_one();
        let project = &embedded.client.project;
        let mut writer = DatumWriter::open(project, &project.config.routes[0]).unwrap();
        let batch = Batch::default();
        for tag in ["first", "second"] {
            let datum = Run::fresh("agent").seal(&body(tag)).unwrap();
            writer.send(&batch, tag, DoorRefusal::contract(), &datum, false).unwrap();
        }
        assert_eq!(Vec::from_iter(batch.results()), [("second", Err(NotStaged::QueueFull)), ("first", Ok(()))]);
        assert_eq!(embedded.staged(), ["first"]);
    }
}
