//! Reading a cluster's access rules, for which the Rust wrapper has no call.

use std::ptr;

use rdkafka::bindings::{
    self as c, rd_kafka_AclOperation_t::*, rd_kafka_AclPermissionType_t::*, rd_kafka_ResourcePatternType_t::*,
    rd_kafka_ResourceType_t::*,
};
use rdkafka::client::{Client, DefaultClientContext};

use super::admin_queue::AdminQueue;
use super::ffi::to_string;
use super::settings::REQUEST_TIMEOUT;
use crate::BusError;
use crate::error::Context;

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

impl Acl {
    pub(super) fn applies_to(&self, topic: &str) -> bool {
        if self.is_prefix { topic.starts_with(&self.pattern) } else { [topic, "*"].contains(&&*self.pattern) }
    }
}

/// All rules that the client may read. `None` stands for one that is not about topics.
pub(super) fn read_all(client: &Client<DefaultClientContext>) -> Result<Vec<Option<Acl>>, BusError> {
    let queue = AdminQueue::new(client);
    // SAFETY: the client is live. The request copies the filter, which is destroyed once.
    unsafe {
        #[rustfmt::skip]
        let filter = c::rd_kafka_AclBindingFilter_new(
            RD_KAFKA_RESOURCE_ANY, ptr::null(), RD_KAFKA_RESOURCE_PATTERN_ANY, ptr::null(), ptr::null(),
            RD_KAFKA_ACL_OPERATION_ANY, RD_KAFKA_ACL_PERMISSION_TYPE_ANY, ptr::null_mut(), 0,
        );
        c::rd_kafka_DescribeAcls(client.native_ptr(), filter, ptr::null(), queue.as_ptr());
        c::rd_kafka_AclBinding_destroy(filter);
    }
    // SAFETY: the event is live, and holds `count` rules.
    let read_rules = |event| unsafe {
        let mut count = 0;
        let all = c::rd_kafka_DescribeAcls_result_acls(c::rd_kafka_event_DescribeAcls_result(event), &mut count);
        (0..count).map(|at| read(*all.add(at))).collect()
    };
    queue.answer(REQUEST_TIMEOUT, read_rules).context("read the ACLs")
}

/// # Safety
/// `rule` is live.
unsafe fn read(rule: *const c::rd_kafka_AclBinding_t) -> Option<Acl> {
    // SAFETY: as promised.
    unsafe {
        (c::rd_kafka_AclBinding_restype(rule) == RD_KAFKA_RESOURCE_TOPIC).then(|| Acl {
            principal: to_string(c::rd_kafka_AclBinding_principal(rule)),
            host: to_string(c::rd_kafka_AclBinding_host(rule)),
            operation: match c::rd_kafka_AclBinding_operation(rule) {
                RD_KAFKA_ACL_OPERATION_ALL => "All",
                RD_KAFKA_ACL_OPERATION_WRITE => "Write",
                _ => "other",
            },
            allows: c::rd_kafka_AclBinding_permission_type(rule) == RD_KAFKA_ACL_PERMISSION_TYPE_ALLOW,
            pattern: to_string(c::rd_kafka_AclBinding_name(rule)),
            is_prefix: c::rd_kafka_AclBinding_resource_pattern_type(rule) == RD_KAFKA_RESOURCE_PATTERN_PREFIXED,
        })
    }
}
