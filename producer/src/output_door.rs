//! The door for a stage's outputs. It stamps and judges them, and the stage writes them in its own transaction.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use dropgate_bus::TopicSettings;
use dropgate_schemas::{Code, Contract, Judge, Refused, Violation};
use parking_lot::Mutex;
use rand::prelude::*;

use crate::binding::Binding;
use crate::client::Client;
use crate::draft::Draft;
use crate::error::OpenError;
use crate::output_refusals::{OutputRefusal, RefusingDoor, ReportQueue};
use crate::refusals::RefusalReporter;
use crate::run::Run;
use crate::sending::Sending;
use crate::staging::{StagingRecord, StagingWriter};
use crate::terms::{Clearance, TermsWatch};

/// A handler calls [`seal`](Self::seal), which never waits. All that needs Kafka is left to the stage's own thread.
#[doc(hidden)]
pub struct OutputDoor {
    client: Client,
    is_route_named: bool,
    /// The folder's contract, or else the generated one.
    contract: Arc<Contract>,
    /// Those that no handler is using. Handlers on several threads seal at once.
    #[expect(clippy::vec_box, reason = "a sealer is large, and is moved for each drop")]
    idle_sealers: Mutex<Vec<Box<Sealer>>>,
    opened: OnceLock<Opened>,
    /// The staging topic's `max.message.bytes`, once that has been read.
    max_bytes: AtomicUsize,
    refusals: OnceLock<ReportQueue>,
}

struct Sealer {
    judge: Judge,
    /// For `drop_id`s, without a system call for each. A stage is never used after a fork, which would repeat them.
    random: StdRng,
}

struct Opened {
    binding: Binding,
    staging: String,
    watch: TermsWatch,
}

/// Whether a door's drops may be written now.
#[doc(hidden)]
pub enum Destination<'a> {
    Open {
        staging: &'a str,
        schema_id: u32,
    },
    /// The reason why they must wait.
    Held(Arc<str>),
}

impl OutputDoor {
    /// Fails if the client's folder has no route for the contract. Without a `route` it prefers the client's.
    pub fn new(client: &Client, generated: &Contract, route: Option<&str>) -> Result<Self, OpenError> {
        let mut client = if route.is_some() { client.on_route(route) } else { client.clone() };
        let contract = match client.logs_for(generated) {
            Some(_) => generated.to_shared(),
            None => {
                let contract = client.contract_like(generated)?.clone();
                if route.is_none() && client.route_of(&contract).is_err() {
                    client = client.on_route(None);
                }
                client.route_of(&contract)?;
                contract
            }
        };
        Ok(Self {
            idle_sealers: Mutex::default(),
            client,
            is_route_named: route.is_some(),
            contract,
            opened: OnceLock::new(),
            max_bytes: usize::MAX.into(),
            refusals: OnceLock::new(),
        })
    }

    /// Stamps and judges a drop. Its frame may lack the schema id: see [`StagingRecord::under_id`].
    pub fn seal(&self, run: &Run, draft: Draft<'_>, sending: Sending<'_>) -> Result<StagingRecord, Refused> {
        let terms = self.opened.get().map(|opened| opened.watch.terms());
        let contract = terms.as_ref().map_or(&self.contract, |terms| &terms.contract);
        let schema_id = match terms.as_ref().map(|terms| &terms.clearance) {
            Some(Clearance::Send(id)) => *id,
            _ => StagingRecord::NO_ID,
        };
        let refused = |violations| Refused { contract: contract.to_string(), violations };
        let idle = self.idle_sealers.lock().pop();
        let mut sealer = idle.unwrap_or_else(|| {
            Box::new(Sealer { judge: Judge::new(self.client.project.config.limits), random: rand::make_rng() })
        });
        let random_id = Some(uuid::Builder::from_random_bytes(sealer.random.random()).into_uuid());
        let admitted = draft.admit(contract, &mut sealer.judge, run, Sending { random_id, ..sending });
        self.idle_sealers.lock().push(sealer);
        let record = admitted.map_err(refused)?.to_record(schema_id);
        self.check_size(&record).map_err(|violation| refused(vec![violation]))?;
        Ok(record)
    }

    /// Fails for a record that staging may not take. A broker would fail the whole transaction for it.
    pub fn check_size(&self, record: &StagingRecord) -> Result<(), Violation> {
        let size = record.size();
        let max_bytes = self.max_bytes.load(Ordering::Relaxed);
        if (TopicSettings { max_bytes, ..TopicSettings::default() }).surely_fits(size) {
            return Ok(());
        }
        let message = format!("needs to fit the staging topic's max.message.bytes, {max_bytes}; it has {size} bytes");
        Err(Violation::new(Code::LimitExceeded, "", message))
    }

    pub fn set_staging_settings(&self, settings: &TopicSettings) {
        self.max_bytes.store(settings.max_bytes, Ordering::Relaxed);
    }

    /// The first call waits for Kafka.
    pub fn destination(&self) -> Result<Destination<'_>, OpenError> {
        let opened = self.opened()?;
        match opened.watch.clearance() {
            Clearance::Send(schema_id) => Ok(Destination::Open { staging: &opened.staging, schema_id }),
            Clearance::Wait(cause) => Ok(Destination::Held(cause)),
            Clearance::Stop(conflict) => Err(Arc::unwrap_or_clone(conflict).into()),
        }
    }

    /// Reports a refusal as any door does, without waiting.
    ///
    /// That opens the door. So a stage whose outputs are all refused still learns of a rule that the gates have loosened.
    pub fn report_refusal(self: &Arc<Self>, run: &Run, violations: &[Violation]) {
        let refusal = OutputRefusal { door: self.clone(), run: run.clone(), violations: violations.to_vec() };
        self.refusals.get_or_init(ReportQueue::start).push(refusal);
    }

    /// Waits a moment for the reports so far, since the process may end next.
    pub fn flush_reports(&self) {
        if let Some(queue) = self.refusals.get() {
            queue.flush();
        }
    }

    fn opened(&self) -> Result<&Opened, OpenError> {
        if let Some(opened) = self.opened.get() {
            return Ok(opened);
        }
        let opened = self.open()?;
        Ok(self.opened.get_or_init(|| opened))
    }

    fn open(&self) -> Result<Opened, OpenError> {
        let bind = if self.is_route_named { Client::bind } else { Client::bind_reply };
        let binding = bind(&self.client, &self.contract)?;
        let watch = TermsWatch::begin(&binding.client, &binding.contract)?.finish_opening()?;
        Ok(Opened { staging: binding.client.route_of(&binding.contract)?.staging.clone(), watch, binding })
    }
}

impl RefusingDoor for OutputDoor {
    fn contract(&self) -> &Contract {
        &self.contract
    }

    fn open_reporter(&self) -> anyhow::Result<RefusalReporter> {
        let Opened { binding, staging, .. } = self.opened()?;
        let project = &binding.client.project;
        let writer = StagingWriter::open(&project.config, staging, &TopicSettings::default())?;
        RefusalReporter::open(project, &binding.client.route_of(&binding.contract)?.name, &writer)
    }
}
