//! What must hold of the topics once all is finished.

use std::collections::BTreeMap;

use dropgate_schemas::Code;

use super::cluster::{Cluster, Nature, SimOutput};

pub fn is_finished(cluster: &Cluster) -> bool {
    (0..cluster.sink.len() as i32).all(|partition| {
        cluster.checkpoint(partition).is_some_and(|checkpoint| {
            let requeued = checkpoint.requeued.map(|requeued| requeued.log.first_unfinished());
            checkpoint.offset == cluster.end(partition) && requeued == Some(cluster.requeued.len() as i64)
        })
    })
}

pub fn check(cluster: &Cluster, is_replayed: bool) -> Result<(), String> {
    let mut outputs = BTreeMap::<_, Vec<SimOutput>>::new();
    let mut last_of_key = BTreeMap::new();
    for (drop, output) in &cluster.staging {
        outputs.entry((drop.partition, drop.offset)).or_default().push(*output);
        if let Some(key) = drop.key.filter(|_| !drop.is_replay)
            && last_of_key.insert((drop.partition, key), drop.offset).is_some_and(|last| last > drop.offset)
        {
            return Err(format!("{drop:?} is out of its key's order"));
        }
    }
    for (partition, drops) in (0..).zip(&cluster.sink) {
        for drop in drops {
            let wanted_letter = match drop.nature {
                Nature::Throws => Some(Code::HandlerFailed),
                Nature::Hangs => Some(Code::HandlerTimedOut),
                Nature::EndsProcess => Some(Code::HandlerCrashed),
                Nature::Unreadable => Some(Code::Unreadable),
                _ => None,
            };
            let letters =
                cluster.letters.iter().filter(|(own, _)| (own.partition, own.offset) == (partition, drop.offset));
            let letters = Vec::from_iter(letters.map(|(_, code)| *code));
            if letters != wanted_letter.as_slice() {
                return Err(format!("{drop:?} has the letters {letters:?}"));
            }
            let is_skipped = matches!(drop.nature, Nature::Retry | Nature::OtherContract);
            let wants_outputs = !is_skipped && (is_replayed || wanted_letter.is_none());
            let found = outputs.remove(&(partition, drop.offset)).unwrap_or_default();
            if if wants_outputs { !is_one_whole_run(&found) } else { !found.is_empty() } {
                return Err(format!("{drop:?} has the outputs {found:?}"));
            }
        }
        let retries = drops.iter().filter(|drop| drop.nature == Nature::Retry).count() as u64;
        let counted =
            cluster.checkpoint(partition).and_then(|checkpoint| checkpoint.stage).map(|stage| stage.without_output);
        if counted != Some(retries) {
            return Err(format!("partition {partition} counts {counted:?} drops without output, of {retries}"));
        }
    }
    Ok(())
}

fn is_one_whole_run(outputs: &[SimOutput]) -> bool {
    outputs.first().is_some_and(|first| {
        outputs.len() == first.count
            && outputs.iter().enumerate().all(|(index, output)| (output.run, output.index) == (first.run, index))
    })
}
