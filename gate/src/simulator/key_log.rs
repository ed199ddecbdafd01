//! The model of a gate's two readers of the log of keys. Each lags by its own random amount.

use std::sync::Arc;

use parking_lot::Mutex;
use rand::prelude::*;

use super::cluster::Cluster;
use super::transactions::{Log, Visibility};
use crate::core::KeyMemory;

pub(super) struct KeyReaders {
    pub memory: Arc<Mutex<KeyMemory>>,
    /// The position of the `read_uncommitted` reader, which starts once the other has caught up.
    written: Option<usize>,
}

impl KeyReaders {
    pub fn new(cluster: &mut Cluster) -> Self {
        let memory = KeyMemory::new(&cluster.project().config.routes[0], cluster.rng.random());
        Self { memory: Arc::new(memory.into()), written: None }
    }

    pub fn advance(&mut self, cluster: &mut Cluster) {
        let mut memory = self.memory.lock();
        if cluster.strikes(cluster.plan.rates.failure / 4.0) {
            self.written = None;
            return memory.on_interrupted(Some("the connection is cut".into()));
        }
        let log = cluster.transactions.outputs(Log::Keys(0));
        let batch_at = |offset: usize| log[offset].keys.as_ref().expect("the log has only batches");
        if cluster.rng.random_bool(0.4) {
            let mut offset = memory.settled_offset() as usize;
            while let Some(output) = log.get(offset).filter(|output| !matches!(output.visibility, Visibility::Open(_)))
            {
                if output.visibility == Visibility::Committed {
                    memory.on_committed(offset as i64, batch_at(offset));
                }
                offset += 1;
            }
            memory.on_caught_up(offset as i64);
            self.written.get_or_insert(offset);
        }
        while let Some(offset) = self.written.filter(|offset| *offset < log.len())
            && cluster.rng.random_bool(0.6)
        {
            memory.on_written(offset as i64, batch_at(offset));
            self.written = Some(offset + 1);
        }
    }
}
