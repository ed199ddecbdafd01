//! The program's allocator.

use std::thread;
use std::time::Duration;

const RELEASE_INTERVAL: Duration = Duration::from_secs(1);

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Gives freed memory back to the system from now on. By itself, mimalloc does so only while the program is busy.
pub fn keep_releasing_memory() {
    thread::spawn(|| {
        loop {
            thread::sleep(RELEASE_INTERVAL);
            mimalloc::collect(true);
        }
    });
}
