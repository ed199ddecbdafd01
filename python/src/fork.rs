//! A forked child has its parent's Kafka clients but none of their threads, so it must neither use nor close them.

use std::sync::atomic::{AtomicU32, Ordering};

use pyo3::prelude::*;

use crate::results::DropgateError;

static FORKS: AtomicU32 = AtomicU32::new(0);

#[pyfunction]
pub fn after_fork() {
    FORKS.fetch_add(1, Ordering::Relaxed);
}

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
