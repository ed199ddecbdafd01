use std::collections::BTreeMap;
use std::fmt::Display;
use std::time::Duration;

use anyhow::Result;
use dropgate_config::Scope;
use dropgate_devkit::{Demo, DemoEvent, DemoSummary, EMBEDDED_NOTICE, Story};
use dropgate_producer::RefusedBy;

use super::serve::catch_signals;
use crate::Finding;
use crate::cli::Common;
use crate::output::{Output, note};

pub fn run(kafka: Option<&Common>, seconds: Option<u32>, out: &mut Output) -> Result<Finding> {
    let mut signals = catch_signals()?;
    let demo = kafka.map_or_else(Demo::start, |common| Demo::on(common.project(Scope::Configured)?))?;
    let ending = seconds.map_or("Ctrl-C ends it with a summary".into(), |seconds| format!("It runs for {seconds} s"));
    if let Some(pipeline) = &demo.pipeline {
        note(&format!("{EMBEDDED_NOTICE}\n\nWatch it in the console: http://{}", pipeline.http));
    }
    note(&format!("A simulated fleet publishes drops, some of them wrong. {ending}.\n"));
    let time = seconds.map(|seconds| Duration::from_secs(seconds.into()));
    let (summary, story) = demo.run(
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
    story.iter().try_for_each(|story| out.result(story, || story_lines(story)))?;
    Ok(Finding::well_if(summary.balances() && story.is_none_or(|story| story.holds())))
}

fn lines(summary: &DemoSummary) -> Vec<String> {
    let verdict = if summary.balances() {
        "Every drop is where its producer was told, once."
    } else {
        "The books do not balance."
    };
    [
        vec![String::new(), format!("{:>7}  sent", summary.sent)],
        section("in the sink", &summary.sink),
        section("dead letters", &summary.refused_at_gate),
        section("refused at the door, never staged", &summary.refused_at_door),
        vec![String::new(), verdict.into()],
    ]
    .concat()
}

fn story_lines(Story { refused, replayed: [first, second], landed, audit }: &Story) -> Vec<String> {
    let told = [
        String::new(),
        format!("One agent still writes the retired step_drop.v0. Its {} carve drops are dead letters:", refused.len()),
        refused.first().map(|violation| format!("  {violation}")).unwrap_or_default(),
        format!(
            "One replay as step_drop, with a fix that counts each drop's members into its manifest: {first} sent, {landed} in the sink."
        ),
        format!("The same replay again: {second} sent. The audit:"),
    ];
    [told.into(), super::audit::totals(audit, "drops.staging", "")].concat()
}

fn section(title: &str, counts: &BTreeMap<impl Display, usize>) -> Vec<String> {
    let heading = format!("{:>7}  {title}", counts.values().sum::<usize>());
    std::iter::once(heading).chain(counts.iter().map(|(name, count)| format!("{count:>14}  {name}"))).collect()
}
