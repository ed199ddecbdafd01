//! A typed publish with options.

use dropgate_schemas::typed::{Body, to_json};
use dropgate_schemas::{Json, Refused, Violation};

use crate::any_door::AnyDoor;
use crate::cause::AsCause;
use crate::draft::Draft;
use crate::pending_send::PendingSend;
use crate::receipt::Receipt;
use crate::run::Run;
use crate::sending::Sending;

/// A drop that takes options before it is published. It comes from [`Door::prepare`](crate::Door::prepare).
#[must_use = "nothing is sent until `publish` is called"]
pub struct Publication<'a, T: Body> {
    door: &'a AnyDoor,
    run: &'a Run,
    body: &'a T,
    stamp: Option<&'a T::Stamp>,
    cause: Option<&'a (dyn AsCause + Sync)>,
    sending: Sending<'a>,
}

impl<'a, T: Body> Publication<'a, T> {
    pub(crate) fn new(door: &'a AnyDoor, run: &'a Run, body: &'a T) -> Self {
        Self { door, run, body, stamp: None, cause: None, sending: Sending::default() }
    }

    /// Drops of one contract, agent and run with the same key get the same `drop_id`, and the gate forwards one.
    ///
    /// A repeat with the same body is accepted as a duplicate. One with another body is refused as `key_reused`.
    pub fn idempotency_key(mut self, key: &'a str) -> Self {
        self.sending.idempotency_key = Some(key);
        self
    }

    /// The Kafka key, in place of the `drop_id`. Drops with one key keep their order.
    pub fn key(mut self, key: &'a (impl AsRef<[u8]> + ?Sized)) -> Self {
        self.sending.key = Some(key.as_ref());
        self
    }

    /// A whole stamp, in place of the one that the run would fill. Its `drop_id` acts as an idempotency key.
    pub fn stamp(self, stamp: &'a T::Stamp) -> Self {
        Self { stamp: Some(stamp), ..self }
    }

    /// Names the drop that this one was made from. It inherits that drop's Kafka key, run, trace context and the other
    /// fields of its stamp, as a stage's output does.
    pub fn caused_by(self, cause: &'a (impl AsCause + Sync)) -> Self {
        Self { cause: Some(cause), ..self }
    }

    /// The W3C trace context, which readers get with the drop.
    pub fn traceparent(mut self, traceparent: &'a str) -> Self {
        self.sending.traceparent = Some(traceparent);
        self
    }

    /// Publishes the drop as [`Door::publish`](crate::Door::publish) does.
    pub fn publish(self) -> Result<Receipt, Refused> {
        self.into_pending().finish().admitted()
    }

    /// Stamps and judges the drop, and leaves sending it to the caller.
    #[doc(hidden)]
    pub fn into_pending(self) -> PendingSend {
        let draft = self.to_json().map_or_else(Draft::Unreadable, Draft::Typed);
        match self.cause.map(AsCause::as_cause).transpose() {
            Ok(cause) => self.door.prepare(self.run, draft, Sending { cause: cause.as_ref(), ..self.sending }),
            Err(violation) => self.door.prepare(self.run, Draft::Unreadable(violation), self.sending),
        }
    }

    fn to_json(&self) -> Result<Json<'a>, Violation> {
        let mut drop = to_json(self.body)?;
        if let Some(stamp) = self.stamp
            && T::contract().stamp().is_some()
            && let Json::Object(fields) = &mut drop
        {
            fields.insert(0, ("stamp".into(), to_json(stamp)?));
        }
        Ok(drop)
    }
}
