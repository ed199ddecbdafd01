//! Going on with a topic that lacks what the route has written to it.

use dropgate_bus::{Admin, Scan, TopicPlan};
use dropgate_config::TopicRole;
use dropgate_records::{AcceptedTopic, Action, LedgerAction, LedgerEntry};
use serde::Serialize;

use super::Filter;
use super::ledger::Ledger;
use super::ledger_writer::LedgerWriter;
use super::letter_reader::LetterReader;
use crate::{AdminError, RouteAdmin};

#[derive(Debug, Serialize)]
pub struct Acceptance {
    pub topic: String,
    pub created: bool,
    /// For a ledger: the letters that it no longer says anything of.
    pub discarded: u64,
}

impl RouteAdmin {
    /// Creates the topic if it is missing, and notes in the ledger that the route goes on with it.
    pub fn accept_topic(&self, topic: &str, who: &str, why: &str) -> Result<Acceptance, AdminError> {
        let (config, route) = (&self.project.config, &self.route);
        let deed = LedgerWriter::deed_with_reason(Action::AcceptedTopic, who, why)?;
        if !config.backend.has_admin_api || route.observes {
            return Err(AdminError::Request(
                "only a route that enforces on real Kafka keeps track of its topics".into(),
            ));
        }
        let Some((role, name)) = route.topics().into_iter().find(|(_, name)| *name == topic) else {
            let names = Vec::from_iter(route.topics().into_iter().map(|(_, name)| name)).join(", ");
            return Err(AdminError::Request(format!(
                "the route `{}` has no topic {topic}; it has {names}",
                route.name
            )));
        };
        let admin = Admin::connect(config)?;
        let created = admin.layout(name)?.is_none();
        if created {
            let request = TopicPlan { config, route, role, name }.new_topic(&admin)?;
            admin.create(&[request]).map_err(|cause| {
                AdminError::Request(format!("{cause}. Run this with the gate's login, or have the topic created first"))
            })?;
        }
        let writer = LedgerWriter::take_over(self)?;
        let discarded =
            if role == TopicRole::Ledger { self.discard_letters_in_doubt(&writer, &deed, created)? } else { 0 };
        let (id, stored) = Scan::identified_extent(config, name)?;
        let id = id.ok_or_else(|| AdminError::Request(format!("the topic {name} has just been deleted")))?;
        let first_offset = stored.get(&0).map_or(0, |range| range.start);
        let accepted = AcceptedTopic { name: name.into(), id, first_offset };
        writer.record(&[LedgerEntry { topic: Some(accepted), ..LedgerEntry::new(deed) }])?;
        Ok(Acceptance { topic: name.into(), created, discarded })
    }

    /// A letter that seems open may have been replayed, so it is sent again only if an operator picks it.
    fn discard_letters_in_doubt(
        &self,
        writer: &LedgerWriter,
        deed: &LedgerAction,
        is_new: bool,
    ) -> Result<u64, AdminError> {
        let ledger = Ledger::read_what_is_left(self)?;
        if !is_new && ledger.loss(self)?.is_none() {
            return Ok(0);
        }
        let why = format!(
            "it may have been replayed before the ledger was lost: {}",
            deed.why.as_deref().unwrap_or_default()
        );
        let deed = LedgerAction { action: Action::Discarded, why: Some(why), ..deed.clone() };
        let everything = Filter::default();
        Self::close_open_letters(writer, &deed, LetterReader::with_ledger(self, &everything, ledger.into())?)
    }
}
