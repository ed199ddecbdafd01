//! The check of the stages' outputs. It reads only the trails that the handlers wrote, and no header.
//!
//! A document's trail is `#NUMBER`. An output's is its input's, followed by `/RUN:INDEX:COUNT`.

use std::collections::{HashMap, HashSet};

use crate::{Flaws, Record};

const STAGES: usize = 3;

#[derive(Debug, Default)]
pub struct PipelineTotals {
    /// The number of documents, and of each stage's outputs.
    pub drops: [usize; STAGES + 1],
}

pub(super) struct Trailed {
    at: (i32, i64),
    key: Vec<u8>,
    trail: String,
}

impl Trailed {
    /// The trail is the record's last field.
    pub fn of(record: &Record) -> Self {
        let trail = record.value.as_deref().unwrap().rsplit(|byte| *byte == b'#').next().unwrap();
        let trail = String::from_utf8(trail.into()).unwrap();
        Self { at: (record.partition, record.offset), key: record.key.clone().unwrap(), trail }
    }

    pub fn document(&self) -> usize {
        self.trail.split('/').next().unwrap().parse().unwrap()
    }

    fn depth(&self) -> usize {
        self.trail.matches('/').count()
    }
}

/// `records` are in each partition's order. The `replayed` documents are not expected in their keys' order.
pub(super) fn check(records: &[Trailed], documents: usize, replayed: &[usize]) -> (PipelineTotals, Flaws) {
    let mut totals = PipelineTotals::default();
    let mut flaws = Flaws::default();
    let mut by_trail = HashMap::new();
    for record in records {
        totals.drops[record.depth()] += 1;
        if by_trail.insert(record.trail.as_str(), record).is_some() {
            flaws.add("in the pipeline's sink twice", record.at);
        }
    }
    for number in (0..documents).filter(|number| !by_trail.contains_key(&*number.to_string())) {
        flaws.add("a lost document", (-1, number as i64));
    }

    let mut steps_by_input = HashMap::<&str, Vec<&str>>::new();
    let mut last_inputs = HashMap::new();
    for output in records {
        let Some((input_trail, step)) = output.trail.rsplit_once('/') else { continue };
        steps_by_input.entry(input_trail).or_default().push(step);
        let Some(input) = by_trail.get(input_trail).filter(|input| input.key == output.key) else {
            flaws.add("an output without an input of its key", output.at);
            continue;
        };
        if !replayed.contains(&output.document()) {
            let last = last_inputs.insert((output.depth(), &output.key), (input.at, output.at));
            if last.is_some_and(|(last_input, last_output)| last_input > input.at || last_output.0 != output.at.0) {
                flaws.add("out of its key's order", output.at);
            }
        }
    }
    for input in records.iter().filter(|record| record.depth() < STAGES) {
        match steps_by_input.get(&*input.trail) {
            None => flaws.add("without outputs", input.at),
            Some(steps) if !is_one_whole_run(steps) => flaws.add("without exactly one run's outputs", input.at),
            Some(_) => {}
        }
    }
    (totals, flaws)
}

fn is_one_whole_run(steps: &[&str]) -> bool {
    let runs = HashSet::<&str>::from_iter(steps.iter().map(|step| step.split(':').next().unwrap()));
    runs.len() == 1
        && steps.iter().enumerate().all(|(index, step)| step.ends_with(&format!(":{index}:{}", steps.len())))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_of_flaw_is_found() {
        let kinds = |trails: &str| {
            let trailed =
                |(offset, trail): (i64, &str)| Trailed { at: (0, offset), key: Vec::new(), trail: trail.into() };
            let (_, flaws) = check(&Vec::from_iter((0..).zip(trails.split(' ')).map(trailed)), 2, &[]);
            Vec::from_iter(flaws.0.into_keys().filter(|kind| *kind != "without outputs"))
        };
        assert_eq!(kinds("0 1 0/a:0:2 0/a:1:2 1/b:0:1"), [""; 0]);
        assert_eq!(kinds("0"), ["a lost document"]);
        assert_eq!(kinds("0 1 1"), ["in the pipeline's sink twice"]);
        assert_eq!(kinds("0 1 2/a:0:1"), ["an output without an input of its key"]);
        assert_eq!(kinds("0 1 1/b:0:1 0/a:0:1"), ["out of its key's order"]);
        for outputs in ["0/a:0:2", "0/a:0:2 0/b:1:2", "0/a:0:1 0/b:0:1", "0/a:1:2 0/a:0:2"] {
            assert_eq!(kinds(&format!("0 1 {outputs}")), ["without exactly one run's outputs"]);
        }
    }
}
