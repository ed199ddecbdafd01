//! The compatibility check between the versions of each contract, with the file and line of each break.

use std::path::{Path, PathBuf};

use serde::Serialize;

use super::LoadError;
use super::outline::error_at;
use super::source::Folder;
use crate::evolution::breaks;
use crate::{Break, Contract, Direction, LOCK_FILE, Locked, Schema};

/// A break between two versions of a contract.
#[derive(Debug, Serialize)]
pub struct Incompatibility {
    pub older: String,
    pub newer: String,
    /// Whether either version is retired.
    pub retired: bool,
    #[serde(flatten)]
    pub found: Break,
    /// The file in which the newer version defines the field or the type.
    pub file: PathBuf,
    pub line: Option<usize>,
}

struct Version<'a> {
    name: &'a str,
    number: u32,
    /// `None` for a shape that only the lock still has.
    contract: Option<&'a Contract>,
    schema: &'a Schema,
}

impl Version<'_> {
    fn label(&self) -> String {
        format!("{}.v{}{}", self.name, self.number, if self.contract.is_none() { " as locked" } else { "" })
    }

    /// Whether it is retired or its file is gone. Either way it no longer passes the gate.
    fn is_retired(&self, contracts: &[&Contract]) -> bool {
        !contracts
            .iter()
            .any(|contract| contract.name == self.name && contract.version == self.number && !contract.retired)
    }
}

/// Compares each of `contracts` with all of its other versions, and gives the number of pairs and the breaks.
///
/// The shapes in `released` count as versions too. So do edits to a shared type, which change every file at once.
pub fn compat<'a>(
    path: &Path,
    contracts: &[&'a Contract],
    released: impl Iterator<Item = &'a Locked>,
    directions: &[Direction],
) -> (usize, Vec<Incompatibility>) {
    let folder = Folder::on_disk(path);
    let versions = sorted_versions(contracts, released);
    let mut pairs = 0;
    let mut incompatibilities = Vec::new();
    for (index, newer) in versions.iter().enumerate() {
        for older in versions[..index].iter().filter(|older| older.name == newer.name) {
            pairs += 1;
            let retired = older.is_retired(contracts) || newer.is_retired(contracts);
            let sources = newer.contract.and_then(|contract| folder.with_imports(&format!("{contract}.avsc")).ok());
            for found in
                directions.iter().flat_map(|direction| breaks(&older.schema.plan, &newer.schema.plan, *direction))
            {
                let place = match &sources {
                    Some(sources) => error_at(sources, &found.record, found.field.as_deref(), String::new()),
                    None => LoadError { file: path.join(LOCK_FILE), line: None, message: String::new() },
                };
                incompatibilities.push(Incompatibility {
                    older: older.label(),
                    newer: newer.label(),
                    retired,
                    found,
                    file: place.file,
                    line: place.line,
                });
            }
        }
    }
    (pairs, incompatibilities)
}

/// The versions in the files, and those of the same contracts that only the lock has, by name and number.
fn sorted_versions<'a>(contracts: &[&'a Contract], released: impl Iterator<Item = &'a Locked>) -> Vec<Version<'a>> {
    let mut versions = Vec::new();
    for locked in released {
        let same_name = || contracts.iter().filter(|contract| contract.name == locked.contract);
        let has_file = same_name()
            .any(|contract| contract.version == locked.version && contract.schema.shape() == locked.schema.shape());
        if same_name().next().is_some() && !has_file {
            versions.push(Version {
                name: &locked.contract,
                number: locked.version,
                contract: None,
                schema: &locked.schema,
            });
        }
    }
    for &contract in contracts {
        versions.push(Version {
            name: &contract.name,
            number: contract.version,
            contract: Some(contract),
            schema: &contract.schema,
        });
    }
    versions.sort_by_key(|version| (version.name, version.number));
    versions
}
