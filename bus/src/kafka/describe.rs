//! Topic ids and permissions, for which the Rust wrapper has no call.

use std::ffi::CString;
use std::time::Duration;

use rdkafka::ClientContext;
use rdkafka::bindings::{self as c, rd_kafka_AclOperation_t::RD_KAFKA_ACL_OPERATION_WRITE};
use rdkafka::client::Client;
use rdkafka::error::RDKafkaErrorCode;

use super::admin_queue::{AdminQueue, RequestOptions};
use super::ffi::to_string;
use crate::BusError;
use crate::error::Context;
use dropgate_records::TopicId;

const TIMEOUT: Duration = Duration::from_secs(5);

pub(super) struct Description {
    pub name: String,
    /// `None` if the topic does not exist.
    pub id: Option<TopicId>,
    /// Whether permissions were asked for, and Write is not among them.
    pub denies_write: bool,
}

/// A DescribeTopics request that is under way.
pub struct Describing<'client> {
    queue: AdminQueue<'client>,
    topics: Vec<String>,
}

impl<'client> Describing<'client> {
    pub(super) fn start(
        client: &'client Client<impl ClientContext>,
        topics: &[&str],
        with_permissions: bool,
    ) -> Result<Self, BusError> {
        let names: Vec<_> =
            topics.iter().copied().map(CString::new).collect::<Result<_, _>>().context("name a topic")?;
        let mut pointers = Vec::from_iter(names.iter().map(|name| name.as_ptr()));
        let queue = AdminQueue::new(client);
        let options = RequestOptions::new(client, c::rd_kafka_admin_op_t::RD_KAFKA_ADMIN_OP_DESCRIBETOPICS, TIMEOUT);
        // SAFETY: the client is live. The request copies the collection, which is destroyed once.
        unsafe {
            c::rd_kafka_AdminOptions_set_include_authorized_operations(options.as_ptr(), with_permissions.into());
            let collection = c::rd_kafka_TopicCollection_of_topic_names(pointers.as_mut_ptr(), pointers.len());
            c::rd_kafka_DescribeTopics(client.native_ptr(), collection, options.as_ptr(), queue.as_ptr());
            c::rd_kafka_TopicCollection_destroy(collection);
        }
        Ok(Self { queue, topics: topics.iter().copied().map(Into::into).collect() })
    }

    /// # Safety
    /// The result is dropped before the client is.
    pub(super) unsafe fn without_lifetime(self) -> Describing<'static> {
        // SAFETY: the types differ only in a lifetime.
        unsafe { std::mem::transmute(self) }
    }

    /// Whether [`Self::ids`] would return at once.
    pub(super) fn is_answered(&self) -> bool {
        self.queue.has_answer()
    }

    /// Waits for each topic's id, in the order of the request. `None` stands for a topic that does not exist.
    pub fn ids(self) -> Result<Vec<Option<TopicId>>, BusError> {
        let found = self.wait()?;
        let id_of = |topic: &String| found.iter().find(|description| description.name == *topic)?.id;
        Ok(self.topics.iter().map(id_of).collect())
    }

    pub(super) fn wait(&self) -> Result<Vec<Description>, BusError> {
        let action = format_args!("look up {}", self.topics.join(", "));
        // SAFETY: the event is live, and holds the descriptions.
        let read_all = |event| unsafe {
            let mut count = 0;
            let all =
                c::rd_kafka_DescribeTopics_result_topics(c::rd_kafka_event_DescribeTopics_result(event), &mut count);
            (0..count).map(|at| read(*all.add(at))).collect()
        };
        self.queue.answer(TIMEOUT, read_all).context(action)?
    }
}

/// # Safety
/// `topic` is live.
unsafe fn read(topic: *const c::rd_kafka_TopicDescription_t) -> Result<Description, BusError> {
    // SAFETY: as promised. An absent error has the code for none.
    unsafe {
        let name = to_string(c::rd_kafka_TopicDescription_name(topic));
        let id = match c::rd_kafka_error_code(c::rd_kafka_TopicDescription_error(topic)).into() {
            RDKafkaErrorCode::NoError => {
                let uuid = c::rd_kafka_TopicDescription_topic_id(topic);
                let high = c::rd_kafka_Uuid_most_significant_bits(uuid);
                let low = c::rd_kafka_Uuid_least_significant_bits(uuid);
                Some(TopicId::from_halves(high, low))
            }
            RDKafkaErrorCode::UnknownTopicOrPartition | RDKafkaErrorCode::UnknownTopic => None,
            code => return Err(code).context(format_args!("look up {name}")),
        };
        let mut count = 0;
        let allowed = c::rd_kafka_TopicDescription_authorized_operations(topic, &mut count);
        let denies_write = !allowed.is_null() && (0..count).all(|at| *allowed.add(at) != RD_KAFKA_ACL_OPERATION_WRITE);
        Ok(Description { name, id, denies_write })
    }
}
