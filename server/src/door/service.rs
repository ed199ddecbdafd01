//! Publishes drops for HTTP and MCP callers, and waits for their verdicts.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use dropgate_bus::{BusError, Project};
use dropgate_producer::{AnyDoor, Client, Draft, OpenError, Receipt, Sending};
use dropgate_schemas::Json;
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::timeout_at;

use super::answer::Answer;
use super::receipts::Receipts;
use super::request::{Format, Parameters};
use super::versions;
use crate::error::ApiError;

/// The least wait for the broker, so that a caller who wants no verdict is told `pending` rather than `unknown`.
const BROKER_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(PartialEq, Eq, Hash)]
struct DoorKey {
    contract: String,
    route: Option<String>,
}

/// One drop of a request.
pub(crate) struct Sent {
    /// Its line, if the body has lines.
    pub line: Option<usize>,
    /// An error is the fault that kept the door from opening.
    pub receipt: Result<Receipt, BusError>,
}

pub(crate) struct HttpDoor {
    current_project: Box<dyn Fn() -> Arc<Project> + Send + Sync>,
    client: Client,
    /// Each opens when it is first used, and again after a reload.
    doors: Mutex<HashMap<DoorKey, AnyDoor>>,
    receipts: Receipts,
    stopping: watch::Receiver<bool>,
}

impl HttpDoor {
    /// `current_project` gives the project with the contracts that are in use at the time of the call.
    pub fn new(
        current_project: impl Fn() -> Arc<Project> + Send + Sync + 'static,
        stopping: watch::Receiver<bool>,
    ) -> Arc<Self> {
        Arc::new(Self {
            client: Client::new(current_project()),
            doors: Mutex::default(),
            receipts: Receipts::default(),
            current_project: Box::new(current_project),
            stopping,
        })
    }

    pub fn project(&self) -> Arc<Project> {
        (self.current_project)()
    }

    /// What is known of a drop now.
    pub fn answer(&self, sent: &Sent) -> Answer {
        let answer = match &sent.receipt {
            Ok(receipt) => Answer::of(receipt, &self.receipts),
            Err(cause) => Answer::unavailable(&cause.to_string()),
        };
        answer.on_line(sent.line)
    }

    /// The drop of a receipt that an earlier answer gave.
    pub fn sent_earlier(&self, receipt: &str) -> Result<Sent, ApiError> {
        let receipt = self.receipts.get(receipt).ok_or(ApiError::UnknownReceipt)?;
        Ok(Sent { line: None, receipt: Ok(receipt) })
    }

    /// Publishes the drops of a body. It may block.
    pub fn send(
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
            let mut draft = Json::parse_from_line(&drop.text, drop.line, limits)
                .map_or_else(|error| Draft::Unreadable(error.into()), Draft::Json);
            if let Ok(door) = &door {
                if parameters.strict {
                    draft = draft.read_as_strict(door.contract());
                }
                draft = parameters.check_agent(door.contract(), draft);
            }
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
        let client = self.client.with_project(self.project());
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

    /// Waits for the verdicts, but not past `wait`, and not once the server stops or `interrupt` ends.
    pub async fn await_verdicts(&self, sent: &[Sent], wait: Duration, interrupt: impl Future<Output = ()>) {
        let receipts = Vec::from_iter(sent.iter().filter_map(|sent| sent.receipt.as_ref().ok()));
        let began = tokio::time::Instant::now();
        let all_settled = async {
            for receipt in &receipts {
                // After a timeout, the receipt's outcome says how far the drop has got.
                let _ = timeout_at(began + wait.max(BROKER_TIMEOUT), receipt.answered()).await;
                let _ = timeout_at(began + wait, receipt.settled()).await;
            }
        };
        let mut stopping = self.stopping.clone();
        tokio::select! {
            biased;
            () = all_settled => {}
            _ = stopping.wait_for(|stopping| *stopping) => receipts.iter().copied().for_each(Receipt::cancel),
            () = interrupt => {}
        }
    }

    /// Gives the broker until `deadline` to take the drops that are still on their way.
    pub fn drain(&self, deadline: Instant) {
        for door in self.doors.lock().values() {
            door.flush().wait(deadline.saturating_duration_since(Instant::now()));
        }
    }
}
