//! `tail`.

use std::time::Duration;

use anyhow::Result;
use dropgate_bus::{Project, ScanRange};
use dropgate_config::Scope;
use dropgate_operator::{Content, Retries, SinkReader};

use crate::cli::{Common, TailArgs};
use crate::output::{Output, contract_label, count, mended_by_line, note};
use crate::status::Status;

/// Output waits in its buffer no longer than this.
const FLUSH_INTERVAL: Duration = Duration::from_millis(20);

const NO_ORIGIN: &str = "(not from the gate)";

pub fn tail(common: &Common, arguments: &TailArgs, out: &mut Output) -> Result<Status> {
    let project = common.project(Scope::DevOrConfigured)?;
    let reading = &arguments.reading;
    let range = if arguments.new {
        ScanRange::New
    } else if arguments.follow {
        ScanRange::StoredAndNew
    } else {
        ScanRange::Stored
    };
    let route = project.route(reading.route.as_deref(), None)?;
    let retries = if arguments.retries { Retries::Keep } else { Retries::Skip };
    let filter = arguments.filter.filter();
    let is_narrowed = filter.is_narrowed();
    project.contracts.require_known(&filter.contracts)?;
    let mut reader = SinkReader::open(project.clone(), route, range, reading.sensitive(), retries, filter)?;
    let mut shown = 0;
    warn_if_trimmed(&project, !is_narrowed && reader.scan().is_trimmed());
    while !reader.scan().is_finished() && Some(shown) != arguments.limit {
        let Some(record) = reader.next(FLUSH_INTERVAL)? else {
            out.flush()?;
            continue;
        };
        shown += 1;
        out.result(&record, || {
            let origin = record.origin.as_deref().unwrap_or(NO_ORIGIN);
            let line = format!(
                "{origin}  {}  {}",
                contract_label(record.contract.as_deref(), record.version),
                content(&record.content)
            );
            [line].into_iter().chain(mended_by_line(&record.mended_by))
        })?;
    }
    out.flush()?;
    if reader.skipped > 0 {
        note(&format!(
            "skipped {} with a drop_id and a body shown before; --retries shows all",
            count(reader.skipped, "record")
        ));
    } else if shown == 0 && is_narrowed {
        note(&format!("no record of {} matches", route.sink));
    } else if shown == 0 && range == ScanRange::Stored {
        note(&format!("{} is empty; --follow waits for records", route.sink));
    }
    Ok(Status::Success)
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
