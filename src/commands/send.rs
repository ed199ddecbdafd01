//! `send`.

use std::sync::mpsc::{self, Receiver, TryRecvError};
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, bail};
use dropgate_config::Scope;
use dropgate_producer::{AnyDoor, Checks, Client, Outcome, Receipt, RefusedBy, Report, Run, Sending, input};
use serde::Serialize;

use super::check::note_other_branches;
use crate::cli::{Common, SendArgs};
use crate::status::Status;

use crate::output::{Output, count, note, with_violations};

/// The most drops that may be on their way while the first still waits for its verdict.
const MAX_IN_FLIGHT: usize = 50_000;

struct Sent {
    source: String,
    receipt: Receipt,
    at: Instant,
}

#[derive(Serialize)]
struct Reported<'a> {
    source: &'a str,
    ok: bool,
    #[serde(flatten)]
    report: &'a Report,
}

#[derive(Default)]
struct Totals {
    accepted: u64,
    refused: u64,
    undecided: u64,
}

pub fn run(common: &Common, arguments: &SendArgs, out: &mut Output) -> Result<Status> {
    let project = common.project(Scope::DevOrConfigured)?;
    let contract = project.contracts.find(&arguments.input.contract)?;
    let door = AnyDoor::open(&Client::new(project.clone()).on_route(arguments.route.as_deref()), contract)?;
    let mut run = Run::new(&arguments.agent);
    run.run_id = arguments.run_id.clone().unwrap_or(run.run_id);
    let checks = if arguments.unchecked { Checks::AtGate } else { Checks::AtDoor };
    let sending = Sending { key: arguments.key.as_deref().map(str::as_bytes), checks, ..Sending::default() };

    let (sent, waiting) = mpsc::sync_channel(MAX_IN_FLIGHT);
    let (published, totals) = std::thread::scope(|scope| {
        let reporter = scope.spawn(|| report(waiting, arguments.timeout, out));
        let published =
            input::for_each(&arguments.input.files, contract, &project.config.limits, &mut |source, item| {
                let receipt = door.prepare(&run, item, sending).finish().receipt();
                sent.send(Sent { source, receipt, at: Instant::now() }).map_err(|_| anyhow!("the output is closed"))
            });
        drop(sent);
        (published, reporter.join())
    });
    // Each drop's outcome has been printed. This only lets the reports of refusals leave.
    let _ = door.flush().finish(Duration::from_secs(1));
    let Totals { accepted, refused, undecided } = totals.map_err(|_| anyhow!("the output failed"))??;
    if accepted + refused + undecided > 1 {
        note(&format!("{accepted} accepted, {refused} refused"));
    }
    note_other_branches(published?, out)?;
    if undecided > 0 {
        bail!(
            "{} got no verdict. A pending one is staged, and will be judged once a gate runs",
            count(undecided, "drop")
        );
    }
    Ok(Status::success_if(refused == 0))
}

/// Prints the outcomes in the order of the input.
fn report(waiting: Receiver<Sent>, timeout: Duration, out: &mut Output) -> Result<Totals> {
    let mut totals = Totals::default();
    loop {
        let next = waiting.try_recv();
        if matches!(next, Err(TryRecvError::Empty)) {
            out.flush()?;
        }
        let Ok(Sent { source, receipt, at }) = next.or_else(|_| waiting.recv()) else {
            out.flush()?;
            return Ok(totals);
        };
        let mut outcome = receipt.wait(Duration::ZERO);
        if !outcome.is_final() {
            out.flush()?;
            outcome = receipt.wait(timeout.saturating_sub(at.elapsed()));
        }
        match outcome {
            Outcome::Accepted { .. } => totals.accepted += 1,
            Outcome::Refused { .. } => totals.refused += 1,
            _ => totals.undecided += 1,
        }
        let report = &Report::new(outcome, receipt.drop_id());
        let reported = Reported { source: &source, ok: matches!(report.outcome, Outcome::Accepted { .. }), report };
        out.result(&reported, || {
            let (description, violations) = describe(&report.outcome);
            with_violations(format!("{source}: {description}"), violations)
        })?;
    }
}

fn describe(outcome: &Outcome) -> (String, &[dropgate_schemas::Violation]) {
    match outcome {
        Outcome::Accepted { origin, duplicate: true, .. } => (format!("accepted earlier as {origin}"), &[]),
        Outcome::Accepted { origin, warnings, .. } if warnings.is_empty() => (format!("accepted as {origin}"), &[]),
        Outcome::Accepted { origin, warnings, .. } => {
            (format!("accepted as {origin}, with warnings: {}", warnings.join(", ")), &[])
        }
        Outcome::Refused { by: RefusedBy::Door, violations, .. } => ("refused at the door".into(), violations),
        Outcome::Refused { origin, violations, .. } => {
            (format!("refused by the gate, dead letter {}", origin.as_deref().unwrap_or_default()), violations)
        }
        Outcome::Pending { origin, .. } => (format!("pending as {origin}"), &[]),
        Outcome::Unavailable { cause } => (format!("not staged: {cause}"), &[]),
        Outcome::Unknown { cause, .. } => (format!("unknown: {cause}"), &[]),
        Outcome::Cancelled { .. } => ("cancelled".into(), &[]),
    }
}
