//! Reading a group's offsets without a consumer, for which the Rust wrapper has no call.

use std::ffi::CString;
use std::ptr;

use rdkafka::client::{Client, DefaultClientContext};
use rdkafka::error::RDKafkaErrorCode;
use rdkafka::{TopicPartitionList, bindings as c};

use super::admin_queue::AdminQueue;
use super::settings::REQUEST_TIMEOUT;
use crate::BusError;
use crate::error::Context;

/// By partition: the offset that was last committed.
pub(super) fn read(
    client: &Client<DefaultClientContext>,
    group: &str,
    topic: &str,
    partitions: usize,
) -> Result<Vec<Option<i64>>, BusError> {
    let action = format!("read the offsets of the group {group}");
    let group = CString::new(group).context(&action)?;
    let mut asked = TopicPartitionList::new();
    asked.add_partition_range(topic, 0, partitions as i32 - 1);
    let queue = AdminQueue::new(client);
    // SAFETY: the client is live. The call copies the request, which is destroyed once.
    unsafe {
        let mut request = c::rd_kafka_ListConsumerGroupOffsets_new(group.as_ptr(), asked.ptr());
        c::rd_kafka_ListConsumerGroupOffsets(client.native_ptr(), &mut request, 1, ptr::null(), queue.as_ptr());
        c::rd_kafka_ListConsumerGroupOffsets_destroy(request);
    }
    // SAFETY: the event is live, and holds one group, whose list has `cnt` elements. An absent error has the code for none.
    let read_offsets = |event| unsafe {
        let mut count = 0;
        let result = c::rd_kafka_event_ListConsumerGroupOffsets_result(event);
        let group = *c::rd_kafka_ListConsumerGroupOffsets_result_groups(result, &mut count);
        check(c::rd_kafka_error_code(c::rd_kafka_group_result_error(group)))?;
        let list = c::rd_kafka_group_result_partitions(group).as_ref().ok_or(RDKafkaErrorCode::BadMessage)?;
        let mut offsets = vec![None; partitions];
        for element in (0..list.cnt as usize).map(|at| &*list.elems.add(at)) {
            check(element.err)?;
            if let Some(offset) = offsets.get_mut(element.partition as usize) {
                *offset = Some(element.offset).filter(|offset| *offset >= 0);
            }
        }
        Ok::<_, RDKafkaErrorCode>(offsets)
    };
    queue.answer(REQUEST_TIMEOUT, read_offsets).context(&action)?.context(&action)
}

fn check(code: c::rd_kafka_resp_err_t) -> Result<(), RDKafkaErrorCode> {
    match code.into() {
        RDKafkaErrorCode::NoError => Ok(()),
        code => Err(code),
    }
}
