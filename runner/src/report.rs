//! The report that a command promises.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use dropgate_producer::built_in::Report;
use dropgate_producer::{Draft, Run, input};
use dropgate_schemas::{Code, Contract, Judge, Limits, MAX_VIOLATIONS, Violation};
use sha2::{Digest, Sha256};

use crate::harvest::{Version, version};

pub struct ExpectedReport {
    pub path: PathBuf,
    contract: Option<(Arc<Contract>, Limits)>,
    /// What lay there before the run, which is no report of it.
    before: Option<Version>,
}

impl ExpectedReport {
    pub fn new(path: &Path, contract: Option<(Arc<Contract>, Limits)>) -> io::Result<Self> {
        Ok(Self { path: std::path::absolute(path)?, contract, before: fs::metadata(path).ok().as_ref().map(version) })
    }

    /// Fails with why there is no report.
    pub fn find(&self) -> Result<Report, String> {
        let hash = || {
            let file = fs::metadata(&self.path)?;
            if !file.is_file() {
                return Ok(Err("is not a file"));
            } else if self.before == Some(version(&file)) {
                return Ok(Err("is left from before this run"));
            }
            let mut file = BufReader::with_capacity(1 << 16, File::open(&self.path)?);
            let (mut hash, mut is_blank) = (Sha256::new(), true);
            let mut skip = if file.fill_buf()?.starts_with("\u{feff}".as_bytes()) { 3 } else { 0 };
            while let chunk @ [_, ..] = file.fill_buf()? {
                hash.update(chunk);
                is_blank = is_blank && chunk[std::mem::take(&mut skip)..].trim_ascii().is_empty();
                let length = chunk.len();
                file.consume(length);
            }
            io::Result::Ok(if is_blank { Err("is empty") } else { Ok(hex::encode(hash.finalize())) })
        };
        let path = self.path.to_string_lossy().into_owned();
        match hash() {
            Ok(Ok(sha256)) => Ok(Report { path, sha256 }),
            Ok(Err(flaw)) => Err(format!("the report {path} {flaw}")),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Err(format!("the report {path} is missing")),
            Err(error) => Err(format!("the report {path} cannot be read: {error}")),
        }
    }

    /// How the report breaks its contract, if it does: in words, and as violations.
    pub fn breach(&self, run: &Run) -> Option<(String, Vec<Violation>)> {
        let (contract, limits) = self.contract.as_ref()?;
        let (mut judge, mut first, mut violations) = (Judge::new(*limits), None, Vec::new());
        let read = input::for_each(std::slice::from_ref(&self.path), contract, limits, &mut |source, draft| {
            if violations.len() < MAX_VIOLATIONS {
                violations.extend(judge_record(contract, run, draft, &mut judge));
                first = first.take().or((!violations.is_empty()).then_some(source));
            }
            Ok(())
        });
        violations.extend(read.err().map(|error| Violation::new(Code::Malformed, "", format!("{error:#}"))));
        violations.truncate(MAX_VIOLATIONS);
        let source = first.unwrap_or(self.path.display().to_string());
        Some((format!("{source} breaks {contract}: {}", violations.first()?), violations))
    }
}

/// A record without a stamp is judged under the run's.
fn judge_record(contract: &Contract, run: &Run, draft: Draft<'_>, judge: &mut Judge) -> Vec<Violation> {
    let Draft::Json(written) = draft else { return draft.judge(contract, judge).violations };
    let mut stamped = written.clone();
    let is_stamped_here = run.fill(contract, None, &mut stamped);
    let violations = Draft::Json(stamped).judge(contract, judge).violations;
    // The stamp needs more than a run knows, which is not the report's fault.
    if is_stamped_here && violations.iter().any(|found| found.path.split('/').nth(1) == Some("stamp")) {
        return judge.judge_body(contract, &written).err().unwrap_or_default();
    }
    violations
}
