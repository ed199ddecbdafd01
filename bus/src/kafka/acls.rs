//! Reading a cluster's access rules, for which the Rust wrapper has no call.

use std::ffi::{CStr, c_char};
use std::ptr;

use rdkafka::bindings::{
    self as c, rd_kafka_AclOperation_t::*, rd_kafka_AclPermissionType_t::*, rd_kafka_ResourcePatternType_t::*,
    rd_kafka_ResourceType_t::*,
};
use rdkafka::types::RDKafkaRespErr;

use super::Admin;
use super::settings::REQUEST_TIMEOUT;
use crate::BusError;
use crate::error::Context;

const ACTION: &str = "read the ACLs";

/// A rule that applies to a topic.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Acl {
    pub principal: String,
    /// `*` for any.
    pub host: String,
    /// As Kafka's tools spell it.
    pub operation: &'static str,
    pub allows: bool,
    /// A topic's name, `*`, or the start of a name.
    pub pattern: String,
    pub is_prefix: bool,
}

/// # Safety
/// `text` is null, or a live C string.
pub(super) unsafe fn owned(text: *const c_char) -> String {
    // SAFETY: as promised.
    if text.is_null() { String::new() } else { unsafe { CStr::from_ptr(text) }.to_string_lossy().into() }
}

impl Admin {
    /// The rules for `topic`, by name, prefix or wildcard. `None` if the cluster has no authorizer.
    pub fn acls(&self, topic: &str) -> Result<Option<Vec<Acl>>, BusError> {
        // librdkafka reports a refusal as no rules. Whoever may read them by a rule sees at least that one.
        let all = self.all_acls()?;
        if all.is_empty() {
            let authorizer = self.broker_setting(topic, "authorizer.class.name")?;
            let authorizer = authorizer.ok_or("that needs Describe on the cluster").context(ACTION)?;
            return Ok((!authorizer.is_empty()).then(Vec::new));
        }
        let applies = |rule: &Acl| {
            if rule.is_prefix { topic.starts_with(&rule.pattern) } else { [topic, "*"].contains(&&*rule.pattern) }
        };
        Ok(Some(all.into_iter().flatten().filter(applies).collect()))
    }

    /// `None` for one that is not about topics.
    fn all_acls(&self) -> Result<Vec<Option<Acl>>, BusError> {
        let client = self.native();
        // SAFETY: the client is live. The request copies the filter, and each object is destroyed once, after its last use.
        unsafe {
            #[rustfmt::skip]
            let filter = c::rd_kafka_AclBindingFilter_new(
                RD_KAFKA_RESOURCE_ANY, ptr::null(), RD_KAFKA_RESOURCE_PATTERN_ANY, ptr::null(), ptr::null(),
                RD_KAFKA_ACL_OPERATION_ANY, RD_KAFKA_ACL_PERMISSION_TYPE_ANY, ptr::null_mut(), 0,
            );
            let queue = c::rd_kafka_queue_new(client);
            c::rd_kafka_DescribeAcls(client, filter, ptr::null(), queue);
            c::rd_kafka_AclBinding_destroy(filter);
            let answer = c::rd_kafka_queue_poll(queue, REQUEST_TIMEOUT.as_millis() as i32);
            c::rd_kafka_queue_destroy(queue);
            if answer.is_null() {
                return Err("the broker does not answer").context(ACTION);
            }
            let found = match c::rd_kafka_event_error(answer) {
                RDKafkaRespErr::RD_KAFKA_RESP_ERR_NO_ERROR => {
                    let mut count = 0;
                    let all =
                        c::rd_kafka_DescribeAcls_result_acls(c::rd_kafka_event_DescribeAcls_result(answer), &mut count);
                    Ok((0..count).map(|at| read(*all.add(at))).collect())
                }

                error => Err(rdkafka::error::RDKafkaErrorCode::from(error)),
            };
            c::rd_kafka_event_destroy(answer);
            found.context(ACTION)
        }
    }
}

/// # Safety
/// `rule` is live.
unsafe fn read(rule: *const c::rd_kafka_AclBinding_t) -> Option<Acl> {
    // SAFETY: as promised.
    unsafe {
        (c::rd_kafka_AclBinding_restype(rule) == RD_KAFKA_RESOURCE_TOPIC).then(|| Acl {
            principal: owned(c::rd_kafka_AclBinding_principal(rule)),
            host: owned(c::rd_kafka_AclBinding_host(rule)),
            operation: match c::rd_kafka_AclBinding_operation(rule) {
                RD_KAFKA_ACL_OPERATION_ALL => "All",
                RD_KAFKA_ACL_OPERATION_WRITE => "Write",
                _ => "other",
            },
            allows: c::rd_kafka_AclBinding_permission_type(rule) == RD_KAFKA_ACL_PERMISSION_TYPE_ALLOW,
            pattern: owned(c::rd_kafka_AclBinding_name(rule)),
            is_prefix: c::rd_kafka_AclBinding_resource_pattern_type(rule) == RD_KAFKA_RESOURCE_PATTERN_PREFIXED,
        })
    }
}
