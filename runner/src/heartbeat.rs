//! The `run_started` events that show that a run is alive.

use std::time::{Duration, Instant};

use chrono::{DateTime, SubsecRound, Utc};
use dropgate_producer::built_in::RunStarted;

use crate::Plan;
use crate::spool::RunEvent;

/// The time after the grace period for the harvest, and for the ending to reach the bus.
const WRITING_TIME: Duration = Duration::from_secs(5);

pub struct Heartbeat<'a> {
    plan: &'a Plan,
    pub started_at: DateTime<Utc>,
    began: Instant,
    /// The run's age at which the next event is due.
    next_at: Duration,
}

impl<'a> Heartbeat<'a> {
    pub fn new(plan: &'a Plan) -> Self {
        Self { plan, started_at: Utc::now().trunc_subsecs(3), began: Instant::now(), next_at: Duration::ZERO }
    }

    pub fn deadline(&self) -> Option<DateTime<Utc>> {
        self.plan.timeout.map(|timeout| self.started_at + timeout)
    }

    pub fn is_due(&self) -> bool {
        self.began.elapsed() >= self.next_at
    }

    pub fn next_event(&mut self) -> RunEvent {
        let age = self.began.elapsed();
        self.next_at = age + interval(age);
        let lost_after = lost_after(Utc::now(), age, self.deadline(), self.plan.grace);
        let host = gethostname::gethostname().to_string_lossy().into();
        let started = RunStarted::new(self.plan.door.clone(), host, self.started_at, lost_after);
        RunEvent::new(&self.plan.run, &RunStarted { deadline: self.deadline(), ..started })
    }
}

/// The interval grows with the run's age, so that a day's run leaves some forty events.
fn interval(age: Duration) -> Duration {
    (age / 4).clamp(Duration::from_secs(30), Duration::from_hours(1))
}

/// The time by which the next heartbeat or the ending must have come. One heartbeat may go missing.
fn lost_after(now: DateTime<Utc>, age: Duration, deadline: Option<DateTime<Utc>>, grace: Duration) -> DateTime<Utc> {
    let second_heartbeat = now + 2 * interval(age);
    deadline.map_or(second_heartbeat, |deadline| deadline.min(second_heartbeat)) + grace + WRITING_TIME
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_day_takes_some_forty_heartbeats() {
        let ages = std::iter::successors(Some(Duration::ZERO), |age| Some(*age + interval(*age)));
        let count = ages.take_while(|age| *age < Duration::from_hours(24)).count();
        assert!((40..50).contains(&count), "{count}");
    }

    #[test]
    fn a_run_is_lost_after_two_intervals_or_its_deadline_with_time_to_stop() {
        let at = |seconds| DateTime::from_timestamp(seconds, 0).unwrap();
        let lost = |deadline| lost_after(at(0), Duration::ZERO, deadline, Duration::from_secs(10));
        assert_eq!(lost(None), at(75));
        assert_eq!(lost(Some(at(1000))), at(75));
        assert_eq!(lost(Some(at(20))), at(35));
    }
}
