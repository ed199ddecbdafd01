//! Changing one setting of a topic. The Rust wrapper's call would reset all the others.

use std::ffi::CString;
use std::ptr;

use rdkafka::bindings::{self as c, rd_kafka_AlterConfigOpType_t::*, rd_kafka_ResourceType_t::*};
use rdkafka::error::RDKafkaErrorCode;

use super::Admin;
use super::settings::REQUEST_TIMEOUT;
use crate::BusError;
use crate::error::Context;

impl Admin {
    pub fn alter(&self, topic: &str, key: &str, value: &str) -> Result<(), BusError> {
        let action = format!("set {key} of {topic}");
        let topic = CString::new(topic).context(&action)?;
        let key = CString::new(key).context(&action)?;
        let value = CString::new(value).context(&action)?;
        // SAFETY: the client is live. The request copies the resource, and each object is destroyed once, after its last use.
        let code: RDKafkaErrorCode = unsafe {
            let mut resource = c::rd_kafka_ConfigResource_new(RD_KAFKA_RESOURCE_TOPIC, topic.as_ptr());
            let operation = RD_KAFKA_ALTER_CONFIG_OP_TYPE_SET;
            c::rd_kafka_ConfigResource_add_incremental_config(resource, key.as_ptr(), operation, value.as_ptr());
            let queue = c::rd_kafka_queue_new(self.native());
            c::rd_kafka_IncrementalAlterConfigs(self.native(), &mut resource, 1, ptr::null(), queue);
            c::rd_kafka_ConfigResource_destroy(resource);
            let answer = c::rd_kafka_queue_poll(queue, REQUEST_TIMEOUT.as_millis() as i32);
            c::rd_kafka_queue_destroy(queue);
            if answer.is_null() {
                return Err("the broker does not answer").context(action);
            }
            let mut code = c::rd_kafka_event_error(answer).into();
            if code == RDKafkaErrorCode::NoError {
                let mut count = 0;
                let result = c::rd_kafka_event_IncrementalAlterConfigs_result(answer);
                let resources = c::rd_kafka_IncrementalAlterConfigs_result_resources(result, &mut count);
                if count > 0 {
                    code = c::rd_kafka_ConfigResource_error(*resources).into();
                }
            }
            c::rd_kafka_event_destroy(answer);
            code
        };
        match code {
            RDKafkaErrorCode::NoError => Ok(()),
            RDKafkaErrorCode::TopicAuthorizationFailed => Err("that needs the AlterConfigs permission").context(action),
            code => Err(code).context(action),
        }
    }
}
