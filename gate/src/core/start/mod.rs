//! Where a partition starts. The gate never guesses.

mod choice;
mod questions;
mod takeover;

pub(crate) use questions::OpenQuestions;
pub(super) use takeover::Takeover;
