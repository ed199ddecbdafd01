//! Finding the drop that ends the process.
//!
//! Each commit says which drops may be running. Whoever takes a partition over and finds that mark suspects those drops,
//! and runs fewer of them at a time. After four crashes the suspects run alone, so only the culprit is ever set aside.

use dropgate_records::stage::{LogProgress, LoneCrashes, Running, Suspicion};

/// The number of times that a drop must end the process while it runs alone.
pub(super) const LONE_CRASHES: u32 = 2;
/// The number of crashes after which the suspects run alone.
const SHARED_CRASHES: usize = 4;
/// The most offsets that a first crash puts under suspicion.
const MAX_SUSPECTS: i64 = 50_000;

/// The limit on a partition's drops that run beside others.
pub(super) fn width(suspicion: Suspicion, concurrency: usize) -> usize {
    match suspicion.crashes {
        // Most processes are killed for reasons of their own, so the first crash costs no speed.
        ..=1 => (2 * concurrency).max(1024),
        2 => 32,
        _ => 2,
    }
}

pub(super) fn must_run_alone(suspicion: Suspicion, offset: i64) -> bool {
    suspicion.crashes >= SHARED_CRASHES && offset < suspicion.until
}

/// Counts the crash of the last owner, unless it stopped in order. `end` is that of the partition.
pub(super) fn take_over(progress: &mut LogProgress, end: i64) {
    let first = progress.first_unfinished();
    let earlier = progress.suspicion.filter(|suspicion| first < suspicion.until);
    let suspicion = match progress.running.take() {
        None => earlier,
        Some(Running::Alone(offset)) => {
            let before = progress.lone_crashes.filter(|lone| lone.offset == offset).map_or(0, |lone| lone.count);
            progress.lone_crashes = Some(LoneCrashes { offset, count: before + 1 });
            earlier
        }
        // Nothing was allowed to run.
        Some(Running::Below(until)) if until <= first => earlier,
        Some(Running::Below(until)) => {
            Some(Suspicion { crashes: earlier.map_or(0, |earlier| earlier.crashes) + 1, until })
        }
        Some(Running::Any) => Some(Suspicion { crashes: 1, until: end.min(progress.until + MAX_SUSPECTS) }),
    };
    progress.suspicion = suspicion.filter(|suspicion| first < suspicion.until);
}

#[cfg(test)]
mod tests {
    use super::*;

    fn crash(progress: &mut LogProgress, running: Option<Running>) -> Option<(usize, i64)> {
        progress.running = running;
        take_over(progress, 100);
        progress.suspicion.map(|suspicion| (suspicion.crashes, suspicion.until))
    }

    #[test]
    fn each_crash_narrows_the_suspects_and_a_clean_stop_changes_nothing() {
        let progress = &mut LogProgress::at(10);
        assert_eq!(crash(progress, None), None);
        assert_eq!(crash(progress, Some(Running::Any)), Some((1, 100)));
        assert_eq!(crash(progress, Some(Running::Below(42))), Some((2, 42)));
        assert_eq!(crash(progress, None), Some((2, 42)));
    }

    #[test]
    fn crashes_do_not_add_up_once_their_suspects_are_finished() {
        let progress = &mut LogProgress::at(10);
        crash(progress, Some(Running::Below(20)));
        progress.until = 20;
        assert_eq!(crash(progress, Some(Running::Below(30))), Some((1, 30)));
        assert_eq!(crash(&mut LogProgress::at(100), Some(Running::Any)), None);
    }

    #[test]
    fn lone_crashes_count_for_one_offset() {
        let progress = &mut LogProgress::at(10);
        for (offset, count) in [(10, 1), (10, 2), (11, 1)] {
            crash(progress, Some(Running::Alone(offset)));
            assert_eq!(progress.lone_crashes, Some(LoneCrashes { offset, count }));
        }
    }
}
