//! Work that mostly waits for brokers, done on several threads.

use std::panic::resume_unwind;
use std::thread;

const MAX_THREADS: usize = 8;
/// Decoding a record recurses.
const STACK_BYTES: usize = 16 << 20;

/// The result for each item, in their order.
pub(crate) fn in_parallel<T: Sync, R: Send>(items: &[T], work: impl Fn(&T) -> R + Sync) -> Vec<R> {
    let run = |chunk: &[T]| Vec::from_iter(chunk.iter().map(&work));
    thread::scope(|scope| {
        let chunks = items.chunks(items.len().div_ceil(MAX_THREADS).max(1));
        let start =
            |chunk| (chunk, thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, move || run(chunk)));
        let started = Vec::from_iter(chunks.map(start));
        let results = started.into_iter().flat_map(|(chunk, thread)| match thread {
            Ok(thread) => thread.join().unwrap_or_else(|panic| resume_unwind(panic)),
            // The system has no thread to spare.
            Err(_) => run(chunk),
        });
        results.collect()
    })
}
