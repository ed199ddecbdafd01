//! How far a gate has got, seen from outside its group.

use std::time::{Duration, Instant};

use super::fetcher::Fetcher;
use super::member::bookmarks;
use super::settings::{self, REQUEST_TIMEOUT};
use crate::{BusError, Config, Route};

/// Longer than Kafka takes to abort the transaction of a gate that has died.
const TRANSACTION_PATIENCE: Duration = Duration::from_secs(60);

/// By staging partition: the next offset that the route's gates will judge, if they have committed one.
pub fn judged_until(config: &Config, route: &Route) -> Result<Vec<Option<i64>>, BusError> {
    let fetcher = Fetcher::new(&settings::consumer(config, &route.group, &[]), &route.staging)?;
    let found = bookmarks(&fetcher, &Vec::from_iter(0..fetcher.partition_count()? as i32))?;
    super::close_within(fetcher, Duration::ZERO);
    Ok(found.into_iter().map(|bookmark| bookmark.map(|bookmark| bookmark.offset)).collect())
}

/// Waits until every transaction that has written to `topic` so far has ended, so that a reader can see all of them.
pub fn await_transactions(config: &Config, topic: &str) -> Result<(), BusError> {
    let mut settings = settings::consumer(config, settings::NO_GROUP, &[]);
    let (stable, all) =
        (Fetcher::new(&settings, topic)?, Fetcher::new(settings.set("isolation.level", "read_uncommitted"), topic)?);
    let deadline = Instant::now() + TRANSACTION_PATIENCE;
    for partition in 0..all.partition_count()? as i32 {
        let (_, end) = all.watermarks(partition, REQUEST_TIMEOUT)?;
        while stable.watermarks(partition, REQUEST_TIMEOUT)?.1 < end {
            if Instant::now() > deadline {
                return Err(BusError(format!(
                    "a transaction stays open on {topic}/{partition}, and hides what follows it"
                )));
            }
            std::thread::sleep(Duration::from_millis(10));
        }
    }
    super::close_within((stable, all), Duration::ZERO);
    Ok(())
}
