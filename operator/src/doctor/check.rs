//! The results of the doctor's checks.

use std::fmt::Display;

use dropgate_config::Route;
use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Grade {
    Ok,
    /// It works, with a risk that may have been chosen.
    Warning,
    Failed,
}

#[derive(Debug, Serialize)]
pub struct Check {
    pub check: &'static str,
    pub route: Option<String>,
    pub grade: Grade,
    pub message: String,
    /// Shell commands that mend it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub commands: Vec<String>,
}

/// The problems that one check has found.
pub(super) struct Findings {
    name: &'static str,
    route: Option<String>,
    pub found: Vec<Check>,
}

impl Findings {
    pub fn new(name: &'static str, route: Option<&Route>) -> Self {
        Self { name, route: route.map(|route| route.name.clone()), found: Vec::new() }
    }

    pub fn add(&mut self, grade: Grade, message: impl Display) {
        self.add_with_commands(grade, message, Vec::new());
    }

    pub fn add_with_commands(&mut self, grade: Grade, message: impl Display, commands: Vec<String>) {
        let message = message.to_string();
        self.found.push(Check { check: self.name, route: self.route.clone(), grade, message, commands });
    }

    /// The problems or, if there are none, one result that says what holds.
    pub fn or_ok(mut self, message: impl Display) -> Vec<Check> {
        if self.found.is_empty() {
            self.add(Grade::Ok, message);
        }
        self.found
    }
}
