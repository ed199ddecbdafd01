//! Answers research requests until it is stopped. It uses the async API, and the planner the blocking one.

use anyhow::{Result, ensure};
use dropgate_consumer::aio::Reader;
use dropgate_consumer::{Item, Received};
use dropgate_producer::{Outcome, Run, aio};
use seam::{Evidence, Finding, ResearchRequest, ResearchReturn, ResearchStatus};

const ARCHIVE: [&str; 2] = ["The lease runs for five years.", "The deed names two owners."];

fn research(request: &Received<ResearchRequest>) -> ResearchReturn {
    let question = &request.body.question;
    let words = || question.split(|letter: char| !letter.is_alphabetic()).filter(|word| word.len() > 3);
    let finding = |quote: &str| Finding {
        claim: quote.into(),
        evidence: vec![Evidence { source: "archive".into(), quote: quote.into() }],
    };
    let findings: Vec<_> =
        ARCHIVE.into_iter().filter(|quote| words().any(|word| quote.contains(word))).map(finding).collect();
    let is_blocked = findings.is_empty();
    let status = if is_blocked { ResearchStatus::Blocked } else { ResearchStatus::Complete };
    let unanswered = if is_blocked { vec![question.clone()] } else { Vec::new() };
    ResearchReturn { request_id: request.stamp.drop_id, status, findings, unanswered }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let client = aio::connect().await?;
    let mut requests = Reader::<ResearchRequest>::open(&client, "researcher").await?;
    let door = aio::Door::<ResearchReturn>::open(&client, Run::new("researcher")).await?;
    loop {
        match requests.recv().await? {
            Item::Drop(request) => {
                // The request counts as finished only once its answer is safe.
                let outcome = door.publish(&research(&request)).await?.await;
                ensure!(matches!(outcome, Outcome::Accepted { .. }), "the answer is {outcome:?}");
            }
            Item::Undecodable { reason, .. } => eprintln!("passed over: {reason}"),
        }
        requests.finish()?;
    }
}
