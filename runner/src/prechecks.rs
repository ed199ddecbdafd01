//! The checks that can refuse a run before its command is started.

use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::{fs, io};

use regex::Regex;

use crate::Plan;
use crate::ending::{Cause, Exit};
use crate::relay::{Relay, stdout_is_stderr};
use crate::signals::{Cancellation, signal_name};
use crate::supervision::Supervised;

#[derive(Debug, thiserror::Error)]
pub enum BriefError {
    #[error("the brief {} is not a file", .0.display())]
    NotAFile(PathBuf),
    #[error("cannot read the brief {} as UTF-8: {cause}", .path.display())]
    Unreadable { path: PathBuf, cause: io::Error },
    #[error("the brief {} is empty", .0.display())]
    Empty(PathBuf),
    #[error("the brief {} has an unfilled {placeholder} on line {line}", .path.display())]
    Unfilled { path: PathBuf, placeholder: String, line: usize },
}

#[derive(Debug, thiserror::Error)]
pub enum PreflightError {
    #[error("cannot start the preflight: {0}")]
    NotStarted(io::Error),
    #[error("the preflight exited with {0}")]
    Exited(i32),
    #[error("the preflight was ended by {}", signal_name(*.0))]
    Signalled(i32),
    #[error("the preflight outlasted the timeout")]
    TimedOut,
    #[error("the preflight's reaper process was killed")]
    ReaperDied,
}

pub fn check_brief(path: &Path) -> Result<(), BriefError> {
    // Reading a pipe would leave the command nothing.
    if !path.is_file() {
        return Err(BriefError::NotAFile(path.into()));
    }
    let text = fs::read_to_string(path).map_err(|cause| BriefError::Unreadable { path: path.into(), cause })?;
    check_brief_text(path, &text)
}

fn check_brief_text(path: &Path, text: &str) -> Result<(), BriefError> {
    if text.trim_start_matches('\u{feff}').trim().is_empty() {
        return Err(BriefError::Empty(path.into()));
    }
    // A name, perhaps with a filter. Nested JSON has a quote there.
    let placeholder = Regex::new(r#"\{\{\s*[^\s{}"'][^{}\n]{0,80}\s*\}\}"#).expect("the pattern is valid");
    let Some(found) = placeholder.find(text) else { return Ok(()) };
    let line = text[..found.start()].matches('\n').count() + 1;
    Err(BriefError::Unfilled { path: path.into(), placeholder: found.as_str().into(), line })
}

/// Runs the preflight command. A cancelled one is no refusal: the run then ends as cancelled.
pub fn preflight(plan: &Plan, relay: &Relay, cancellation: &Cancellation) -> Result<(), PreflightError> {
    let Some(script) = &plan.preflight else { return Ok(()) };
    let mut check = Supervised::start(&["sh".into(), "-c".into(), script.clone()], plan.grace, |command| {
        command.envs(plan.run.to_env()).stdin(Stdio::null()).stdout(io::stderr());
        if stdout_is_stderr() { relay.connect(command) } else { Ok(()) }
    })
    .map_err(PreflightError::NotStarted)?;
    let cause = check.wait(plan.timeout, cancellation, || {});
    check.stop();
    match cause {
        Cause::Exited(Exit::Code(0)) | Cause::Cancelled(_) => Ok(()),
        Cause::Exited(Exit::Code(code)) => Err(PreflightError::Exited(code)),
        Cause::Exited(Exit::Signal(signal)) => Err(PreflightError::Signalled(signal)),
        Cause::TimedOut(_) => Err(PreflightError::TimedOut),
        Cause::ReaperDied => Err(PreflightError::ReaperDied),
    }
}

#[cfg(test)]
mod tests {
    use std::assert_matches;

    use super::*;

    #[test]
    fn a_placeholder_is_found_with_its_line_and_json_is_none() {
        let check = |text| check_brief_text(Path::new("brief"), text);
        assert_matches!(check("a\nread {{ file | upper }}"), Err(BriefError::Unfilled { line: 2, .. }));
        assert_matches!(check("\u{feff} \n"), Err(BriefError::Empty(_)));
        assert_matches!(check(r#"answer {{"a": 1}} or {"a": {"b": {}}}"#), Ok(()));
    }
}
