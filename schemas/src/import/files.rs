//! Finding the schemas among the files that a user names, and telling Avro from JSON Schema.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use serde_json::Value;
use walkdir::{DirEntry, WalkDir};

use crate::LoadError;
use crate::load::Source;

/// The size past which a file is data, and not read.
const MAX_FILE_BYTES: u64 = 16 << 20;

const AVRO_ENDINGS: [&str; 3] = ["avsc", "avpr", "avdl"];
const OTHER_ENDINGS: [&str; 2] = ["json", "avro"];

pub(super) enum Found {
    Avro(Rc<Source>),
    JsonSchema(Rc<Source>),
    /// A file in a folder that may well be data or settings.
    Other,
    Faulty(LoadError),
}

impl Found {
    pub fn avro(&self) -> Option<&Rc<Source>> {
        if let Self::Avro(source) = self { Some(source) } else { None }
    }

    pub fn json_schema(&self) -> Option<&Rc<Source>> {
        if let Self::JsonSchema(source) = self { Some(source) } else { None }
    }
}

/// Each file once, in the order of `paths`. The search leaves out hidden files and the contracts folder.
pub(super) fn find(paths: &[PathBuf], contracts: &Path) -> Vec<(PathBuf, Found)> {
    let contracts = contracts.canonicalize().ok();
    let is_searched = |entry: &DirEntry| {
        let is_hidden = entry.file_name().as_encoded_bytes().starts_with(b".") || entry.file_name() == "node_modules";
        let is_contracts = || entry.file_type().is_dir() && entry.path().canonicalize().ok() == contracts;
        entry.depth() == 0 || !is_hidden && !is_contracts()
    };
    let mut seen = HashSet::new();
    let mut found = Vec::new();
    for path in paths {
        let walk = WalkDir::new(path)
            .follow_links(true)
            .sort_by_key(|entry| natural_key(&entry.file_name().to_string_lossy()));
        for entry in walk.into_iter().filter_entry(is_searched) {
            match entry {
                Ok(entry) => {
                    let is_named = entry.depth() == 0;
                    let is_wanted =
                        is_named || AVRO_ENDINGS.iter().chain(&OTHER_ENDINGS).any(|own| ending(entry.path()) == *own);
                    if is_wanted
                        && !entry.file_type().is_dir()
                        && seen.insert(entry.path().canonicalize().unwrap_or(entry.path().into()))
                    {
                        found.push((entry.path().into(), read(entry.path(), is_named)));
                    }
                }
                Err(error) if error.loop_ancestor().is_some() => {}
                Err(error) => {
                    let file = error.path().unwrap_or(path).to_owned();
                    let cause = error.io_error().map_or(error.to_string(), ToString::to_string);
                    found.push((file.clone(), faulty(&file, format!("cannot be read: {cause}"))));
                }
            }
        }
    }
    found
}

/// A key that puts `v2` before `v10`, since the order of the files is that of a contract's versions.
fn natural_key(name: &str) -> Vec<(usize, Vec<u8>)> {
    let stem = name
        .rsplit_once('.')
        .filter(|(_, ending)| ending.starts_with(char::is_alphabetic))
        .map_or(name, |(stem, _)| stem);
    let runs = stem.as_bytes().chunk_by(|left, right| left.is_ascii_digit() == right.is_ascii_digit());
    let mut key = Vec::from_iter(runs.map(|run| (if run[0].is_ascii_digit() { run.len() } else { 0 }, run.to_vec())));
    key.push((0, [b"\0", name.as_bytes()].concat()));
    key
}

fn ending(path: &Path) -> String {
    path.extension().unwrap_or_default().to_string_lossy().to_lowercase()
}

fn faulty(path: &Path, message: String) -> Found {
    Found::Faulty(LoadError { file: path.into(), line: None, message })
}

/// `is_named` is false for a file that was found in a folder.
fn read(path: &Path, is_named: bool) -> Found {
    let ending = ending(path);
    if ending == "avdl" {
        return faulty(path, "Avro IDL must be converted first: avro-tools idl2schemata FILE.avdl FOLDER".into());
    }
    let is_avro = AVRO_ENDINGS.contains(&ending.as_str());
    match read_source(path) {
        Ok(source) if is_avro || looks_like_avro(&source.json) => Found::Avro(source.into()),
        Ok(source) if looks_like_json_schema(&source.json) => Found::JsonSchema(source.into()),
        Ok(_) if is_named => faulty(path, "is neither an Avro schema nor a JSON Schema".into()),
        Ok(_) => Found::Other,
        Err(error) if is_named || is_avro || may_be_broken_schema(path) => Found::Faulty(error),
        Err(_) => Found::Other,
    }
}

pub(super) fn read_source(path: &Path) -> Result<Source, LoadError> {
    let error = |message| LoadError { file: path.into(), line: None, message };
    if fs::metadata(path).is_ok_and(|file| file.len() > MAX_FILE_BYTES) {
        return Err(error(format!("is larger than a schema may be, which is {} MiB", MAX_FILE_BYTES >> 20)));
    }
    let text = fs::read_to_string(path).map_err(|cause| error(format!("cannot be read as UTF-8 text: {cause}")))?;
    Source::parse(path.into(), &text)
}

/// Whether a file that is not JSON starts as a schema does, unlike JSON Lines or a container file.
fn may_be_broken_schema(path: &Path) -> bool {
    let is_small = fs::metadata(path).is_ok_and(|file| file.len() <= MAX_FILE_BYTES);
    let has_keyword = |text: String| [r#""fields""#, r#""properties""#].iter().any(|key| text.contains(key));
    is_small && fs::read_to_string(path).is_ok_and(has_keyword)
}

fn looks_like_avro(json: &Value) -> bool {
    match json {
        Value::Array(types) => types.iter().any(looks_like_avro),
        _ => {
            matches!(json["type"].as_str(), Some("record" | "error" | "enum" | "fixed")) && json["name"].is_string()
                || json["protocol"].is_string() && json["types"].is_array()
        }
    }
}

fn looks_like_json_schema(json: &Value) -> bool {
    let has_schemas = |key: &str| {
        json[key].as_object().is_some_and(|all| all.values().all(|one| one.is_object() || one.is_boolean()))
    };
    json["$schema"].as_str().is_some_and(|dialect| dialect.contains("json-schema.org"))
        || json["type"] == "object"
        || ["properties", "$defs", "definitions"].into_iter().any(has_schemas)
        || ["$ref", "allOf", "anyOf", "oneOf"].iter().any(|key| json.get(key).is_some())
}
