//! Reads the dead letters.

use std::sync::Arc;
use std::time::Duration;

use dropgate_bus::{Project, Refusal, Route, Scan, ScanRange, header};
use dropgate_schemas::{Code, Sensitive};
use serde::Serialize;

use crate::ReadError;
use crate::decoder::{Content, Decoder};

#[derive(Debug, Serialize)]
pub struct DeadLetter {
    /// Where it stood in staging, which is also its id. A record that the gate did not write has no origin or refusal.
    pub origin: Option<String>,
    pub reason: Option<Code>,
    pub partition: i32,
    pub offset: i64,
    #[serde(flatten)]
    pub refusal: Option<Refusal>,
    #[serde(flatten)]
    pub content: Content,
}

pub struct DeadLetters {
    scan: Scan,
    decoder: Decoder,
}

impl DeadLetters {
    pub fn open(
        project: Arc<Project>,
        route: &Route,
        range: ScanRange,
        sensitive: Sensitive,
    ) -> Result<Self, ReadError> {
        Ok(Self {
            scan: Scan::open(&project.config, &route.dead, range)?,
            decoder: Decoder::new(project, &route.staging, sensitive),
        })
    }

    pub fn scan(&self) -> &Scan {
        &self.scan
    }

    /// The next letter. `None` if none came within `wait`, or if the scan is finished.
    pub fn next(&mut self, wait: Duration) -> Result<Option<DeadLetter>, ReadError> {
        let Some(record) = self.scan.next(wait)? else { return Ok(None) };
        let refusal: Option<Refusal> =
            record.header(header::REFUSAL).and_then(|json| serde_json::from_slice(json).ok());
        let reason = refusal.as_ref().and_then(|refusal| Some(refusal.violations.first()?.code));
        let content = match &refusal {
            Some(Refusal { truncated: true, .. }) => {
                Content::Undecoded("the record did not fit its letter; it is in staging, at the origin".into())
            }
            _ => self.decoder.decode(&record)?.content,
        };
        let origin = record.origin().map(|origin| origin.to_string());
        Ok(Some(DeadLetter {
            origin,
            reason,
            partition: record.partition(),
            offset: record.offset(),
            refusal,
            content,
        }))
    }
}
