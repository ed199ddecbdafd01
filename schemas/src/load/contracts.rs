//! Loading a set of contracts, and the checks that involve several of them.

use std::collections::HashMap;
use std::fs;
use std::path::Path;
use std::sync::{Arc, LazyLock};

use super::source::Folder;
use super::{LoadError, LoadErrors, compile};
use crate::avro::plan::ROOT;
use crate::{Contract, Contracts, NoSuchContract};

/// Who wrote a set of contracts. A user's may not take the name of a built-in one.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Origin {
    User,
    BuiltIn,
}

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
        load_all(&Folder::on_disk(folder), &contract_files(folder)?, Origin::User)
    }

    /// Loads contracts from pairs of a relative path and the file's text.
    pub fn from_files(files: &[(&str, &str)]) -> Result<Self, LoadErrors> {
        from_files(files, Origin::User)
    }

    /// Dropgate's own contracts, which travel on the route `dropgate`.
    pub fn built_in() -> &'static Self {
        static BUILT_IN: LazyLock<Contracts> = LazyLock::new(|| {
            let files = embed!("builtin": "door_refusal.v1.avsc", "door_return.v1.avsc", "run_started.v1.avsc",
                "types/run_stamp.v1.avsc", "types/violation.v1.avsc");
            from_files(&files, Origin::BuiltIn).expect("the built-in contracts load")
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

/// The names of the contract files in a folder. Fails if there are none.
pub(super) fn contract_files(folder: &Path) -> Result<Vec<String>, LoadErrors> {
    let fail = |message: String| LoadErrors(vec![LoadError { file: folder.into(), line: None, message }]);
    let list = || -> std::io::Result<Vec<String>> {
        fs::read_dir(folder)?.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect()
    };
    let mut names = list().map_err(|error| {
        fail(format!(
            "cannot read the contracts folder: {error}; run this in the project's folder, beside dropgate.toml, \
             or name the folder (--contracts)"
        ))
    })?;
    names.retain(|name| is_contract_file(name));
    if names.is_empty() {
        Err(fail("holds no contract; a contract is a file named NAME.vN.avsc".into()))
    } else {
        Ok(names)
    }
}

/// Whether a path, relative to the contracts folder, is that of a contract rather than a shared type or another file.
pub fn is_contract_file(path: &str) -> bool {
    // The names of editors' and Kubernetes' own files start with a dot.
    path.to_lowercase().ends_with(".avsc") && !path.starts_with('.') && !path.contains('/')
}

fn from_files(files: &[(&str, &str)], origin: Origin) -> Result<Contracts, LoadErrors> {
    let read = |name: &str| {
        let file = files.iter().find(|(path, _)| *path == name);
        file.map(|(_, text)| (*text).to_owned()).ok_or(std::io::ErrorKind::NotFound.into())
    };
    let names: Vec<_> =
        files.iter().map(|(path, _)| (*path).to_owned()).filter(|path| is_contract_file(path)).collect();
    load_all(&Folder::new(Path::new(""), read), &names, origin)
}

pub(super) fn load_all(folder: &Folder<'_>, names: &[String], origin: Origin) -> Result<Contracts, LoadErrors> {
    let mut loaded = Vec::new();
    let mut errors = Vec::new();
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
        if origin == Origin::User && contract.is_built_in() {
            report("name", format!("`{}` is the name of a built-in contract; rename the file", contract.name));
        }
        if contract.retired {
            continue;
        }
        if let Some(other) = live_shapes.insert(contract.schema.shape(), contract) {
            let message = format!(
                "has the same shape as {other}, so a record could not tell them apart; retire one, or rename its record"
            );
            report("name", message);
        }
        if all_loaded
            && let Some(reply) = &contract.reply
            && let Err(error) = check_reply(&contracts, contract, reply)
        {
            report("reply", error.to_string());
        }
    }
    // A fault in a shared type is found once for each contract that imports it.
    errors.sort();
    errors.dedup();
    if errors.is_empty() { Ok(contracts) } else { Err(LoadErrors(errors)) }
}

#[derive(Debug, thiserror::Error)]
enum ReplyError {
    #[error("`reply`: {0}")]
    Unknown(#[from] NoSuchContract),
    #[error("its reply, {reply}, is retired; name a live version")]
    Retired { reply: String },
    #[error("a contract with a `reply` needs a field `drop_id` in its stamp, for the reply to name")]
    NoDropId,
    #[error("its reply, {reply}, needs a field `request_id` for the request's `drop_id`")]
    NoRequestId { reply: String },
}

fn check_reply(contracts: &Contracts, request: &Contract, reply: &str) -> Result<(), ReplyError> {
    let reply = contracts.find(reply)?;
    if reply.retired {
        return Err(ReplyError::Retired { reply: reply.to_string() });
    }
    if request.stamp().and_then(|(_, stamp)| stamp.position("drop_id")).is_none() {
        return Err(ReplyError::NoDropId);
    }
    if reply.schema.plan.record(ROOT).and_then(|root| root.position("request_id")).is_none() {
        return Err(ReplyError::NoRequestId { reply: reply.to_string() });
    }
    Ok(())
}
