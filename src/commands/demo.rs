//! `demo`.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Result, ensure};
use dropgate_config::Scope;
use dropgate_devkit::{Demo, DemoEvent, DemoResult, DemoSummary, EMBEDDED_NOTICE, ReplayDemo, StageDemo};
use dropgate_operator::stages::StageAudit;
use dropgate_producer::RefusedBy;

use super::serve::catch_signals;
use crate::cli::Common;
use crate::output::{Output, note};
use crate::status::Status;

pub fn run(
    common: &Common,
    is_on_kafka: bool,
    listen: Option<SocketAddr>,
    seconds: Option<u32>,
    out: &mut Output,
) -> Result<Status> {
    let mut signals = catch_signals()?;
    ensure!(
        is_on_kafka || common.config.is_none() && common.brokers.is_none() && common.contracts.is_none(),
        "the demo has its own broker and contracts, so --config, --brokers and --contracts need --kafka; \
        for your own contracts, run `dropgate dev`"
    );
    let demo = if is_on_kafka { Demo::on(common.project(Scope::Configured)?)? } else { Demo::start(listen)? };
    let duration_note =
        seconds.map_or("Ctrl-C ends it with a summary".into(), |seconds| format!("It runs for {seconds} s"));
    if let Some(pipeline) = &demo.pipeline {
        note(&format!("{EMBEDDED_NOTICE}\n\nWatch it in the console: http://{}", pipeline.http));
    }
    note(&format!(
        "A simulated fleet publishes drops, some of them wrong, and three stages work on them. {duration_note}.\n"
    ));
    let time = seconds.map(|seconds| Duration::from_secs(seconds.into()));
    let DemoResult { summary, stages, replay } = demo.run(
        time,
        || signals.pending().next().is_some(),
        |event| match event {
            DemoEvent::Refused(RefusedBy::Door, violation) => note(&format!("door refused  {violation}")),
            DemoEvent::Refused(RefusedBy::Gate, violation) => note(&format!("gate refused  {violation}")),
            DemoEvent::Progress(so_far) => note(&format!(
                "{:>7} sent {:>7} in the sink {:>5} dead letters",
                so_far.sent,
                so_far.in_sink(),
                so_far.dead_letters
            )),
        },
    )?;
    out.result(&summary, || lines(&summary))?;
    if let Some(stages) = &stages {
        out.result(stages, || stage_lines(stages))?;
    }
    if let Some(replay) = &replay {
        out.result(replay, || replay_lines(replay))?;
    }
    Ok(Status::success_if(
        summary.balances() && stages.is_none_or(|stages| stages.holds()) && replay.is_none_or(|replay| replay.holds()),
    ))
}

fn lines(summary: &DemoSummary) -> Vec<String> {
    let conclusion = if summary.balances() {
        "Every drop is where its producer was told, once."
    } else {
        "Some drops are not where their producers were told."
    };
    [
        vec![
            String::new(),
            format!("{:>7}  sent", summary.sent),
            format!("{:>7}  made by the stages", summary.from_stages),
        ],
        section("in the sink", &summary.sink),
        section("dead letters", &summary.refused_at_gate),
        section("refused at the door, never staged", &summary.refused_at_door),
        vec![String::new(), conclusion.into()],
    ]
    .concat()
}

fn stage_lines(StageDemo { audits, poison_trace }: &StageDemo) -> Vec<String> {
    let mut lines = vec![String::new(), "The three stages, as `audit --stage` finds them:".into()];
    for (name, audit) in audits {
        let StageAudit { inputs, done, set_aside, waiting, .. } = audit;
        let flaws = if audit.balances() { "" } else { ", and discrepancies" };
        lines.push(format!("  {name}: {inputs} inputs, {done} done, {set_aside} set aside, {waiting} waiting{flaws}"));
    }
    lines.push("One document cannot be read, and has held up no other. `trace` shows its way:".into());
    lines.extend(poison_trace.iter().map(|node| format!("  {}", super::trace::line(node))));
    lines
}

fn replay_lines(ReplayDemo { refused, replayed: [first, second], landed, audit }: &ReplayDemo) -> Vec<String> {
    let lines = [
        String::new(),
        format!("One agent still writes the retired step_drop.v0. Its {} carve drops are dead letters:", refused.len()),
        refused.first().map(|violation| format!("  {violation}")).unwrap_or_default(),
        format!(
            "One replay as step_drop, with a fix that counts each drop's members into its manifest: {first} sent, {landed} in the sink."
        ),
        format!("The same replay again: {second} sent. The audit:"),
    ];
    [lines.into(), super::audit::totals(audit, "drops.staging", "")].concat()
}

fn section(title: &str, counts: &BTreeMap<impl Display, usize>) -> Vec<String> {
    let heading = format!("{:>7}  {title}", counts.values().sum::<usize>());
    std::iter::once(heading).chain(counts.iter().map(|(name, count)| format!("{count:>14}  {name}"))).collect()
}
