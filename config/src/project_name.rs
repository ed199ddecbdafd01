//! A project's name, which sets its topics, groups and transactional ids apart from those of others on its cluster.

use std::fmt;
use std::str::FromStr;

use crate::route::{BUILT_IN_ROUTE, DEFAULT_ROUTE};
use crate::section::Section;

/// With the longest name of a route, a topic's name is still within Kafka's 249 characters.
const MAX_LENGTH: usize = 38;

/// A legal name. It has no dot, so no project's names start with another's. It has no underscore either, which Kafka
/// takes for a dot in a topic's name.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ProjectName(String);

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum ProjectNameError {
    #[error("must be 1 to {MAX_LENGTH} letters, digits or hyphens")]
    Illegal,
    #[error(
        "must not be `{BUILT_IN_ROUTE}` or `{DEFAULT_ROUTE}`, whose topics are those of configs that name no project"
    )]
    Reserved,
}

impl ProjectName {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub(crate) fn parse(top: &mut Section<'_>) -> Option<Self> {
        let text: String = top.take("project")?;
        text.parse().map_err(|error| top.problem("project", error)).ok()
    }
}

impl FromStr for ProjectName {
    type Err = ProjectNameError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let is_legal = text.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
        if !is_legal || !(1..=MAX_LENGTH).contains(&text.len()) {
            return Err(ProjectNameError::Illegal);
        }
        if [BUILT_IN_ROUTE, DEFAULT_ROUTE].contains(&text) {
            return Err(ProjectNameError::Reserved);
        }
        Ok(Self(text.into()))
    }
}

impl fmt::Display for ProjectName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}
