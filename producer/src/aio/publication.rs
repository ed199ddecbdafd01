//! An async publish with options.

use dropgate_schemas::Refused;
use dropgate_schemas::typed::Body;

use crate::cause::AsCause;
use crate::pending_send::PendingSend;
use crate::publication;
use crate::receipt::Receipt;

/// A drop that takes options before it is published. It comes from [`Door::prepare`](super::Door::prepare).
#[must_use = "nothing is sent until `publish` is awaited"]
pub struct Publication<'a, T: Body>(pub(super) publication::Publication<'a, T>);

impl<'a, T: Body> Publication<'a, T> {
    /// Drops of one contract, agent and run with the same key get the same `drop_id`, and the gate forwards one.
    ///
    /// A repeat with the same body is accepted as a duplicate. One with another body is refused as `key_reused`.
    pub fn idempotency_key(self, key: &'a str) -> Self {
        Self(self.0.idempotency_key(key))
    }

    /// The Kafka key, in place of the `drop_id`. Drops with one key keep their order.
    pub fn key(self, key: &'a (impl AsRef<[u8]> + ?Sized)) -> Self {
        Self(self.0.key(key))
    }

    /// A whole stamp, in place of the one that the run would fill. Its `drop_id` acts as an idempotency key.
    pub fn stamp(self, stamp: &'a T::Stamp) -> Self {
        Self(self.0.stamp(stamp))
    }

    /// Names the drop that this one was made from. It inherits that drop's Kafka key, run, trace context and the other
    /// fields of its stamp, as a stage's output does.
    pub fn caused_by(self, cause: &'a (impl AsCause + Sync)) -> Self {
        Self(self.0.caused_by(cause))
    }

    /// The W3C trace context, which readers get with the drop.
    pub fn traceparent(self, traceparent: &'a str) -> Self {
        Self(self.0.traceparent(traceparent))
    }

    /// Publishes the drop as [`Door::publish`](super::Door::publish) does.
    pub async fn publish(self) -> Result<Receipt, Refused> {
        let mut pending = self.into_pending();
        pending.enqueue().await;
        pending.admitted()
    }

    /// Stamps and judges the drop, and leaves sending it to the caller.
    #[doc(hidden)]
    pub fn into_pending(self) -> PendingSend {
        self.0.into_pending()
    }
}
