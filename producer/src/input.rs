//! The records in a file that a person or a program wrote.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail};

use dropgate_schemas::{Container, Contract, Contracts, Json, JsonRecords, Limits, Schema, split_branch};

use crate::draft::Draft;

/// A callback that takes a record's position in its file, and the record.
pub type Visit<'v> = dyn FnMut(String, Draft<'_>) -> Result<()> + 'v;

const STANDARD_INPUT: &str = "-";

/// The contract that a file is held to: a built-in one, which needs no folder, or one of `folder`.
pub fn contract_named(name: &str, folder: &Path) -> Result<Arc<Contract>> {
    Ok(match Contracts::built_in().find(name) {
        Ok(own) => own.clone(),
        Err(_) => Contracts::load(folder)?.find(name)?.clone(),
    })
}

/// Fails before any record is visited if a file cannot be opened, so that a mistyped name sends nothing.
///
/// Of a container whose schema is a union, it visits the contract's branch. It gives the number of the other records.
pub fn for_each(files: &[PathBuf], contract: &Arc<Contract>, limits: &Limits, visit: &mut Visit<'_>) -> Result<u64> {
    for path in files.iter().filter(|path| *path != Path::new(STANDARD_INPUT)) {
        if path.metadata().with_context(|| format!("cannot read {}", path.display()))?.is_dir() {
            bail!("{} is a folder; name the files in it", path.display());
        }
    }
    let standard_input = [PathBuf::from(STANDARD_INPUT)];
    let mut left_out = 0;
    for path in if files.is_empty() { &standard_input[..] } else { files } {
        let name = if path == Path::new(STANDARD_INPUT) { "stdin".into() } else { path.display().to_string() };
        left_out += read_file(path, &name, contract, limits, visit).with_context(|| format!("cannot read {name}"))?;
    }
    Ok(left_out)
}

fn read_file(path: &Path, name: &str, contract: &Arc<Contract>, limits: &Limits, visit: &mut Visit<'_>) -> Result<u64> {
    let source: Box<dyn Read> =
        if path == Path::new(STANDARD_INPUT) { Box::new(io::stdin()) } else { Box::new(File::open(path)?) };
    let mut input = BufReader::with_capacity(1 << 16, source);
    let mut bytes = Vec::new();
    if path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("bin")) {
        // One byte past the limit is enough for the judge to refuse it.
        input.take(limits.max_bytes as u64 + 1).read_to_end(&mut bytes)?;
        return visit(name.into(), Draft::Datum(&bytes)).map(|()| 0);
    }
    match input.fill_buf()? {
        start if start.starts_with(Container::MAGIC) => {
            input.read_to_end(&mut bytes)?;
            read_container(&Container::open(&bytes)?, name, contract, limits, visit)
        }
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => bail!("it is UTF-16, and JSON is UTF-8; save it as UTF-8"),
        _ => read_json(JsonRecords::new(input, limits), name, limits, visit).map(|()| 0),
    }
}

fn read_json(mut records: JsonRecords<impl BufRead>, name: &str, limits: &Limits, visit: &mut Visit<'_>) -> Result<()> {
    let mut is_empty = true;
    while let Some((line, text)) = records.next_record()? {
        is_empty = false;
        let draft = match Json::parse_from_line(text, line, limits) {
            Ok(json) => Draft::Json(json),
            Err(error) => Draft::Unreadable(error.into()),
        };
        visit(format!("{name}:{line}"), draft)?;
    }
    if is_empty { bail!("it holds no record") } else { Ok(()) }
}

fn read_container(
    container: &Container<'_>,
    name: &str,
    contract: &Arc<Contract>,
    limits: &Limits,
    visit: &mut Visit<'_>,
) -> Result<u64> {
    let is_wanted = |branch: &Arc<Schema>| branch.shape() == contract.schema.shape();
    let branches = container.schema.branches().filter(|branches| branches.iter().any(is_wanted));
    let mismatch = Contracts::from_iter([contract.clone()]).admit(&container.schema).err();
    let mut number = 0;
    let mut left_out = 0;
    container.for_each(limits, |datum| {
        number += 1;
        let draft = match (datum, branches, &mismatch) {
            (_, None, Some(violation)) => Draft::Unreadable(violation.clone()),
            (Err(violation), ..) => Draft::Unreadable(violation),
            (Ok(datum), None, None) => Draft::Datum(datum),
            (Ok(datum), Some(branches), _) => match split_branch(branches, datum) {
                Some((branch, own)) if is_wanted(branch) => Draft::Datum(own),
                _ => {
                    left_out += 1;
                    return Ok(());
                }
            },
        };
        visit(format!("{name}#{number}"), draft)
    })?;
    Ok(left_out)
}
