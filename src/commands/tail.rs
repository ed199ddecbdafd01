//! `tail`.

use std::time::Duration;

use anyhow::Result;
use dropgate_bus::{Project, ScanRange};
use dropgate_config::Scope;
use dropgate_operator::{Content, Retries, SinkReader};

use crate::Finding;
use crate::cli::{Common, TailArgs};
use crate::output::{Output, count, note};

/// Output waits in its buffer no longer than this.
const WAIT: Duration = Duration::from_millis(20);

const NO_ORIGIN: &str = "(not from the gate)";

pub fn tail(common: &Common, arguments: &TailArgs, out: &mut Output) -> Result<Finding> {
    let (project, reading) = (common.project(Scope::DevOrConfigured)?, &arguments.reading);
    let range = match (arguments.new, arguments.follow) {
        (true, _) => ScanRange::New,
        (_, true) => ScanRange::StoredAndNew,
        _ => ScanRange::Stored,
    };
    let (route, retries) =
        (project.route(reading.route.as_deref(), None)?, if arguments.retries { Retries::Keep } else { Retries::Skip });
    let (mut reader, mut shown) = (SinkReader::open(project.clone(), route, range, reading.sensitive(), retries)?, 0);
    warn_if_trimmed(&project, reader.scan().is_trimmed());
    while !reader.scan().is_finished() && Some(shown) != arguments.limit {
        let Some(record) = reader.next(WAIT)? else {
            out.flush()?;
            continue;
        };
        shown += 1;
        out.result(&record, || {
            let origin = record.origin.as_deref().unwrap_or(NO_ORIGIN);
            let line =
                format!("{origin}  {}  {}", contract(&record.contract, record.version), content(&record.content));
            [line].into_iter().chain(menders(&record.mended_by))
        })?;
    }
    out.flush()?;
    if reader.skipped > 0 {
        note(&format!("skipped {} with a drop_id shown before; --retries shows all", count(reader.skipped, "record")));
    } else if shown == 0 && range == ScanRange::Stored {
        note(&format!("{} is empty; --follow waits for records", route.sink));
    }
    Ok(Finding::AllWell)
}

pub fn contract(name: &Option<String>, version: Option<u32>) -> String {
    name.as_ref().zip(version).map_or("(no contract)".into(), |(name, version)| format!("{name}.v{version}"))
}

pub fn menders(names: &[String]) -> Option<String> {
    (!names.is_empty()).then(|| format!("  mended by {}", names.join(", then ")))
}

fn content(content: &Content) -> String {
    match content {
        Content::Record(json) => json.get().into(),
        Content::Undecoded(why) => format!("(not decoded: {why})"),
    }
}

pub fn warn_if_trimmed(project: &Project, is_trimmed: bool) {
    if is_trimmed && let Some(limit) = project.config.backend.size_limit {
        note(&format!("warning: the embedded broker has dropped this topic's oldest records; it keeps {limit}"));
    }
}
