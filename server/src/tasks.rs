//! Requests that take long. The page gives each an id, by which it asks for its progress or stops it.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;
use serde::Serialize;

/// The number of tasks that are kept although no request works on them. A stop can arrive before its request does.
const MAX_IDLE_TASKS: usize = 100;

#[derive(Default)]
pub(crate) struct Task {
    is_stopped: AtomicBool,
    progress: Mutex<Progress>,
}

#[derive(Clone, Default, Serialize)]
pub(crate) struct Progress {
    topic: String,
    /// How much of the topic has been read, from 0 to 1.
    share: f64,
}

impl Task {
    /// Notes the progress, and returns whether the work may go on.
    pub fn report(&self, topic: &str, share: f64) -> bool {
        let mut progress = self.progress.lock();
        topic.clone_into(&mut progress.topic);
        progress.share = share;
        !self.is_stopped()
    }

    pub fn progress(&self) -> Progress {
        self.progress.lock().clone()
    }

    fn is_stopped(&self) -> bool {
        self.is_stopped.load(Ordering::Relaxed)
    }

    pub fn stop(&self) {
        self.is_stopped.store(true, Ordering::Relaxed);
    }
}

pub(crate) struct StopOnDrop(pub Arc<Task>);

impl Drop for StopOnDrop {
    fn drop(&mut self) {
        self.0.stop();
    }
}

/// The tasks by their ids, the oldest first.
#[derive(Default)]
pub(crate) struct Tasks(Mutex<VecDeque<(String, Arc<Task>)>>);

impl Tasks {
    pub fn named(&self, id: &str) -> Arc<Task> {
        let mut tasks = self.0.lock();
        if let Some((_, task)) = tasks.iter().find(|(own, _)| own == id) {
            return task.clone();
        }
        if tasks.len() >= MAX_IDLE_TASKS
            && let Some(idle) = tasks.iter().position(|(_, task)| Arc::strong_count(task) == 1)
        {
            tasks.remove(idle);
        }
        let task = Arc::<Task>::default();
        tasks.push_back((id.into(), task.clone()));
        task
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stop_counts_even_if_it_comes_first_and_a_running_task_is_never_forgotten() {
        let tasks = Tasks::default();
        let running = tasks.named("running");
        for number in 0..3 * MAX_IDLE_TASKS {
            tasks.named(&number.to_string());
        }
        assert_eq!(tasks.0.lock().len(), MAX_IDLE_TASKS);
        assert!(running.report("topic", 0.5));
        for id in ["running", "early"] {
            tasks.named(id).stop();
        }
        assert!(!running.report("topic", 0.6) && tasks.named("early").is_stopped());
    }
}
