//! `trace`: all that has come of some drops, and all that led to them.
//!
//! One pass over the sinks and the letters finds the matching drops. Each names the root of its chain in a header, so a
//! second pass finds their relatives by headers alone. Only those are kept.

mod node;
mod tree;

use std::collections::BTreeSet;

use chrono::{DateTime, Utc};
use dropgate_bus::{Record, Scan};
use dropgate_config::Route;
use dropgate_records::{Origin, RecordView, header};
use dropgate_schemas::binding::Decoded;
use dropgate_schemas::{Contract, Sensitive};
use foldhash::HashSet;

pub use self::node::{Node, NodeKind};
use crate::AdminError;
use crate::context::RouteContext;
use crate::decoder::Decoder;
use crate::dlq::Filter;
use crate::dlq::letter::Letter;
use crate::dlq::letter_reader::LetterReader;

/// The drops whose stamps have all of these values.
pub struct TraceQuery {
    /// A field of the stamp or a key of its maps, and the value as text.
    pub stamp: Vec<(String, String)>,
    /// The id of one drop or letter. It finds a record whose stamp cannot be read, too.
    pub id: Option<Origin>,
    /// Records that were staged before this are not read.
    pub since: Option<DateTime<Utc>>,
    /// The most records to keep.
    pub limit: usize,
}

pub struct Trace {
    /// Each node comes right before its descendants.
    pub nodes: Vec<Node>,
    /// Whether there were more than the limit.
    pub is_cut: bool,
}

impl TraceQuery {
    fn matches(&self, found: Found<'_>, decoder: &mut Decoder, sensitive: Sensitive) -> Result<bool, AdminError> {
        if self.id.as_ref().is_some_and(|id| !found.has_id(id)) {
            return Ok(false);
        }
        let has_values = |contract: &Contract, drop: Decoded<'_>| {
            self.stamp.iter().all(|(name, text)| contract.stamp_has(drop, name, text, sensitive))
        };
        Ok(self.stamp.is_empty() || decoder.inspect(found.record(), has_values)? == Some(true))
    }
}

#[derive(Clone, Copy)]
enum Found<'a> {
    InSink(&'a Record),
    Letter(&'a Letter),
}

impl<'a> Found<'a> {
    fn record(self) -> &'a Record {
        match self {
            Self::InSink(record) => record,
            Self::Letter(letter) => &letter.record,
        }
    }

    fn has_id(self, id: &Origin) -> bool {
        match self {
            Self::InSink(record) => record.origin().as_ref() == Some(id),
            Self::Letter(letter) => letter.id == *id,
        }
    }

    /// Whether its chain has one of these roots. This runs for every record, so the usual ones cost no allocation.
    fn has_root_among(self, roots: &HashSet<String>) -> bool {
        let record = self.record();
        match (record.parent(), self) {
            (Some(parent), _) => roots.contains(parent.root),
            (None, Self::InSink(_)) if record.header(header::REPLAY).is_none() => record
                .header(header::ORIGIN)
                .and_then(|origin| str::from_utf8(origin).ok())
                .is_some_and(|origin| roots.contains(origin)),
            _ => self.first_origin().is_some_and(|origin| roots.contains(&origin)),
        }
    }

    /// Its origin before any replay.
    fn first_origin(self) -> Option<String> {
        match self {
            Self::InSink(record) => {
                record.lineage().map(|lineage| lineage.first_origin).or_else(|| Some(record.origin()?.to_string()))
            }
            Self::Letter(letter) => letter.refusal.as_ref().map(|refusal| refusal.first_origin.clone()),
        }
    }
}

pub(crate) fn run(context: &RouteContext, query: &TraceQuery) -> Result<Trace, AdminError> {
    let sensitive = context.sensitive;
    let mut nodes = Vec::new();
    let mut is_cut = false;
    let mut keep = |node: Node, nodes: &mut Vec<Node>| {
        is_cut |= nodes.len() == query.limit;
        if !is_cut {
            nodes.push(node);
        }
        !is_cut
    };
    let sources = visit_all(Source::all(context)?, query.since, |route, found, decoder| {
        if !query.matches(found, decoder, sensitive)? {
            return Ok(true);
        }
        Ok(keep(Node::new(route, found, decoder, sensitive, true)?, &mut nodes))
    })?;

    let roots = HashSet::from_iter(nodes.iter().filter_map(|node| node.root.clone()));
    let runs = HashSet::from_iter(nodes.iter().filter_map(|node| node.run_id.clone()));
    let known = HashSet::from_iter(nodes.iter().map(|node| node.position.clone()));
    if nodes.len() < query.limit && !nodes.is_empty() {
        visit_all(sources, query.since, |route, found, decoder| {
            let is_of_run = |contract: &Contract, drop: Decoded<'_>| {
                contract.name != dropgate_bus::Project::REFUSAL_REPORT
                    && contract.stamp_text(drop, "run_id", sensitive).is_some_and(|run| runs.contains(&*run))
            };
            let is_run_event = route.is_built_in() && decoder.inspect(found.record(), is_of_run)? == Some(true);
            if !is_run_event && !found.has_root_among(&roots) {
                return Ok(true);
            }
            let node = Node::new(route, found, decoder, sensitive, false)?;
            Ok(known.contains(&node.position) || keep(node, &mut nodes))
        })?;
    }
    Ok(Trace { nodes: tree::arrange(nodes), is_cut })
}

/// A topic to read.
enum Source {
    Sink(RouteContext),
    Letters(RouteContext),
}

impl Source {
    /// Each route's sink and letters.
    fn all(context: &RouteContext) -> Result<Vec<Self>, AdminError> {
        let mut sources = Vec::new();
        let mut sinks = BTreeSet::new();
        for route in context.config().routes.iter().filter(|route| !route.observes) {
            let of_gates = RouteContext { route: route.clone(), ..context.clone() };
            let of_stages = of_gates.has_stage_letters()?.then(|| of_gates.for_stages());
            sources.extend(sinks.insert(&route.sink).then(|| Self::Sink(of_gates.clone())));
            sources.extend(std::iter::once(of_gates).chain(of_stages).map(Self::Letters));
        }
        Ok(sources)
    }
}

/// Visits the sources' records until `visit` returns false, and gives the sources that had any.
fn visit_all(
    sources: Vec<Source>,
    since: Option<DateTime<Utc>>,
    mut visit: impl FnMut(&Route, Found<'_>, &mut Decoder) -> Result<bool, AdminError>,
) -> Result<Vec<Source>, AdminError> {
    let filter = Filter { since, ..Filter::default() };
    let mut with_records = Vec::new();
    let mut goes_on = true;
    for source in sources {
        let mut has_records = false;
        match &source {
            _ if !goes_on => break,
            Source::Sink(context) => {
                let topic = &context.route.sink;
                let within = since.map(|_| Scan::extent_since(context.config(), topic, since)).transpose()?;
                let mut sink = context.read_within(topic, within.as_ref())?;
                let mut decoder = context.sink_decoder();
                while goes_on && let Some(record) = sink.next()? {
                    has_records = true;
                    goes_on = visit(&context.route, Found::InSink(&record), &mut decoder)?;
                }
            }
            Source::Letters(context) => {
                let mut letters = LetterReader::open_by_ledger(context, &filter)?.without_originals();
                while goes_on && let Some(letter) = letters.next()? {
                    has_records = true;
                    goes_on = visit(&context.route, Found::Letter(&letter), &mut letters.decoder)?;
                }
            }
        }
        with_records.extend(has_records.then_some(source));
    }
    Ok(with_records)
}
