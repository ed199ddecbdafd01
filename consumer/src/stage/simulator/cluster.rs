//! The topics and the group's offsets.

use dropgate_records::stage::Checkpoint;
use rand::prelude::*;

use crate::stage::core::{AssignedPartition, Assignment, Commit, Outcome, Topics};
use dropgate_schemas::Code;

/// Kafka's default `offset.metadata.max.bytes`.
const MAX_METADATA_BYTES: usize = 4096;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Nature {
    Good,
    /// It fails, or asks for a later run, the first time that a member runs it.
    FailsOnce,
    DefersOnce,
    Throws,
    Hangs,
    EndsProcess,
    Unreadable,
    /// A producer's retry of the drop before it.
    Retry,
    OtherContract,
}

#[derive(Clone, Copy, Debug)]
pub struct SimDrop {
    pub partition: i32,
    pub offset: i64,
    pub key: Option<u64>,
    pub nature: Nature,
    /// The offset of the drop that it repeats, or else its own.
    pub identity: i64,
    pub is_replay: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct SimOutput {
    pub run: u64,
    pub index: usize,
    pub count: usize,
}

pub struct Cluster {
    /// By partition, with gaps in the offsets.
    pub sink: Vec<Vec<SimDrop>>,
    pub requeued: Vec<SimDrop>,
    pub staging: Vec<(SimDrop, SimOutput)>,
    pub letters: Vec<(SimDrop, Code)>,
    pub offsets: Vec<Option<(i64, String)>>,
    pub generation: u64,
}

impl Cluster {
    pub fn new(rng: &mut StdRng, partitions: i32, keys: u64, natures: &[(Nature, u32)]) -> Self {
        let mut partition = |partition| {
            let mut drops: Vec<SimDrop> = Vec::new();
            let mut offset = rng.random_range(0..3);
            for _ in 0..rng.random_range(60..120) {
                let nature = natures.choose_weighted(rng, |(_, weight)| *weight).unwrap().0;
                let key = rng.random_bool(0.9).then(|| rng.random_range(0..keys));
                let drop = SimDrop { partition, offset, key, nature, identity: offset, is_replay: false };
                drops.push(match drops.last().filter(|last| last.nature == Nature::Good) {
                    Some(last) if nature == Nature::Retry => SimDrop { offset, nature, ..*last },
                    _ if nature == Nature::Retry => SimDrop { nature: Nature::Good, ..drop },
                    _ => drop,
                });
                offset += *[1, 1, 1, 2, 70].choose(rng).unwrap();
            }
            drops
        };
        Self {
            sink: (0..partitions).map(&mut partition).collect(),
            requeued: Vec::new(),
            staging: Vec::new(),
            letters: Vec::new(),
            offsets: vec![None; partitions as usize],
            generation: 0,
        }
    }

    /// A transaction's marker follows the last record.
    pub fn end(&self, partition: i32) -> i64 {
        self.sink[partition as usize].last().unwrap().offset + 2
    }

    pub fn checkpoint(&self, partition: i32) -> Option<Checkpoint> {
        self.offsets[partition as usize].as_ref().map(|(offset, metadata)| Checkpoint::parse(*offset, metadata))
    }

    pub fn assignment(&self, partitions: &[i32]) -> Assignment {
        let assigned = |&partition: &i32| AssignedPartition {
            partition,
            committed: self.checkpoint(partition),
            stored: 0..self.end(partition),
        };
        let topics = Topics { requeued: 0..self.requeued.len() as i64, ..Topics::default() };
        Assignment { partitions: partitions.iter().map(assigned).collect(), topics, epoch: 1 }
    }

    pub fn apply(&mut self, commit: &Commit<SimDrop, SimOutput>) {
        for finished in &commit.finished {
            match &*finished.outcome {
                Outcome::Done(outputs) => self.staging.extend(outputs.iter().map(|output| (*finished.input, *output))),
                Outcome::SetAside { failure, .. } => self.letters.push((*finished.input, failure.code)),
            }
        }
        for (partition, checkpoint) in &commit.checkpoints {
            let metadata = checkpoint.metadata();
            assert!(metadata.len() <= MAX_METADATA_BYTES);
            self.offsets[*partition as usize] = Some((checkpoint.offset, metadata));
        }
    }
}
