//! Changing one setting of a topic. The Rust wrapper's call would reset all the others.

use std::ffi::CString;

use rdkafka::bindings::{self as c, rd_kafka_AlterConfigOpType_t::*, rd_kafka_ResourceType_t::*};
use rdkafka::client::{Client, DefaultClientContext};
use rdkafka::error::RDKafkaErrorCode;

use super::admin_queue::{AdminQueue, Mode, RequestOptions};
use super::ffi::to_string;
use super::settings::REQUEST_TIMEOUT;
use crate::BusError;
use crate::error::Context;

pub(super) fn alter(
    client: &Client<DefaultClientContext>,
    topic: &str,
    key: &str,
    value: &str,
    mode: Mode,
) -> Result<(), BusError> {
    let action = format!("set {key} of {topic}");
    let topic = CString::new(topic).context(&action)?;
    let key = CString::new(key).context(&action)?;
    let value = CString::new(value).context(&action)?;
    let queue = AdminQueue::new(client);
    let request = c::rd_kafka_admin_op_t::RD_KAFKA_ADMIN_OP_INCREMENTALALTERCONFIGS;
    let options = RequestOptions::new(client, request, 2 * REQUEST_TIMEOUT).in_mode(mode);
    // SAFETY: the client is live. The request copies the resource, which is destroyed once.
    unsafe {
        let mut resource = c::rd_kafka_ConfigResource_new(RD_KAFKA_RESOURCE_TOPIC, topic.as_ptr());
        let operation = RD_KAFKA_ALTER_CONFIG_OP_TYPE_SET;
        c::rd_kafka_ConfigResource_add_incremental_config(resource, key.as_ptr(), operation, value.as_ptr());
        c::rd_kafka_IncrementalAlterConfigs(client.native_ptr(), &mut resource, 1, options.as_ptr(), queue.as_ptr());
        c::rd_kafka_ConfigResource_destroy(resource);
    }
    // SAFETY: the event is live, and holds `count` resources.
    let topics_error = |event| unsafe {
        let mut count = 0;
        let result = c::rd_kafka_event_IncrementalAlterConfigs_result(event);
        let resources = c::rd_kafka_IncrementalAlterConfigs_result_resources(result, &mut count);
        if count == 0 {
            return (RDKafkaErrorCode::NoError, String::new());
        }
        (
            c::rd_kafka_ConfigResource_error(*resources).into(),
            to_string(c::rd_kafka_ConfigResource_error_string(*resources)),
        )
    };
    let (code, words) = queue.answer(REQUEST_TIMEOUT, topics_error).context(&action)?;
    match code {
        RDKafkaErrorCode::InvalidConfig | RDKafkaErrorCode::PolicyViolation => {
            Err(BusError::AgainstPolicy { action, words })
        }
        RDKafkaErrorCode::NoError => Ok(()),
        RDKafkaErrorCode::TopicAuthorizationFailed => {
            Err(BusError::failed(action, "that needs the AlterConfigs permission"))
        }
        code => Err(BusError::failed(action, code)),
    }
}
