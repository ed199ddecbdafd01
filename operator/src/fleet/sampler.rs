//! Reads who wrote the records in some offsets of a topic: all of them, or a slice of each partition if they are many.

use std::ops::Range;

use dropgate_bus::{Extent, Record};
use dropgate_config::Config;
use dropgate_records::{RecordView, header};
use dropgate_schemas::{Code, SchemaId, Sensitive};

use super::flow::Flow;
use crate::AdminError;
use crate::context::RouteContext;
use crate::decoder::{Decoder, RecordSource};
use crate::dlq::Agent;

/// The size of one sample, going by the records of the last.
const MAX_RECORDS: usize = 10_000;
const MAX_BYTES: usize = 8 << 20;
/// A sample that turns out to be larger than this is started again with fewer records.
const MAX_UNEXPECTED_BYTES: usize = 2 * MAX_BYTES;

/// The part of each partition's offsets that a sample takes.
#[derive(Clone, Copy)]
pub(super) enum End {
    Oldest,
    Newest,
}

pub(super) struct Sampled {
    pub flow: Flow,
    pub partition: i32,
    pub timestamp: i64,
    /// The number of records that it stands for.
    pub weight: f64,
    pub is_over_budget: bool,
}

/// The sampler of one topic.
#[derive(Default)]
pub(super) struct Sampler {
    /// The mean of the last sample.
    record_bytes: usize,
}

impl Sampler {
    pub fn read(
        &mut self,
        context: &RouteContext,
        topic: &str,
        offsets: &Extent,
        end: End,
    ) -> Result<Vec<Sampled>, AdminError> {
        let partitions = offsets.values().filter(|range| !range.is_empty()).count();
        if partitions == 0 {
            return Ok(Vec::new());
        }
        let mut flows = FlowReader { decoder: context.decoder(), unresolved: Vec::new() };
        loop {
            let width = (MAX_RECORDS.min(MAX_BYTES / self.record_bytes.max(1)) / partitions).max(1) as i64;
            let slices = Extent::from_iter(offsets.iter().map(|(partition, all)| (*partition, slice(all, width, end))));
            let mut records = context.read_within(topic, Some(&slices))?;
            let mut sample = Vec::new();
            let mut bytes = 0;
            let is_too_large = |bytes| bytes > MAX_UNEXPECTED_BYTES && width > 1;
            while !is_too_large(bytes)
                && let Some(record) = records.next()?
            {
                bytes += record.size();
                let partition = record.partition();
                sample.push(Sampled {
                    flow: flows.flow_of(&record, context.config()),
                    partition,
                    timestamp: record.timestamp(),
                    weight: length(&offsets[&partition]) / length(&slices[&partition]),
                    is_over_budget: record.header(header::REASON).and_then(code_of) == Some(Code::OverBudget),
                });
            }
            self.record_bytes = bytes.checked_div(sample.len()).unwrap_or(self.record_bytes);
            if !is_too_large(bytes) {
                return Ok(sample);
            }
        }
    }
}

fn slice(all: &Range<i64>, width: i64, end: End) -> Range<i64> {
    match end {
        End::Oldest => all.start..all.end.min(all.start + width),
        End::Newest => all.start.max(all.end - width)..all.end,
    }
}

fn length(offsets: &Range<i64>) -> f64 {
    (offsets.end - offsets.start) as f64
}

fn code_of(text: &[u8]) -> Option<Code> {
    str::from_utf8(text).ok()?.parse().ok()
}

struct FlowReader {
    decoder: Decoder,
    /// The ids for which the registry has failed. Each new try could take seconds.
    unresolved: Vec<SchemaId>,
}

impl FlowReader {
    fn flow_of(&mut self, record: &Record, config: &Config) -> Flow {
        let source = self.source_of(record);
        let stage = || {
            let group = record.parent()?.output?.group;
            config.reader_name(group, group.rsplit('.').next()?).map(String::from)
        };
        Flow {
            agent: Agent::new(source.agent.or_else(stage)).name().map(Into::into),
            contract: source.contract.map(|contract| contract.name.clone()),
        }
    }

    fn source_of(&mut self, record: &Record) -> RecordSource {
        let Ok(Some((id, _))) = record.unframe() else { return RecordSource::default() };
        if self.unresolved.contains(&id) {
            return RecordSource::default();
        }
        self.decoder.identify(record, Sensitive::Mask).unwrap_or_else(|_| {
            self.unresolved.push(id);
            RecordSource::default()
        })
    }
}
