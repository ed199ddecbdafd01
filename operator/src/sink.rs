//! Reads the sink.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use chrono::{DateTime, Utc};
use dropgate_bus::{Project, Scan, ScanRange};
use dropgate_config::Route;
use dropgate_records::RecordView;
use dropgate_schemas::{Contract, Sensitive, binding};
use serde::Serialize;

use crate::Key;
use crate::decoder::{Content, Decoded, Decoder};
use crate::dlq::Filter;
use dropgate_consumer::ReadError;
use dropgate_consumer::recent::Recent;

/// The treatment of a drop whose contract, `drop_id` and body were seen before.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Retries {
    Skip,
    Keep,
}

#[derive(Debug, Serialize)]
pub struct SinkRecord {
    /// `None` for a record that did not come through the gate.
    pub origin: Option<String>,
    pub partition: i32,
    pub offset: i64,
    pub timestamp: DateTime<Utc>,
    #[serde(flatten)]
    pub key: Key,
    pub contract: Option<String>,
    pub version: Option<u32>,
    /// The warn-mode rules that it broke.
    pub warnings: Vec<String>,
    /// The operators who have changed it since its agent sent it.
    pub mended_by: Vec<String>,
    /// The number of replays that led to it.
    #[serde(skip)]
    pub replays: u32,
    /// The origin of the drop that it was made from.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parent: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub traceparent: Option<String>,
    #[serde(flatten)]
    pub content: Content,
}

pub struct SinkReader {
    scan: Scan,
    decoder: Decoder,
    sensitive: Sensitive,
    retries: Retries,
    filter: Filter,
    /// By partition, so that what is skipped does not depend on the order in which partitions are fetched.
    seen: HashMap<i32, Recent>,
    /// How many retries have been skipped.
    pub skipped: u64,
}

impl SinkReader {
    pub fn open(
        project: Arc<Project>,
        route: &Route,
        range: ScanRange,
        sensitive: Sensitive,
        retries: Retries,
        filter: Filter,
    ) -> Result<Self, ReadError> {
        let scan = match range {
            ScanRange::Stored if filter.since.is_some() => Scan::open_ranges(
                &project.config,
                &route.sink,
                &Scan::extent_since(&project.config, &route.sink, filter.since)?,
            )?,
            _ => Scan::open(&project.config, &route.sink, range)?,
        };
        Ok(Self {
            scan,
            decoder: Decoder::for_sink(project, route),
            sensitive,
            retries,
            filter,
            seen: HashMap::new(),
            skipped: 0,
        })
    }

    pub fn scan(&self) -> &Scan {
        &self.scan
    }

    fn is_wanted(&mut self, record: &impl RecordView) -> Result<bool, ReadError> {
        let Self { filter, decoder, sensitive, .. } = self;
        if !filter.allows_sink_record(record) {
            return Ok(false);
        }
        let allows = |contract: &Contract, drop: binding::Decoded<'_>| filter.allows_drop(contract, drop, *sensitive);
        Ok(!filter.reads_drops() || decoder.inspect(record, allows)? == Some(true))
    }

    /// The next record that matches. `None` if none came within `wait`, or if the scan is finished.
    pub fn next(&mut self, wait: Duration) -> Result<Option<SinkRecord>, ReadError> {
        while let Some(record) = self.scan.next(wait)? {
            if !self.is_wanted(&record)? {
                continue;
            }
            if self.retries == Retries::Skip {
                let identity = self.decoder.fingerprint(&record)?.map(|drop| drop.identity());
                let seen = self.seen.entry(record.partition()).or_default();
                let is_retry = seen.push(record.offset(), record.size(), identity);
                if is_retry {
                    self.skipped += 1;
                    continue;
                }
            }
            let Decoded { contract, content, .. } = self.decoder.decode(&record, self.sensitive)?;
            return Ok(Some(SinkRecord {
                origin: record.origin().map(|origin| origin.to_string()),
                partition: record.partition(),
                offset: record.offset(),
                timestamp: DateTime::from_timestamp_millis(record.timestamp()).unwrap_or_default(),
                key: self.decoder.key(&record, contract.as_deref(), self.sensitive),
                version: contract.as_ref().map(|contract| contract.version),
                contract: contract.map(|contract| contract.name.clone()),
                warnings: record.warnings(),
                mended_by: record.mended_by(),
                replays: record.lineage().map_or(0, |lineage| lineage.replays),
                parent: record.parent().map(|parent| parent.origin.into()),
                traceparent: record.traceparent().map(Into::into),
                content,
            }));
        }
        Ok(None)
    }
}
