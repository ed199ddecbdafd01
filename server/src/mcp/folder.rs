//! The contracts folder of a server that runs beside no gate.

use std::sync::Arc;

use dropgate_bus::Project;
use dropgate_gate::{FileVersions, file_versions};

/// A project that follows its contracts folder.
pub(super) struct FollowedFolder {
    project: Arc<Project>,
    /// The files as they were before the last load.
    loaded: FileVersions,
}

impl FollowedFolder {
    pub fn new(project: Arc<Project>) -> Self {
        Self { loaded: file_versions(&project), project }
    }

    /// Loads the folder again if it has changed. While it does not load, the old contracts stay.
    pub fn current(&mut self) -> Arc<Project> {
        let files = file_versions(&self.project);
        if files != self.loaded {
            self.loaded = files;
            match Project::open(self.project.config.clone()) {
                // The readers of the contracts topics stay open.
                Ok(next) => self.project = Arc::new(Project { logs: self.project.logs.clone(), ..next }),
                Err(cause) => tracing::warn!(%cause, "refused the contracts on disk; the old ones stay"),
            }
        }
        self.project.clone()
    }
}
