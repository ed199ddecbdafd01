//! The options that each face gives a stage.

use super::core::Settings;

#[derive(Clone, Debug, Default)]
pub struct StageOptions {
    pub settings: Settings,
    /// Unique among the stage's running members, and the same after a restart.
    pub id: Option<String>,
    /// Whether it stops by itself once it has finished all that the sink held at its start.
    pub until_drained: bool,
}
