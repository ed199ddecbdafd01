//! Asks the question on its command line.

use std::time::Duration;

use anyhow::{Result, bail};
use dropgate_consumer::{Asker, Ending};
use dropgate_producer::{Client, Run};
use dropgate_schemas::typed::Utc;
use seam::{ResearchRequest, ResearchStatus};

fn main() -> Result<()> {
    let asker = Asker::<ResearchRequest>::open(&Client::connect()?, Run::new("planner"))?;
    let request = ResearchRequest {
        question: std::env::args().nth(1).unwrap_or_default(),
        allowed_sources: vec!["archive".into()],
        as_of: Utc::now().date_naive(),
    };
    let answer = match asker.ask(&request).wait(Duration::from_secs(60)) {
        Ending::Answered(reply) => reply.body,
        Ending::Refused { violations, .. } => bail!("refused: {}", violations[0]),
        Ending::TimedOut { request } => bail!("no answer yet; the request is {request:?}"),
        Ending::Cancelled => bail!("cancelled"),
    };
    match answer.status {
        ResearchStatus::Complete => {
            for finding in answer.findings {
                println!("found: {}", finding.claim);
            }
        }
        ResearchStatus::Blocked => {
            for question in answer.unanswered {
                println!("still open: {question}");
            }
        }
    }
    Ok(())
}
