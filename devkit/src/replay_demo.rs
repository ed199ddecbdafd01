//! The end of the demo: an agent that still writes a retired version, and the one replay that saves its work.

use anyhow::{Result, anyhow};
use dropgate_operator::dlq::{Filter, Fix, Replay};
use dropgate_operator::{Audit, RouteAdmin};
use dropgate_schemas::Violation;
use serde::Serialize;
use serde_json::json;

use crate::reference::Family;

/// The agent's name, which nobody else in the fleet has.
pub(crate) const AGENT: &str = "archivist";
/// The number of its drops.
pub(crate) const DROPS: i32 = 5;

#[derive(Debug, Serialize)]
pub struct ReplayDemo {
    /// The first violation of each of its drops.
    pub refused: Vec<Violation>,
    /// The letters sent by the first replay, and by the same one run again.
    pub replayed: [u64; 2],
    /// The number of records that the sink gained.
    pub landed: u64,
    pub audit: Audit,
}

impl ReplayDemo {
    /// Whether each drop reached the sink exactly once.
    pub fn holds(&self) -> bool {
        let all = DROPS as u64;
        self.refused.len() as u64 == all && self.replayed == [all, 0] && self.landed == all && self.audit.balances()
    }

    /// The drops must have been refused already. `count_landed` waits for the gate, and counts what the sink has gained.
    pub(crate) fn run(admin: &RouteAdmin, count_landed: impl FnOnce() -> Result<u64>) -> Result<Self> {
        let filter = Filter { agents: vec![AGENT.into()], ..Filter::open() };
        let mut letters = admin.letters(&filter)?;
        let mut refused = Vec::new();
        let mut file = String::new();
        while let Some(letter) = letters.next_letter()? {
            if let Some(refusal) = &letter.refusal {
                refused.push(refusal.violations[0].clone());
            }
            let mut exported = json!(letter);
            let record = &mut exported["record"];
            let member_count = record["payload"]["members"].as_array().map_or(0, Vec::len) as i32;
            record["payload"]["family"] =
                json!(Family { family_id: record["document_id"].as_str().unwrap_or_default().into(), member_count });
            file += &format!("{exported}\n");
        }
        let fix = Some(Fix::edits(file.as_bytes()).map_err(|why| anyhow!("the export {why}"))?);
        let replay = Replay { who: "demo".into(), fix, as_contract: Some("step_drop".into()), ..Replay::default() };
        let once = || admin.replay(&filter, &replay, &mut |_| Ok(())).map(|totals| totals.replayed);
        let replayed = [once()?, once()?];
        Ok(Self { refused, replayed, landed: count_landed()?, audit: admin.audit()? })
    }
}
