//! The check of a keyed drop against the one that has its `drop_id`.

use dropgate_config::Route;
use dropgate_records::{AgentId, KeyId, KeySource, Origin, RecordView, StoredKey};
use dropgate_schemas::binding::Decoded;
use dropgate_schemas::{Code, Contract, Sensitive, Verdict, Violation};

use super::memory::KeyWait;
use super::table::Accepted;
use super::uncommitted::{NewKey, UncommittedKeys};
use crate::core::time::Now;
use crate::core::topology::Topology;

pub(in crate::core) enum KeyOutcome {
    /// There is nothing to remember.
    None,
    New(NewKey),
    /// The gate has accepted it before, from this origin.
    Duplicate(Box<Origin>),
}

/// What the check needs to know of its worker.
pub(in crate::core) struct KeyCheck<'a> {
    pub keys: &'a UncommittedKeys,
    /// The worker's lane.
    pub route: &'a Route,
    /// The route's own staging topic, which is not the lane's in the lane of replays.
    pub staging: &'a str,
    pub topology: &'a Topology,
    pub now: Now,
}

impl KeyCheck<'_> {
    /// Changes the judge's verdict if the drop's key decides it.
    #[inline]
    pub fn check(
        &self,
        record: &impl RecordView,
        contract: &Contract,
        drop: Decoded<'_>,
        verdict: &mut Verdict,
    ) -> Result<KeyOutcome, KeyWait> {
        let Some(drop_id) = contract.drop_id(drop) else {
            let message = "needs a drop_id in its stamp, because it has the header dropgate.idempotent";
            refuse(verdict, Violation::new(Code::StampMissing, "", message));
            return Ok(KeyOutcome::None);
        };
        let ids = self.topology.ids;
        let id = KeyId::of(ids.sink, &contract.name, &drop_id);
        // A producer's own timestamp could make a retry look late.
        let staged_at = (record.broker_timestamp().unwrap_or(self.now.unix_millis) / 1000) as u32;
        let first = self.keys.look_up(id, staged_at)?;
        let body_digest = contract.body_digest(drop);
        let offset = record.offset();
        let source = KeySource {
            is_replay_topic: self.route.is_replay_lane(),
            topic_id: ids.staging.unwrap_or_default(),
            partition: record.partition(),
        };
        // A record that finds its own key is being judged again, perhaps because its copy was lost.
        let Some(first) = first.filter(|first| first.source != source || first.offset != offset) else {
            let agent = AgentId::of(&contract.stamp_text(drop, "agent", Sensitive::Reveal).unwrap_or_default());
            let key = StoredKey { id, body_digest, source: 0, offset, staged_at, agent };
            return Ok(KeyOutcome::New(NewKey { key, source }));
        };
        let origin = self.origin_of(first);
        if first.body_digest == body_digest {
            // It is in the sink, whatever the rules say by now.
            if !verdict.passed() {
                *verdict = Verdict::default();
            }
            return Ok(KeyOutcome::Duplicate(origin.into()));
        }
        let message = format!("needs another drop_id: the drop at {origin} was accepted under it, with another body");
        refuse(verdict, Violation::new(Code::KeyReused, "/stamp/drop_id", message));
        Ok(KeyOutcome::None)
    }

    fn origin_of(&self, first: Accepted) -> Origin {
        let topic = if first.source.is_replay_topic { self.route.replay_target() } else { self.staging };
        Origin { topic: topic.into(), partition: first.source.partition, offset: first.offset }
    }
}

/// The judge's own violations come first.
fn refuse(verdict: &mut Verdict, violation: Violation) {
    if verdict.passed() {
        *verdict = Verdict::refused(vec![violation]);
    }
}
