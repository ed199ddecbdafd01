//! The choice of where one partition starts, from what is known of it.

use dropgate_config::Route;

use crate::core::event::History;
use crate::core::settings::StartFrom;

/// A staging partition for which the group has no usable offset.
#[derive(Default)]
pub(super) struct Known {
    pub partition: i32,
    pub committed: Option<i64>,
    pub low: i64,
    pub high: i64,
    /// The last offset of which the sink or the dead letters hold a copy.
    pub forwarded: Option<i64>,
    pub observed: Option<i64>,
    /// Whether the offset or the copies come from an earlier topic of the same name.
    pub is_replaced: bool,
    /// Whether the sink's partition has deleted its first records.
    pub is_sink_trimmed: bool,
    /// Whether the route has surely never run.
    pub is_new_route: bool,
}

impl Known {
    /// Fills in what was forwarded or observed.
    pub fn add_history(&mut self, history: &History) {
        // Offsets belong to one topic, so a copy counts only if staging has that very record, or has deleted it.
        let own_copies = history.last_copies.iter().filter(|copy| copy.matches_staging || copy.offset < self.low);
        self.forwarded = own_copies.map(|copy| copy.offset).max();
        self.is_replaced |= self.forwarded.is_none() && !history.last_copies.is_empty();
        self.is_sink_trimmed = history.sink.start > 0;
        self.observed = history.observed.filter(|_| self.high > 0);
    }

    /// The reason why the first offset of the partition may be the wrong place to start.
    pub fn doubt(&self, route: &Route) -> Option<String> {
        let Self { partition, low, high, .. } = *self;
        let group = &route.group;
        let no_offset = format!("the group {group} has no offset");
        let doubt = match (self.committed, self.forwarded, self.observed) {
            _ if self.is_replaced => {
                "the topic was deleted and created again, and any records that were not yet judged went with it".into()
            }
            (Some(next), ..) if next < low => {
                format!("offsets {next} to {} were deleted before they were judged", low - 1)
            }
            (Some(next), ..) => format!("the group {group} is at offset {next}, but the partition ends at {high}"),
            (_, Some(last), _) if last + 1 < low => format!(
                "{no_offset}, records up to offset {last} were already forwarded, and offsets {} to {} were deleted",
                last + 1,
                low - 1
            ),
            (_, Some(last), _) => format!("{no_offset}, but records up to offset {last} were already forwarded"),
            (.., Some(observed)) => format!("the route has only been observed so far, up to offset {observed}"),
            _ if self.is_new_route => return None,
            _ if low > 0 => format!("{no_offset}, and offsets 0 to {} were deleted, judged or not", low - 1),
            _ if self.is_sink_trimmed && high > 0 => {
                format!("{no_offset}, and {} has deleted records that may have been copies of these", route.sink)
            }
            _ => return None,
        };
        Some(format!("{}/{partition}: {doubt}", route.staging))
    }

    /// The offset that the operator's answers give.
    pub fn answer(&self, route: &Route, answers: &[StartFrom]) -> Option<i64> {
        let resume_at = self.forwarded.map(|last| last + 1).or(self.observed).filter(|_| !self.is_replaced);
        let mut specific = None;
        let mut general = None;
        for answer in answers {
            match answer {
                StartFrom::At(at) if at.topic == route.staging && at.partition == self.partition => {
                    specific = Some(at.offset);
                }
                StartFrom::At(_) => {}
                StartFrom::Resume => general = Some(resume_at.unwrap_or(0).max(self.low)),
                StartFrom::Earliest => general = Some(self.low),
                StartFrom::Latest => general = Some(self.high),
            }
        }
        specific.or(general)
    }

    pub fn can_start_at(&self, offset: i64) -> bool {
        (self.low..=self.high).contains(&offset)
    }
}

#[cfg(test)]
mod tests {
    use dropgate_config::Config;

    use super::*;

    /// Where `resume` goes on, if the gate asks at all.
    fn resume(known: Known) -> Option<i64> {
        let route = Config::default().routes.remove(0);
        known.doubt(&route).and(known.answer(&route, &[StartFrom::Resume]))
    }

    #[test]
    fn the_gate_asks_whenever_a_record_could_be_lost_or_doubled() {
        let known = || Known { high: 300, ..Known::default() };
        assert_eq!(resume(Known { forwarded: Some(99), ..known() }), Some(100));
        assert_eq!(resume(Known { forwarded: Some(99), low: 150, ..known() }), Some(150));
        assert_eq!(resume(Known { observed: Some(40), is_new_route: true, ..known() }), Some(40));
        assert_eq!(resume(Known { observed: Some(40), is_replaced: true, ..known() }), Some(0));
        assert_eq!(resume(Known { committed: Some(5), low: 10, ..known() }), Some(10));
        assert_eq!(resume(Known { low: 300, ..known() }), Some(300));
        assert_eq!(resume(Known { is_sink_trimmed: true, ..known() }), Some(0));
    }

    #[test]
    fn a_new_route_or_partition_starts_unasked() {
        assert_eq!(resume(Known { high: 300, ..Known::default() }), None);
        assert_eq!(resume(Known { low: 200, high: 300, is_new_route: true, ..Known::default() }), None);
        assert_eq!(resume(Known { is_sink_trimmed: true, ..Known::default() }), None);
    }
}
