//! The demo's pipeline of three stages, and the one document that they cannot handle.

use std::collections::BTreeMap;
use std::thread::JoinHandle;
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use dropgate_consumer::{Outputs, Received, Stage, StageError};
use dropgate_operator::RouteAdmin;
use dropgate_operator::stages::{self, StageAudit};
use dropgate_operator::trace::{Node, NodeKind, TraceQuery};
use dropgate_producer::Client;
use dropgate_schemas::typed::{Body, Bytes, Fixed, Utc};
use serde::Serialize;
use sha2::{Digest, Sha256};
use tokio::sync::watch;

use crate::reference::*;

pub(crate) const POISON_DOCUMENT: &str = "doc-unreadable";
/// Each member of a bundle gives a request, a return and a report.
pub(crate) const OUTPUTS_PER_MEMBER: usize = NAMES.len();
const NAMES: [&str; 3] = ["planner", "researcher", "writer"];
const MODEL_TIME: Duration = Duration::from_millis(50);

async fn plan(drop: Received<StepDrop>, out: Outputs) -> Result<()> {
    let StepDropPayload::Carve(bundle) = drop.body.payload else { return Ok(()) };
    for member in bundle.members {
        let allowed_sources = vec!["registry".into(), "archive".into()];
        out.publish(&ResearchRequest { question: member.title, allowed_sources, as_of: Utc::now().date_naive() })?;
    }
    Ok(())
}

async fn research(drop: Received<ResearchRequest>, out: Outputs) -> Result<()> {
    tokio::time::sleep(MODEL_TIME).await;
    ensure!(drop.stamp.document_id.as_deref() != Some(POISON_DOCUMENT), "the model finds no text in this scan");
    let evidence = vec![Evidence { source: "archive".into(), quote: drop.body.question.clone() }];
    Ok(out.publish(&ResearchReturn {
        request_id: drop.stamp.drop_id,
        status: ResearchStatus::Complete,
        findings: vec![Finding { claim: drop.body.question, evidence }],
        unanswered: Vec::new(),
    })?)
}

async fn write(drop: Received<ResearchReturn>, out: Outputs) -> Result<()> {
    let text: String = drop.body.findings.into_iter().map(|finding| finding.claim + "\n").collect();
    let artifact = ResultArtifact::new("report.txt".into(), "text/plain".into(), Fixed(Sha256::digest(&text).into()));
    Ok(out.publish(&ResultArtifact { content: Some(Bytes(text.into())), ..artifact })?)
}

/// The three stages, on a thread of their own.
pub(crate) struct RunningStages {
    stopping: watch::Sender<bool>,
    thread: JoinHandle<Result<(), StageError>>,
}

impl RunningStages {
    pub fn start(client: Client) -> Result<Self> {
        fn stage<T: Body<Stamp: Send> + Send + 'static>(client: &Client, name: &str) -> Stage<T> {
            Stage::new(client, name).backoff(MODEL_TIME)
        }
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build()?;
        let (stopping, is_stopping) = watch::channel(false);
        let run = async move {
            // The wait also ends when the sender is dropped.
            let stopped = async || drop(is_stopping.clone().wait_for(|stopping| *stopping).await);
            let [planner, researcher, writer] = NAMES;
            tokio::try_join!(
                stage(&client, planner).run_until(plan, stopped()),
                stage(&client, researcher).run_until(research, stopped()),
                stage(&client, writer).run_until(write, stopped()),
            )
            .map(drop)
        };
        Ok(Self { stopping, thread: std::thread::spawn(move || runtime.block_on(run)) })
    }

    pub fn has_ended(&self) -> bool {
        self.thread.is_finished()
    }

    pub fn stop(self) -> Result<()> {
        self.stopping.send_replace(true);
        Ok(self.thread.join().map_err(|_| anyhow!("a stage has panicked"))??)
    }
}

#[derive(Debug, Serialize)]
pub struct StageDemo {
    /// By stage.
    pub audits: BTreeMap<&'static str, StageAudit>,
    /// The way of the document that cannot be handled.
    pub poison_trace: Vec<Node>,
}

impl StageDemo {
    pub(crate) fn look(admin: &RouteAdmin) -> Result<Self> {
        let mut audits = BTreeMap::new();
        for name in NAMES {
            audits.insert(name, admin.audit_stage(&stages::find(admin.project(), name, None, None)?)?);
        }
        let query = TraceQuery {
            stamp: vec![("document_id".into(), POISON_DOCUMENT.into())],
            id: None,
            since: None,
            limit: 100,
        };
        Ok(Self { audits, poison_trace: admin.trace(&query)?.nodes })
    }

    /// Whether each input has the outputs of one run, except for the one that is set aside.
    pub fn holds(&self) -> bool {
        self.audits.values().all(|audit| audit.balances() && audit.waiting == 0)
            && self.poison_trace.iter().any(|node| node.kind == NodeKind::SetAside)
    }
}
