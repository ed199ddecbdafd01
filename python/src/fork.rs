//! A forked child has its parent's Kafka clients but none of their threads, so it must neither use nor close them.

#![expect(
    clippy::disallowed_types,
    reason = "parking_lot keeps its waiting threads in a global table, which a fork would copy in the middle of a change"
)]

use std::cell::RefCell;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{PoisonError, RwLock, RwLockWriteGuard};

use pyo3::prelude::*;

use crate::results::DropgateError;

/// The number of forks between the first process and this one.
static FORKS: AtomicU32 = AtomicU32::new(0);

/// A lock that another thread holds at a fork stays held in the child. So a fork waits for the two kinds of work that
/// take process-wide locks, in this order, since the first needs the second.
pub static OPENING: RwLock<()> = RwLock::new(());
static LOOKING_UP: RwLock<()> = RwLock::new(());

thread_local! {
    static HELD_FOR_FORK: RefCell<Option<[RwLockWriteGuard<'static, ()>; 2]>> = const { RefCell::new(None) };
}

#[pyfunction]
pub fn before_fork(py: Python<'_>) {
    py.detach(|| {
        let guards = [&OPENING, &LOOKING_UP].map(|lock| lock.write().unwrap_or_else(PoisonError::into_inner));
        HELD_FOR_FORK.set(Some(guards));
    });
}

#[pyfunction]
pub fn after_fork() {
    HELD_FOR_FORK.take();
}

/// Python's own hooks would be too late: an earlier one may collect the parent's objects.
pub fn count_forks() {
    extern "C" fn in_child() {
        FORKS.fetch_add(1, Ordering::Relaxed);
    }
    // SAFETY: the handler is async-signal-safe, and the module is never unloaded.
    unsafe { libc::pthread_atfork(None, None, Some(in_child)) };
}

pub fn is_forked() -> bool {
    FORKS.load(Ordering::Relaxed) > 0
}

/// The linker sends every look-up of a host here, librdkafka's too. glibc takes locks in it that a fork does not reset.
#[cfg(target_os = "linux")]
#[unsafe(export_name = "__wrap_getaddrinfo")]
unsafe extern "C" fn look_up(host: *const u8, service: *const u8, hints: *const u8, found: *mut u8) -> i32 {
    unsafe extern "C" {
        fn __real_getaddrinfo(host: *const u8, service: *const u8, hints: *const u8, found: *mut u8) -> i32;
    }
    let _no_fork = LOOKING_UP.read();
    // SAFETY: the arguments are the caller's, for this very function.
    unsafe { __real_getaddrinfo(host, service, hints, found) }
}

/// The linker sends librdkafka's requests for random bytes here. Each of its threads makes one, and OpenSSL would then
/// take a process-wide lock at that thread's start and end.
#[cfg(target_os = "linux")]
#[unsafe(export_name = "__wrap_RAND_priv_bytes")]
unsafe extern "C" fn fill_randomly(buffer: *mut u8, length: i32) -> i32 {
    // SAFETY: the caller's buffer has that length.
    let buffer = unsafe { std::slice::from_raw_parts_mut(buffer.cast(), length as usize) };
    getrandom::fill_uninit(buffer).is_ok().into()
}

/// A value that only the process that made it may use or drop.
pub struct OwnProcess<T> {
    value: Option<T>,
    forks: u32,
}

impl<T> OwnProcess<T> {
    pub fn new(value: T) -> Self {
        Self { value: Some(value), forks: FORKS.load(Ordering::Relaxed) }
    }

    fn is_inherited(&self) -> bool {
        self.forks != FORKS.load(Ordering::Relaxed)
    }

    pub fn get(&self) -> PyResult<&T> {
        self.value.as_ref().filter(|_| !self.is_inherited()).ok_or_else(|| {
            DropgateError::new_err(
                "this was opened before a fork, and its threads stayed in the parent; open a new one in the child",
            )
        })
    }
}

impl<T> Drop for OwnProcess<T> {
    fn drop(&mut self) {
        if self.is_inherited() {
            std::mem::forget(self.value.take());
        }
    }
}
