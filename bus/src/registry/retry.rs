//! When to repeat a request that a busy registry has turned away.

use std::time::Duration;

const MAX_RETRIES: u32 = 4;
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const MAX_PAUSE: Duration = Duration::from_secs(5);

/// The statuses that Confluent's own clients retry.
pub(super) fn is_transient(status: u16) -> bool {
    matches!(status, 408 | 429 | 500 | 502 | 503 | 504)
}

/// The pause before the next try, or `None` to give up. `asked` is the registry's `Retry-After`.
pub(super) fn pause(retries: u32, asked: Option<Duration>) -> Option<Duration> {
    if retries >= MAX_RETRIES {
        return None;
    }
    let own = FIRST_PAUSE * 3u32.pow(retries);
    Some(own.max(asked.unwrap_or_default()).min(MAX_PAUSE))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pauses_grow_and_follow_the_registry_up_to_a_limit() {
        let millis = |retries, asked: Option<u64>| Some(pause(retries, asked.map(Duration::from_secs))?.as_millis());
        assert_eq!(
            [0, 1, 2, 3, 4].map(|retries| millis(retries, None)),
            [Some(100), Some(300), Some(900), Some(2700), None]
        );
        assert_eq!([0, 2, 3600].map(|asked| millis(0, Some(asked))), [Some(100), Some(2000), Some(5000)]);
    }
}
