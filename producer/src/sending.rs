//! The options of one publish.

use crate::cause::Cause;

/// The side that judges a drop first.
#[doc(hidden)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Checks {
    /// A wrong drop never leaves.
    #[default]
    AtDoor,
    /// A wrong drop becomes a dead letter, provided that it can be written in Avro at all.
    AtGate,
}

/// The options of one publish.
#[doc(hidden)]
#[derive(Clone, Copy, Debug, Default)]
pub struct Sending<'a> {
    /// The Kafka key, in place of the `drop_id`.
    pub key: Option<&'a [u8]>,
    pub idempotency_key: Option<&'a str>,
    /// The `drop_id` of a drop without an idempotency key, in place of one from the operating system.
    pub random_id: Option<uuid::Uuid>,
    pub checks: Checks,
    /// The drop that this one was made from.
    pub cause: Option<&'a Cause<'a>>,
    /// The W3C trace context, in place of the cause's. One that is malformed counts as none.
    pub traceparent: Option<&'a str>,
}
