//! Answers research requests until it is stopped.

use std::time::Duration;

use anyhow::{Result, ensure};
use dropgate_consumer::{Item, Reader, Received};
use dropgate_producer::{Client, DEFAULT_WAIT, Door, Outcome, Run};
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
    let (status, unanswered) = match findings.is_empty() {
        true => (ResearchStatus::Blocked, vec![question.clone()]),
        false => (ResearchStatus::Complete, Vec::new()),
    };
    ResearchReturn { request_id: request.stamp.drop_id, status, findings, unanswered }
}

fn main() -> Result<()> {
    let client = Client::connect()?;
    let mut requests = Reader::<ResearchRequest>::open(&client, "researcher")?;
    let door = Door::<ResearchReturn>::open(&client, Run::new("researcher"))?;
    loop {
        match requests.next(Duration::from_secs(1))? {
            Some(Item::Drop(request)) => {
                // The request counts as finished only once its answer is safe.
                let outcome = door.publish(&research(&request))?.wait(DEFAULT_WAIT);
                ensure!(matches!(outcome, Outcome::Accepted { .. }), "the answer is {outcome:?}");
            }
            Some(Item::Undecodable { reason, .. }) => eprintln!("passed over: {reason}"),
            None => continue,
        }
        requests.finish()?;
    }
}
