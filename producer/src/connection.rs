//! The Kafka clients that all doors of one client share for a route.

use dropgate_bus::{Admin, BusError, Project, TopicSettings};
use dropgate_config::Route;

use crate::refusals::RefusalReporter;
use crate::staging::StagingWriter;
use crate::verdicts::VerdictListener;

pub(crate) struct Connection {
    pub writer: StagingWriter,
    pub verdicts: VerdictListener,
    pub refusals: Option<RefusalReporter>,
    /// The advice that ends a message about a broker that is away.
    pub absence_hint: &'static str,
    /// Staging's `max.message.bytes`, unless this producer lacks the permission to read it.
    pub max_bytes: Option<usize>,
    /// The settings by which a record surely fits.
    trusted_settings: TopicSettings,
}

impl Connection {
    pub fn open(project: &Project, route: &Route) -> Result<Self, BusError> {
        let config = &project.config;
        let verdicts = VerdictListener::start(config, &route.verdicts)?;
        let settings = Admin::connect(config)?.settings(&route.staging).ok();
        let max_bytes = settings.as_ref().map(|settings| settings.max_bytes);
        let settings = settings.unwrap_or_default();
        let writer = StagingWriter::open(config, &route.staging, &settings)?;
        let refusals = RefusalReporter::open(project, &route.name, &writer)
            .inspect_err(|cause| tracing::warn!(%cause, "refusals at the door will not be reported"))
            .ok();
        Ok(Self {
            writer,
            verdicts,
            refusals,
            absence_hint: config.backend.absence_hint,
            max_bytes,
            trusted_settings: capped(settings),
        })
    }

    /// The topic's limit is on compressed bytes, so only the broker can judge a record for which this is false.
    pub fn surely_fits(&self, record_bytes: usize) -> bool {
        self.trusted_settings.surely_fits(record_bytes)
    }
}

/// A limit above Kafka's default is not relied on. It may be lowered while the door is open, and others apply too.
fn capped(settings: TopicSettings) -> TopicSettings {
    TopicSettings { max_bytes: settings.max_bytes.min(TopicSettings::default().max_bytes), ..settings }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_record_that_surely_fits_is_smaller_than_a_batch_by_its_headers() {
        for max_bytes in [4000, 1_048_588, 1_100_000, 100 << 20] {
            let settings = TopicSettings { max_bytes, ..TopicSettings::default() };
            let batch_bytes = settings.batch_bytes();
            let trusted = capped(settings);
            assert!(!trusted.surely_fits(batch_bytes - 200), "{max_bytes}");
            assert!(trusted.surely_fits(batch_bytes / 2), "{max_bytes}");
        }
    }
}
