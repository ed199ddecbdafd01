//! Loading a set of contracts, and the checks that involve several of them.

use std::collections::HashMap;
use std::fs;
use std::path::Path;
use std::sync::{Arc, LazyLock};

use super::source::Folder;
use super::{LoadError, LoadErrors, compile};
use crate::avro::plan::ROOT;
use crate::{Contract, Contracts};

/// Pairs each path under a folder of this crate with its text.
macro_rules! embed {
    ($folder:literal: $($path:literal),*) => {
        [$(($path, include_str!(concat!("../../", $folder, "/", $path)))),*]
    };
}

impl Contracts {
    /// The reference fleet's contract files.
    pub const REFERENCE_FILES: [(&'static str, &'static str); 6] = embed!("contracts":
        "research_request.v1.avsc", "research_return.v1.avsc", "result_artifact.v1.avsc",
        "step_drop.v0.avsc", "step_drop.v1.avsc", "types/stamp.v1.avsc");

    /// Loads every `NAME.vN.avsc` in `folder`.
    pub fn load(folder: &Path) -> Result<Self, LoadErrors> {
        load_all(&Folder::on_disk(folder), &contract_files(folder)?, true)
    }

    /// Loads contracts from pairs of a relative path and the file's text.
    pub fn from_files(files: &[(&str, &str)]) -> Result<Self, LoadErrors> {
        from_files(files, true)
    }

    /// Dropgate's own contracts, which travel on the route `dropgate`.
    pub fn built_in() -> &'static Self {
        static BUILT_IN: LazyLock<Contracts> = LazyLock::new(|| {
            let files = embed!("builtin": "door_refusal.v1.avsc", "door_return.v1.avsc", "run_started.v1.avsc",
                "types/run_stamp.v1.avsc", "types/violation.v1.avsc");
            from_files(&files, false).expect("the built-in contracts load")
        });
        &BUILT_IN
    }
}

impl Contract {
    /// Compiles one self-contained contract from its file name and text.
    pub fn from_text(file_name: &str, text: &str) -> Result<Self, LoadErrors> {
        compile::contract(&Folder::new(Path::new(""), |_| Ok(text.into())), file_name).map_err(LoadErrors)
    }
}

pub(super) fn contract_files(folder: &Path) -> Result<Vec<String>, LoadErrors> {
    let fail = |message: String| LoadErrors(vec![LoadError { file: folder.into(), line: None, message }]);
    let mut names: Vec<String> = fs::read_dir(folder)
        .and_then(|entries| entries.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect())
        .map_err(|error| fail(format!("cannot read the contracts folder: {error}; run this in the project's folder, beside dropgate.toml, or name the folder (--contracts)")))?;
    names.retain(|name| is_contract_file(name));
    if names.is_empty() {
        Err(fail("holds no contract; a contract is a file named NAME.vN.avsc".into()))
    } else {
        Ok(names)
    }
}

pub fn is_contract_file(path: &str) -> bool {
    // Editors and Kubernetes keep their own files behind a dot.
    path.to_lowercase().ends_with(".avsc") && !path.starts_with('.') && !path.contains('/')
}

fn from_files(files: &[(&str, &str)], are_users: bool) -> Result<Contracts, LoadErrors> {
    let read = |name: &str| {
        let file = files.iter().find(|(path, _)| *path == name);
        file.map(|(_, text)| (*text).to_owned()).ok_or(std::io::ErrorKind::NotFound.into())
    };
    let names: Vec<_> =
        files.iter().map(|(path, _)| (*path).to_owned()).filter(|path| is_contract_file(path)).collect();
    load_all(&Folder::new(Path::new(""), read), &names, are_users)
}

pub(super) fn load_all(folder: &Folder<'_>, names: &[String], are_users: bool) -> Result<Contracts, LoadErrors> {
    let (mut loaded, mut errors) = (Vec::new(), Vec::new());
    for name in names {
        match compile::contract(folder, name) {
            Ok(contract) => loaded.push(Arc::new(contract)),
            Err(found) => errors.extend(found),
        }
    }
    let contracts: Contracts = loaded.into_iter().collect();
    let all_loaded = errors.is_empty();
    let mut live_shapes = HashMap::new();
    for contract in contracts.iter() {
        let mut report =
            |needle: &str, message: String| errors.push(folder.error_in(&format!("{contract}.avsc"), needle, message));
        if are_users && contract.is_built_in() {
            report("name", format!("`{}` is the name of a built-in contract; rename the file", contract.name));
        }
        if contract.retired {
            continue;
        }
        if let Some(twin) = live_shapes.insert(contract.schema.shape(), contract) {
            report(
                "name",
                format!(
                    "has the same shape as {twin}, so a record could not tell them apart; retire one, or rename its record"
                ),
            );
        }
        if let Some(Err(message)) =
            contract.reply.as_ref().filter(|_| all_loaded).map(|reply| check_reply(&contracts, contract, reply))
        {
            report("reply", message);
        }
    }
    // A fault in a shared type is found once for each contract that imports it.
    errors.sort();
    errors.dedup();
    if errors.is_empty() { Ok(contracts) } else { Err(LoadErrors(errors)) }
}

fn check_reply(contracts: &Contracts, request: &Contract, reply: &str) -> Result<(), String> {
    let reply = contracts.find(reply).map_err(|error| format!("`reply`: {error}"))?;
    if reply.retired {
        return Err(format!("its reply, {reply}, is retired; name a live version"));
    }
    if request.stamp().and_then(|(_, stamp)| stamp.position("drop_id")).is_none() {
        return Err("a contract with a `reply` needs a field `drop_id` in its stamp, for the reply to name".into());
    }
    let request_id = reply.schema.plan.record(ROOT).and_then(|root| root.position("request_id"));
    request_id
        .map(drop)
        .ok_or_else(|| format!("its reply, {reply}, needs a field `request_id` for the request's `drop_id`"))
}
