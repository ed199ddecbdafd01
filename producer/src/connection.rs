//! The Kafka clients that all doors of one client share for a route.

use dropgate_bus::{Admin, BusError, Detached, Project, Sender, TopicSettings};
use dropgate_config::Route;

use crate::refusals::RefusalTopic;
use crate::verdicts::Verdicts;

pub(crate) struct Connection {
    pub route: Route,
    pub sender: Detached<Sender>,
    pub verdicts: Verdicts,
    pub absence_hint: &'static str,
    pub refusals: Option<RefusalTopic>,
    /// Staging's, unless this producer lacks the permission to read them.
    settings: Option<TopicSettings>,
}

impl Connection {
    pub fn open(project: &Project, route: &Route) -> Result<Self, BusError> {
        let verdicts = Verdicts::listen(&project.config, &route.verdicts)?;
        let settings = Admin::connect(&project.config)?.settings(&route.staging).ok();
        let sender = Sender::open(&project.config, settings.clone().unwrap_or_default().batch_bytes())?;
        sender.look_up(&route.staging)?;
        let refusals = RefusalTopic::find(project, &sender)
            .inspect_err(|cause| tracing::warn!(cause, "refusals at the door will not be reported"))
            .ok();
        Ok(Self {
            route: route.clone(),
            sender: Detached::new(sender),
            verdicts,
            absence_hint: project.config.backend.absence_hint,
            refusals,
            settings,
        })
    }

    /// The topic's limit is on compressed bytes, so past this size only the broker can tell.
    pub fn surely_fits(&self, bytes: usize) -> bool {
        const HEADERS: usize = 200;
        bytes + HEADERS <= self.settings.as_ref().unwrap_or(&TopicSettings::default()).batch_bytes()
    }

    pub fn max_bytes(&self) -> Option<usize> {
        self.settings.as_ref().map(|settings| settings.max_bytes)
    }
}
