//! The end of the demo: an agent that still writes a retired version, and the one replay that saves its work.

use anyhow::{Result, anyhow};
use dropgate_operator::dlq::{Filter, Fix, Replay};
use dropgate_operator::{Audit, RouteAdmin};
use dropgate_schemas::Violation;
use serde::Serialize;
use serde_json::json;

use crate::reference::Family;

/// Nobody else in the fleet has this name.
pub(crate) const AGENT: &str = "archivist";
pub(crate) const BUNDLES: i32 = 5;

#[derive(Debug, Serialize)]
pub struct Story {
    /// Why each of its drops was refused.
    pub refused: Vec<Violation>,
    /// By the first replay, and by the same one run again.
    pub replayed: [u64; 2],
    /// How many more records the sink had afterwards.
    pub landed: u64,
    pub audit: Audit,
}

impl Story {
    pub fn holds(&self) -> bool {
        let all = BUNDLES as u64;
        (self.refused.len() as u64, self.replayed, self.landed) == (all, [all, 0], all) && self.audit.balances()
    }

    /// The drops must have been refused already. `count_landed` waits for the gate, and counts what the sink has gained.
    pub(crate) fn tell(admin: &RouteAdmin, count_landed: impl FnOnce() -> Result<u64>) -> Result<Self> {
        let filter = Filter { agents: vec![AGENT.into()], ..Filter::open() };
        let (mut letters, mut refused, mut file) = (admin.letters(&filter)?, Vec::new(), String::new());
        while let Some(letter) = letters.next_letter()? {
            refused.extend(letter.refusal.iter().map(|refusal| refusal.violations[0].clone()));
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
