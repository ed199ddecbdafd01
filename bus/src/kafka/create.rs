//! Creating topics. The Rust wrapper's call drops the broker's words for a refusal.

use std::ffi::CString;
use std::ptr;

use rdkafka::bindings::{self as c, rd_kafka_admin_op_t::RD_KAFKA_ADMIN_OP_CREATETOPICS};
use rdkafka::client::{Client, DefaultClientContext};
use rdkafka::error::RDKafkaErrorCode;

use super::admin_queue::{AdminQueue, Mode, RequestOptions};
use super::ffi::to_string;
use super::settings::REQUEST_TIMEOUT;
use super::topic::NewTopic;
use crate::BusError;
use crate::error::Context;

/// Gives each topic's outcome, in their order. One that exists counts as created.
pub(super) fn request(
    client: &Client<DefaultClientContext>,
    topics: &[NewTopic],
    mode: Mode,
) -> Result<Vec<Result<(), BusError>>, BusError> {
    const ACTION: &str = "create topics";
    let mut requests = topics
        .iter()
        .map(Request::new)
        .collect::<Option<Vec<_>>>()
        .ok_or("a name or a count is not valid")
        .context(ACTION)?;
    let mut pointers = Vec::from_iter(requests.iter_mut().map(|Request(pointer)| *pointer));
    let queue = AdminQueue::new(client);
    let options = RequestOptions::new(client, RD_KAFKA_ADMIN_OP_CREATETOPICS, 2 * REQUEST_TIMEOUT).in_mode(mode);
    // SAFETY: the client is live, and the call copies the requests.
    unsafe {
        let millis = REQUEST_TIMEOUT.as_millis() as i32;
        c::rd_kafka_AdminOptions_set_operation_timeout(options.as_ptr(), millis, ptr::null_mut(), 0);
        c::rd_kafka_CreateTopics(
            client.native_ptr(),
            pointers.as_mut_ptr(),
            pointers.len(),
            options.as_ptr(),
            queue.as_ptr(),
        );
    }
    // SAFETY: the event is live, and holds `count` results, in the order of the request.
    let read_all = |event| unsafe {
        let mut count = 0;
        let all = c::rd_kafka_CreateTopics_result_topics(c::rd_kafka_event_CreateTopics_result(event), &mut count);
        let read = |(at, topic): (usize, &NewTopic)| {
            let words = to_string(c::rd_kafka_topic_result_error_string(*all.add(at)));
            outcome(&topic.name, c::rd_kafka_topic_result_error(*all.add(at)).into(), words)
        };
        (0..count).zip(topics).map(read).collect()
    };
    queue.answer(2 * REQUEST_TIMEOUT, read_all).context(ACTION)
}

fn outcome(topic: &str, code: RDKafkaErrorCode, words: String) -> Result<(), BusError> {
    use RDKafkaErrorCode as Code;
    match code {
        Code::NoError | Code::TopicAlreadyExists => Ok(()),
        Code::TopicAuthorizationFailed | Code::ClusterAuthorizationFailed => {
            Err(BusError::TopicDenied { action: "create", topic: topic.into() })
        }
        Code::InvalidConfig | Code::PolicyViolation | Code::InvalidPartitions | Code::InvalidRequest => {
            Err(BusError::AgainstPolicy { action: format!("create {topic}"), words })
        }
        code => Err(BusError::failed(format!("create {topic}"), format!("{code}: {words}"))),
    }
}

struct Request(*mut c::rd_kafka_NewTopic_t);

impl Request {
    fn new(topic: &NewTopic) -> Option<Self> {
        let name = CString::new(topic.name.as_str()).ok()?;
        // SAFETY: the name is copied.
        let pointer =
            unsafe { c::rd_kafka_NewTopic_new(name.as_ptr(), topic.partitions, topic.replicas, ptr::null_mut(), 0) };
        let request = (!pointer.is_null()).then(|| Self(pointer))?;
        for (key, value) in &topic.settings {
            let key = CString::new(*key).ok()?;
            let value = CString::new(value.as_str()).ok()?;
            // SAFETY: the request is ours, and both texts are copied.
            unsafe { c::rd_kafka_NewTopic_set_config(pointer, key.as_ptr(), value.as_ptr()) };
        }
        Some(request)
    }
}

impl Drop for Request {
    fn drop(&mut self) {
        // SAFETY: the request is ours.
        unsafe { c::rd_kafka_NewTopic_destroy(self.0) }
    }
}
