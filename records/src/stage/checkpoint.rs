//! What a reader or a stage commits for one partition of the sink.
//!
//! The offset's metadata reads `dropgate.window=OFFSET topic=ID stage=JSON requeued=JSON`. Only the first word is
//! always there.

use serde::{Deserialize, Serialize};

use super::PendingOffsets;
use crate::TopicId;

/// An offset with its metadata.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Checkpoint {
    /// The first offset that is not finished.
    pub offset: i64,
    /// The first offset of the window within which retries are recognised.
    pub window_start: i64,
    pub sink_id: Option<TopicId>,
    /// `None` if a plain reader or another program has committed the offset.
    pub stage: Option<StageProgress>,
    /// `None` for a group that has never set a drop of this partition aside.
    pub requeued: Option<RequeuedProgress>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct StageProgress {
    /// The time in milliseconds at which the stage began on this partition, or was reset.
    pub epoch: i64,
    /// The offset at which it began.
    pub since: i64,
    /// The number of drops since then that have left neither an output nor a letter.
    pub without_output: u64,
    pub log: LogProgress,
}

/// The progress through the replayed letters that are for this partition.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RequeuedProgress {
    pub topic_id: Option<TopicId>,
    pub log: LogProgress,
}

/// The progress through one partition of a topic, whose records may finish in any order.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct LogProgress {
    /// Every offset below this one is finished, except for `pending`.
    pub until: i64,
    #[serde(default, skip_serializing_if = "PendingOffsets::is_empty")]
    pub pending: PendingOffsets,
    /// `None` if no handler is running.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub running: Option<Running>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub suspicion: Option<Suspicion>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lone_crashes: Option<LoneCrashes>,
}

/// The records whose handlers may be running. It is committed before they start, so it outlives a crash.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Running {
    Any,
    Below(i64),
    /// This one, and no other in the whole process.
    Alone(i64),
}

/// The unfinished records below `until` may have been running in each of the last `crashes` crashes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Suspicion {
    pub crashes: usize,
    pub until: i64,
}

/// The number of times that a process has ended while it ran only this record.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LoneCrashes {
    pub offset: i64,
    pub count: u32,
}

impl LogProgress {
    /// The progress of one who has finished exactly the offsets below this.
    pub fn at(offset: i64) -> Self {
        Self { until: offset, ..Self::default() }
    }

    pub fn first_unfinished(&self) -> i64 {
        self.pending.0.first().copied().unwrap_or(self.until)
    }

    pub fn is_unfinished(&self, offset: i64) -> bool {
        offset >= self.until || self.pending.0.binary_search(&offset).is_ok()
    }

    /// Counts every offset below `first_kept` as finished.
    pub fn skip_to(&mut self, first_kept: i64) {
        self.pending.0.retain(|offset| *offset >= first_kept);
        self.until = self.until.max(first_kept);
    }
}

impl Checkpoint {
    /// Metadata that another program has written says nothing.
    pub fn parse(offset: i64, metadata: &str) -> Self {
        let value = |key: &str| metadata.split(' ').find_map(|word| word.strip_prefix(key));
        let stage = value("stage=").and_then(|json| serde_json::from_str::<StageProgress>(json).ok());
        Self {
            offset,
            window_start: value("dropgate.window=").and_then(|text| text.parse().ok()).unwrap_or(offset).min(offset),
            sink_id: value("topic=").and_then(|text| text.parse().ok()),
            // A tool may move the offset and keep its metadata.
            stage: stage.filter(|stage| stage.log.first_unfinished() == offset),
            requeued: value("requeued=").and_then(|json| serde_json::from_str(json).ok()),
        }
    }

    pub fn metadata(&self) -> String {
        let window_start = self.window_start;
        let mut text = match self.sink_id {
            Some(id) => format!("dropgate.window={window_start} topic={id}"),
            None => format!("dropgate.window={window_start}"),
        };
        if let Some(stage) = &self.stage {
            text += " stage=";
            text += &serde_json::to_string(stage).expect("it is plain data");
        }
        if let Some(requeued) = &self.requeued {
            text += " requeued=";
            text += &serde_json::to_string(requeued).expect("it is plain data");
        }
        text
    }

    /// The progress through the sink's partition.
    pub fn sink_progress(&self) -> LogProgress {
        self.stage.as_ref().map_or_else(|| LogProgress::at(self.offset), |stage| stage.log.clone())
    }

    /// False if it was committed for an earlier topic of the sink's name. `end` is that of the partition now.
    pub fn is_of_sink(&self, sink_id: Option<TopicId>, end: i64) -> bool {
        self.offset <= end && !TopicId::differ(self.sink_id, sink_id)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const STORED: &str = concat!(
        r#"dropgate.window=2 topic=7 stage={"epoch":1,"since":0,"without_output":3,"log":{"until":50,"pending":"FjB","#,
        r#""running":{"below":60},"suspicion":{"crashes":2,"until":55},"lone_crashes":{"offset":5,"count":1}}} "#,
        r#"requeued={"topic_id":8,"log":{"until":4,"running":"any"}}"#
    );

    #[test]
    fn the_stored_form_is_read_and_written() {
        let checkpoint = Checkpoint::parse(5, STORED);
        assert_eq!(checkpoint.metadata(), STORED);
        let progress = checkpoint.sink_progress();
        assert_eq!(Vec::from_iter((0..52).filter(|offset| progress.is_unfinished(*offset))), [5, 40, 50, 51]);
    }

    #[test]
    fn an_offset_that_a_tool_has_moved_counts_by_itself() {
        let moved = Checkpoint::parse(1, STORED);
        assert_eq!(moved.sink_progress(), LogProgress::at(1));
        assert_eq!(moved.window_start, 1);
        assert_eq!(Checkpoint::parse(9, "theirs"), Checkpoint { offset: 9, window_start: 9, ..Checkpoint::default() });
    }
}
