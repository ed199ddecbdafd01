//! A door's way to staging. Drops of a version that the gates would still refuse wait here, in order.
//!
//! In staging they would have to become dead letters, or hold up every other producer's drops.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use dropgate_bus::Delivery;
use parking_lot::Mutex;

use crate::connection::Connection;
use crate::drop_state::DropState;
use crate::outcome::Outcome;
use crate::staging::{QueueFull, StagingRecord};
use crate::terms::{Clearance, TermsWatch};

const MAX_HELD_DROPS: usize = 100_000;
const MAX_HELD_BYTES: usize = 64 << 20;
/// The time after which a held drop ends as unavailable.
const MAX_HOLD: Duration = Duration::from_hours(1);
const EXPIRY_INTERVAL: Duration = Duration::from_secs(1);
const FULL_QUEUE_PAUSE: Duration = Duration::from_millis(5);

type OnDelivery = Box<dyn FnOnce(Delivery) + Send + Sync>;

struct HeldDrop {
    record: StagingRecord,
    /// Shared, because a producer whose queue is full drops the callback that it was given.
    on_delivery: Arc<Mutex<Option<OnDelivery>>>,
    since: Instant,
}

impl HeldDrop {
    fn reporter(&self) -> impl FnOnce(Delivery) + Send + Sync + 'static {
        let shared = self.on_delivery.clone();
        move |delivery| {
            let on_delivery = shared.lock().take();
            if let Some(on_delivery) = on_delivery {
                on_delivery(delivery);
            }
        }
    }
}

/// While it has drops, one thread works on releasing them.
#[derive(Default)]
struct Held {
    drops: VecDeque<HeldDrop>,
    bytes: usize,
}

pub(crate) struct Outlet {
    pub watch: TermsWatch,
    connection: Arc<Connection>,
    held: Mutex<Held>,
}

impl Outlet {
    pub fn new(watch: TermsWatch, connection: Arc<Connection>) -> Arc<Self> {
        Arc::new(Self { watch, connection, held: Mutex::default() })
    }

    /// Never blocks. Unless there is no room, `on_delivery` is called exactly once.
    pub fn try_send(
        self: &Arc<Self>,
        record: &StagingRecord,
        state: &DropState,
        on_delivery: impl FnOnce(Delivery) + Send + Sync + 'static,
    ) -> Result<(), QueueFull> {
        let mut held = self.held.lock();
        let clearance = self.watch.clearance();
        if held.drops.is_empty()
            && let Clearance::Send(schema_id) = clearance
        {
            drop(held);
            return self.connection.writer.try_send(&record.under_id(schema_id), on_delivery);
        }
        if held.drops.len() >= MAX_HELD_DROPS || held.bytes >= MAX_HELD_BYTES {
            return Err(QueueFull);
        }
        if let Clearance::Wait(cause) = clearance {
            state.update(Outcome::Unknown { cause: cause.to_string(), retry_safe: state.retry_safe });
        }
        if held.drops.is_empty() {
            let outlet = self.clone();
            std::thread::spawn(move || outlet.release_all());
        }
        held.bytes += record.size();
        let on_delivery = Arc::new(Mutex::new(Some(Box::new(on_delivery) as OnDelivery)));
        held.drops.push_back(HeldDrop { record: record.clone(), on_delivery, since: Instant::now() });
        Ok(())
    }

    /// The reason why drops are held, if any are.
    pub fn hold_cause(&self) -> Option<String> {
        let is_holding = !self.held.lock().drops.is_empty();
        match self.watch.clearance() {
            Clearance::Wait(cause) if is_holding => Some(cause.to_string()),
            _ => None,
        }
    }

    fn release_all(&self) {
        loop {
            let mut held = self.held.lock();
            let Some(first) = held.drops.front() else { return };
            match self.watch.clearance() {
                Clearance::Send(schema_id) => {
                    if self.connection.writer.try_send(&first.record.under_id(schema_id), first.reporter()).is_err() {
                        drop(held);
                        std::thread::sleep(FULL_QUEUE_PAUSE);
                        continue;
                    }
                }
                Clearance::Wait(_) if first.since.elapsed() < MAX_HOLD => {
                    drop(held);
                    self.watch.await_change(EXPIRY_INTERVAL);
                    continue;
                }
                Clearance::Wait(cause) => first.reporter()(Delivery::Failed(cause.to_string())),
                Clearance::Stop(conflict) => first.reporter()(Delivery::Failed(conflict.to_string())),
            }
            held.bytes -= first.record.size();
            held.drops.pop_front();
            if held.drops.is_empty() {
                return;
            }
        }
    }
}
