//! The intervals of a gate's idle work. They grow with the number of routes, so that its total stays small.

use std::time::Duration;

use dropgate_config::Config;

/// Up to twice this many routes, each has the shortest intervals.
const ROUTES_A_STEP: usize = 8;
const HEARTBEAT: &str = "heartbeat.interval.ms";
const METADATA_REFRESH: &str = "topic.metadata.refresh.interval.ms";

#[derive(Clone, Copy)]
pub(super) struct Pace {
    factor: u32,
}

impl Pace {
    pub fn of(config: &Config) -> Self {
        Self { factor: (config.routes.len() / ROUTES_A_STEP).max(1) as u32 }
    }

    pub fn has_many_routes(self) -> bool {
        self.factor > 1
    }

    /// The interval between `shortest` and `longest` that suits this gate.
    pub fn between(self, shortest: Duration, longest: Duration) -> Duration {
        (shortest * self.factor).min(longest)
    }

    /// Slows the clients' heartbeats and metadata requests, unless the user has set them.
    pub fn apply_to(self, config: &mut Config) {
        if !self.has_many_routes() {
            return;
        }
        let millis = |shortest, longest| self.between(shortest, longest).as_millis().to_string();
        // A user's session may be too short for slower heartbeats.
        if !config.kafka.contains_key("session.timeout.ms") {
            config.kafka.entry(HEARTBEAT.into()).or_insert(millis(Duration::from_millis(500), Duration::from_secs(3)));
        }
        config.kafka.entry(METADATA_REFRESH.into()).or_insert(millis(Duration::from_secs(5), Duration::from_secs(30)));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn intervals_grow_with_the_routes_up_to_their_limits() {
        let seconds = |routes| {
            let mut config = Config::default();
            config.routes = vec![config.routes[0].clone(); routes];
            Pace::of(&config).between(Duration::from_secs(2), Duration::from_secs(30)).as_secs()
        };
        assert_eq!([2, 15, 16, 100, 1000].map(seconds), [2, 2, 4, 24, 30]);
    }
}
