use std::time::{Duration, Instant};

use chrono::{DateTime, SubsecRound, Utc};
use dropgate_producer::built_in::RunStarted;

use crate::Plan;
use crate::spool::RunEvent;

/// After the grace period: the time for the harvest, and for the ending to reach the bus.
const WRITING_TIME: Duration = Duration::from_secs(5);

/// A run's signs of life. They come further apart as it ages, so that a day's run leaves some forty.
pub struct Heartbeat<'a> {
    plan: &'a Plan,
    pub started_at: DateTime<Utc>,
    began: Instant,
    next_at: Duration,
}

impl<'a> Heartbeat<'a> {
    pub fn new(plan: &'a Plan) -> Self {
        Self { plan, started_at: Utc::now().trunc_subsecs(3), began: Instant::now(), next_at: Duration::ZERO }
    }

    pub fn deadline(&self) -> Option<DateTime<Utc>> {
        self.plan.timeout.map(|timeout| self.started_at + timeout)
    }

    pub fn event(&mut self) -> RunEvent {
        let pause = (self.began.elapsed() / 4).clamp(Duration::from_secs(30), Duration::from_hours(1));
        self.next_at = self.began.elapsed() + pause;
        // One may go missing.
        let next_word = (Utc::now() + 2 * pause).min(self.deadline().unwrap_or(DateTime::<Utc>::MAX_UTC));
        let (host, lost_after) = (gethostname::gethostname(), next_word + self.plan.grace + WRITING_TIME);
        let started =
            RunStarted::new(self.plan.door.clone(), host.to_string_lossy().into(), self.started_at, lost_after);
        RunEvent::new(&self.plan.run, &RunStarted { deadline: self.deadline(), ..started })
    }

    pub fn due(&mut self) -> Option<RunEvent> {
        (self.began.elapsed() >= self.next_at).then(|| self.event())
    }
}
