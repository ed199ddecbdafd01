//! Whether the versions of each contract can read one another, with the line of each break.

use std::path::{Path, PathBuf};

use serde::Serialize;

use super::outline::error_at;
use super::source::Folder;
use crate::evolution::breaks;
use crate::{Break, Contract, Direction, LOCK_FILE, Locked, Schema};

#[derive(Debug, Serialize)]
pub struct Incompatibility {
    pub older: String,
    pub newer: String,
    /// Whether either is retired.
    pub retired: bool,
    #[serde(flatten)]
    pub found: Break,
    /// Where the newer one has it.
    pub file: PathBuf,
    pub line: Option<usize>,
}

struct Version<'a> {
    name: &'a str,
    number: u32,
    /// The file, or `None` for a shape that only the lock still has.
    contract: Option<&'a Contract>,
    schema: &'a Schema,
}

impl Version<'_> {
    fn label(&self) -> String {
        format!("{}.v{}{}", self.name, self.number, if self.contract.is_none() { " as locked" } else { "" })
    }

    /// A version whose file is gone no longer passes either.
    fn is_retired(&self, contracts: &[&Contract]) -> bool {
        !contracts.iter().any(|own| own.name == self.name && own.version == self.number && !own.retired)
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
    let files = contracts.iter().map(|own| Version {
        name: &own.name,
        number: own.version,
        contract: Some(own),
        schema: &own.schema,
    });
    let locked = released.filter(|locked| {
        let mut versions = contracts.iter().filter(|own| own.name == locked.contract).peekable();
        versions.peek().is_some()
            && !versions.any(|own| own.version == locked.version && own.schema.shape() == locked.schema.shape())
    });
    let locked =
        locked.map(|own| Version { name: &own.contract, number: own.version, contract: None, schema: &own.schema });
    let mut versions: Vec<_> = locked.chain(files).collect();
    versions.sort_by_key(|version| (version.name, version.number));

    let (folder, mut pairs, mut all) = (Folder::on_disk(path), 0, Vec::new());
    for (at, newer) in versions.iter().enumerate() {
        for older in versions[..at].iter().filter(|older| older.name == newer.name) {
            pairs += 1;
            let sources = newer.contract.and_then(|contract| folder.with_imports(&format!("{contract}.avsc")).ok());
            for found in
                directions.iter().flat_map(|direction| breaks(&older.schema.plan, &newer.schema.plan, *direction))
            {
                let place = sources
                    .as_ref()
                    .map(|sources| error_at(sources, &found.place.0, found.place.1.as_deref(), String::new()));
                let (file, line) = place.map_or((path.join(LOCK_FILE), None), |place| (place.file, place.line));
                let retired = [older, newer].iter().any(|version| version.is_retired(contracts));
                all.push(Incompatibility { older: older.label(), newer: newer.label(), retired, found, file, line });
            }
        }
    }
    (pairs, all)
}
