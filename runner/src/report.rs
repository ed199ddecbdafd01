//! The report file that a command promises to write.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use dropgate_producer::built_in::Report;
use dropgate_producer::{Draft, Run, input};
use dropgate_schemas::{Code, Contract, Judge, Limits, MAX_VIOLATIONS, Violation};
use jsonptr::Pointer;
use sha2::{Digest, Sha256};

use crate::file_version::FileVersion;

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();
const STAMP: &Pointer = Pointer::from_static("/stamp");

/// The reason why there is no report. The text follows its path.
#[derive(Debug, thiserror::Error)]
pub enum ReportError {
    #[error("is missing")]
    Missing,
    #[error("is not a file")]
    NotAFile,
    #[error("is left from before this run")]
    Stale,
    #[error("is empty")]
    Empty,
    #[error("cannot be read: {0}")]
    Unreadable(io::Error),
}

impl From<io::Error> for ReportError {
    fn from(error: io::Error) -> Self {
        if error.kind() == io::ErrorKind::NotFound { Self::Missing } else { Self::Unreadable(error) }
    }
}

/// The ways in which a report breaks its contract.
pub struct Breach {
    pub reason: String,
    pub violations: Vec<Violation>,
}

pub struct ExpectedReport {
    pub path: PathBuf,
    contract: Option<Arc<Contract>>,
    limits: Limits,
    /// The file that was there before the run, which is no report of it.
    earlier_file: Option<FileVersion>,
}

impl ExpectedReport {
    pub fn new(path: &Path, contract: Option<Arc<Contract>>, limits: Limits) -> io::Result<Self> {
        let earlier_file = fs::metadata(path).ok().as_ref().map(FileVersion::of);
        Ok(Self { path: std::path::absolute(path)?, contract, limits, earlier_file })
    }

    pub fn find(&self) -> Result<Report, ReportError> {
        let file = fs::metadata(&self.path)?;
        if !file.is_file() {
            return Err(ReportError::NotAFile);
        }
        if self.earlier_file == Some(FileVersion::of(&file)) {
            return Err(ReportError::Stale);
        }
        let sha256 = hash_unless_blank(BufReader::with_capacity(1 << 16, File::open(&self.path)?))?;
        Ok(Report { path: self.path.to_string_lossy().into_owned(), sha256 })
    }

    /// Judges the report by its contract, if it has one.
    pub fn breach(&self, run: &Run) -> Option<Breach> {
        let contract = self.contract.as_ref()?;
        let mut judge = Judge::new(self.limits);
        let mut first_source = None;
        let mut violations = Vec::new();
        let read = input::for_each(std::slice::from_ref(&self.path), contract, &self.limits, &mut |source, draft| {
            if violations.len() < MAX_VIOLATIONS {
                violations.extend(judge_record(contract, run, draft, &mut judge));
                if !violations.is_empty() {
                    first_source.get_or_insert(source);
                }
            }
            Ok(())
        });
        match read {
            Ok(0) => {}
            Ok(_) => {
                violations.push(Violation::new(Code::SchemaNotAdmitted, "", "needs records of this contract alone"));
            }
            Err(error) => violations.push(Violation::new(Code::Malformed, "", format!("{error:#}"))),
        }
        violations.truncate(MAX_VIOLATIONS);
        let source = first_source.unwrap_or(self.path.display().to_string());
        Some(Breach { reason: format!("{source} breaks {contract}: {}", violations.first()?), violations })
    }
}

fn hash_unless_blank(mut file: impl BufRead) -> Result<String, ReportError> {
    let mut hash = Sha256::new();
    if file.fill_buf()?.starts_with(BYTE_ORDER_MARK) {
        hash.update(BYTE_ORDER_MARK);
        file.consume(BYTE_ORDER_MARK.len());
    }
    let mut is_blank = true;
    while let chunk @ [_, ..] = file.fill_buf()? {
        hash.update(chunk);
        is_blank = is_blank && chunk.trim_ascii().is_empty();
        let length = chunk.len();
        file.consume(length);
    }
    if is_blank { Err(ReportError::Empty) } else { Ok(hex::encode(hash.finalize())) }
}

/// A record without a stamp is judged under the run's.
fn judge_record(contract: &Contract, run: &Run, draft: Draft<'_>, judge: &mut Judge) -> Vec<Violation> {
    let Draft::Json(written) = draft else { return draft.judge(contract, judge).violations };
    let mut stamped = written.clone();
    let is_stamped_here = run.fill(contract, dropgate_producer::Sending::default(), &mut stamped);
    let violations = Draft::Json(stamped).judge(contract, judge).violations;
    let is_in_stamp =
        |violation: &Violation| Pointer::parse(&violation.path).is_ok_and(|path| path.first() == STAMP.first());
    // The stamp needs more than a run knows, which is not the report's fault.
    if is_stamped_here && violations.iter().any(is_in_stamp) {
        return judge.judge_body(contract, &written).err().unwrap_or_default();
    }
    violations
}

#[cfg(test)]
mod tests {
    use std::assert_matches;

    use super::*;

    #[test]
    fn the_hash_is_of_the_whole_file_and_a_blank_one_is_no_report() {
        let text = "\u{feff}\n{}";
        assert_eq!(hash_unless_blank(text.as_bytes()).unwrap(), hex::encode(Sha256::digest(text)));
        for blank in ["", " \n", "\u{feff}\r\n"] {
            assert_matches!(hash_unless_blank(blank.as_bytes()), Err(ReportError::Empty));
        }
    }

    #[test]
    fn a_file_from_before_the_run_is_no_report_until_it_changes() {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, "old").unwrap();
        let expected = ExpectedReport::new(file.path(), None, Limits::default()).unwrap();
        assert_matches!(expected.find(), Err(ReportError::Stale));
        fs::write(&file, "longer").unwrap();
        assert_matches!(expected.find(), Ok(_));
        drop(file);
        assert_matches!(expected.find(), Err(ReportError::Missing));
    }
}
