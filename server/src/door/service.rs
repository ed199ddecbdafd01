//! Publishes drops for HTTP callers, and waits for their verdicts.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use dropgate_bus::BusError;
use dropgate_gate::Monitor;
use dropgate_producer::{AnyDoor, Client, Draft, OpenError, Receipt, Sending};
use dropgate_schemas::Json;
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::timeout_at;

use super::receipts::Receipts;
use super::request::{Format, Parameters};
use super::versions;
use crate::error::ApiError;
use crate::http::Caller;

/// The least wait for the broker, so that a caller who wants no verdict is told `pending` rather than `unknown`.
const BROKER_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(PartialEq, Eq, Hash)]
struct DoorKey {
    contract: String,
    route: Option<String>,
}

/// One drop of a request.
pub(super) struct Sent {
    /// Its line, if the body has lines.
    pub line: Option<usize>,
    /// An error is the fault that kept the door from opening.
    pub receipt: Result<Receipt, BusError>,
}

pub(crate) struct HttpDoor {
    pub(super) monitor: Monitor,
    client: Client,
    /// Each opens when it is first used, and again after a reload.
    doors: Mutex<HashMap<DoorKey, AnyDoor>>,
    pub(super) receipts: Receipts,
    stopping: watch::Receiver<bool>,
}

impl HttpDoor {
    pub fn new(monitor: Monitor, stopping: watch::Receiver<bool>) -> Arc<Self> {
        Arc::new(Self {
            client: Client::new(monitor.project()),
            doors: Mutex::default(),
            receipts: Receipts::default(),
            monitor,
            stopping,
        })
    }

    /// Publishes the drops of a body. It may block.
    pub(super) fn send(
        &self,
        contract: &str,
        parameters: &Parameters,
        format: Format,
        body: &[u8],
    ) -> Result<Vec<Sent>, ApiError> {
        let limits = &self.client.project.config.limits;
        let drops = format.split(body, limits)?;
        let door = self.door(contract, parameters.route.as_deref())?;
        let run = parameters.run();
        let mut sent = Vec::with_capacity(drops.len());
        for (drop, idempotency_key) in drops.iter().zip(parameters.idempotency_keys(format, &drops)) {
            let sending = Sending {
                key: parameters.key.as_deref().map(str::as_bytes),
                idempotency_key: idempotency_key.as_deref(),
                traceparent: parameters.traceparent.as_deref(),
                ..Sending::default()
            };
            let draft = Json::parse_from_line(&drop.text, drop.line, limits)
                .map_or_else(|error| Draft::Unreadable(error.into()), Draft::Json);
            let receipt = door.as_ref().map(|door| door.prepare(&run, draft, sending).finish().receipt());
            sent.push(Sent {
                line: (format == Format::Lines).then_some(drop.line),
                receipt: receipt.map_err(BusError::clone),
            });
        }
        Ok(sent)
    }

    /// The outer error is the request's fault, and the inner one the system's.
    fn door(&self, contract: &str, route: Option<&str>) -> Result<Result<AnyDoor, BusError>, ApiError> {
        let client = self.client.with_project(self.monitor.project());
        let contract = &versions::resolve(&client.project, contract, route).map_err(ApiError::UnknownContract)?;
        let key = DoorKey { contract: contract.to_string(), route: route.map(Into::into) };
        if let Some(door) = self.doors.lock().get(&key).filter(|door| Arc::ptr_eq(contract, door.contract())) {
            return Ok(Ok(door.clone()));
        }
        match AnyDoor::open(&client.on_route(route), contract) {
            Ok(door) => {
                self.doors.lock().insert(key, door.clone());
                Ok(Ok(door))
            }
            Err(OpenError::Bus(cause)) => Ok(Err(cause)),
            Err(OpenError::IdConflict(conflict)) => Ok(Err(BusError::failed("open a door", conflict))),
            Err(error) => Err(ApiError::NoDoor(error)),
        }
    }

    /// Waits for the verdicts, but not past `wait`, and not once the gate stops or needs the connection.
    pub(super) async fn await_verdicts(
        &self,
        receipts: impl Iterator<Item = &Receipt> + Clone,
        wait: Duration,
        caller: &Caller,
    ) {
        let began = tokio::time::Instant::now();
        let awaited = receipts.clone();
        let all_settled = async move {
            for receipt in awaited {
                // After a timeout, the receipt's outcome says how far the drop has got.
                let _ = timeout_at(began + wait.max(BROKER_TIMEOUT), receipt.answered()).await;
                let _ = timeout_at(began + wait, receipt.settled()).await;
            }
        };
        let mut stopping = self.stopping.clone();
        tokio::select! {
            biased;
            () = all_settled => {}
            _ = stopping.wait_for(|stopping| *stopping) => receipts.for_each(Receipt::cancel),
            () = caller.until_displaced() => {}
        }
    }

    /// Gives the broker until `deadline` to take the drops that are still on their way.
    pub fn drain(&self, deadline: Instant) {
        for door in self.doors.lock().values() {
            door.flush().wait(deadline.saturating_duration_since(Instant::now()));
        }
    }
}
