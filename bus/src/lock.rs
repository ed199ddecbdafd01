use std::sync::{Mutex, MutexGuard, PoisonError};

/// A panic on one thread must not spread to each other that shares a value with it.
pub fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
