//! The three ways to mend letters: a JSON Patch, a command, and a file that was mended by hand.

use std::collections::HashMap;
use std::io::{BufReader, Write};
use std::process::{Command, Stdio};

use dropgate_bus::Record;
use dropgate_records::Origin;
use dropgate_records::RecordView;
use dropgate_schemas::{Json, JsonRecords, Limits, Sensitive};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};

use super::masks::has_mask;
use super::mended::Attempt;
use crate::{AdminError, Header, Key};

pub struct Fix {
    pub(super) kind: Kind,
    /// Of the patch, the command or the file, for the ledger.
    pub(super) hash: String,
}

pub(super) enum Kind {
    Patch {
        patch: json_patch::Patch,
        has_mask: bool,
    },
    Command(String),
    /// Each letter as it was exported, and then changed.
    Edits(HashMap<Origin, Map<String, Value>>),
}

/// With the limits and the messages of the JSON form, and never by keeping one of two equal keys.
pub(super) fn parse<T: DeserializeOwned>(text: &[u8], line: usize) -> Result<T, String> {
    let json = Json::parse_from_line(text, line, &Limits::CEILING).map_err(|error| error.to_string())?;
    if let Some(key) = json.repeated_key() {
        return Err(format!("has the key `{key}` twice in one object, from line {line} on"));
    }
    serde_json::from_slice(text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text)).map_err(|error| error.to_string())
}

impl Fix {
    fn new(kind: Kind, text: &[u8]) -> Self {
        Self { kind, hash: format!("sha256:{}", hex::encode(Sha256::digest(text))) }
    }

    /// RFC 6902.
    pub fn patch(text: &[u8]) -> Result<Self, String> {
        if !parse::<Value>(text, 1)?.is_array() {
            return Err(
                r#"needs to be a JSON Patch, which is a list such as [{"op": "replace", "path": "/a", "value": 1}]"#
                    .into(),
            );
        }
        let patch: json_patch::Patch = parse(text, 1).map_err(|cause| format!("needs to be a JSON Patch: {cause}"))?;
        Ok(Self::new(Kind::Patch { has_mask: has_mask(&patch.to_string()), patch }, text))
    }

    /// A shell command that reads records as JSON Lines, and writes one for each, or null to leave it.
    pub fn command(command: &str) -> Self {
        Self::new(Kind::Command(command.into()), command.as_bytes())
    }

    /// What `dlq export` wrote, after mending.
    pub fn edits(text: &[u8]) -> Result<Self, String> {
        let (mut records, mut edits) = (JsonRecords::new(text, &Limits::CEILING), HashMap::new());
        while let Ok(Some((line, record))) = records.next_record() {
            let letter: Map<String, Value> = parse(record, line)?;
            let id = letter.get("origin").and_then(Value::as_str).and_then(|id| id.parse::<Origin>().ok());
            let id = id.ok_or_else(|| {
                format!("needs each letter's `origin` as `dlq export` wrote it, and line {line} has none")
            })?;
            if edits.insert(id.clone(), letter).is_some() {
                return Err(format!("has the letter {id} a second time on line {line}"));
            }
        }
        if edits.is_empty() { Err("holds no letter".into()) } else { Ok(Self::new(Kind::Edits(edits), text)) }
    }

    /// One letter's record, after mending.
    pub fn edit(id: &Origin, record: &[u8]) -> Result<Self, String> {
        let letter = Map::from_iter([("record".into(), parse(record, 1)?)]);
        Ok(Self::new(Kind::Edits([(id.clone(), letter)].into()), record))
    }

    /// The letters that it is about, if it names them.
    pub fn ids(&self) -> Option<impl Iterator<Item = &Origin>> {
        if let Kind::Edits(edits) = &self.kind { Some(edits.keys()) } else { None }
    }
}

/// Runs `command` on one batch. It is started anew for each, since most tools write only when their input ends.
pub(super) fn run(command: &str, records: &[&Value]) -> Result<Vec<Value>, AdminError> {
    let failed =
        |why: String| AdminError::Request(format!("the command of --exec {why}. Nothing of this batch was sent"));
    let child = Command::new("sh").args(["-c", command]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
    let mut child = child.map_err(|cause| failed(format!("cannot be started: {cause}")))?;
    let input: String = records.iter().map(|record| format!("{record}\n")).collect();
    let (mut stdin, stdout) = (child.stdin.take().expect("it is piped"), child.stdout.take().expect("it is piped"));
    // One that stops reading shows in its exit code, or in the count.
    std::thread::spawn(move || stdin.write_all(input.as_bytes()).is_ok());
    let (mut output, mut mended) = (JsonRecords::new(BufReader::new(stdout), &Limits::CEILING), Vec::new());
    let mut read = || {
        while let Some((line, text)) = output.next_record().map_err(|cause| format!("cannot be read: {cause}"))? {
            if mended.len() == records.len() {
                return Err(format!("wrote more than the {} records that it was given", records.len()));
            }
            mended.push(parse(text, line).map_err(|cause| format!("wrote a record that {cause}"))?);
        }
        Ok(())
    };
    let read = read().inspect_err(|_| child.kill().unwrap_or_default());
    let status = child.wait()?;
    read.map_err(failed)?;
    if !status.success() {
        return Err(failed(format!("ended with {status}")));
    }
    if mended.len() < records.len() {
        return Err(failed(format!(
            "wrote {} records for {}; it must write null for one that it leaves",
            mended.len(),
            records.len()
        )));
    }
    let drop_id = |record: &Value| record["stamp"]["drop_id"].as_str().map(str::to_owned);
    let given: std::collections::HashSet<_> = records.iter().filter_map(|record| drop_id(record)).collect();
    if records.iter().zip(&mended).any(|(before, after)| {
        drop_id(after).is_some_and(|id| Some(&id) != drop_id(before).as_ref() && given.contains(&id))
    }) {
        return Err(failed("changed the order of the records, which tells whose key and headers are whose".into()));
    }
    Ok(mended)
}

/// The key in an exported letter, if it was changed. Changed headers or bytes are refused rather than ignored.
pub(super) fn edited_key(edit: &Map<String, Value>, record: &Record) -> Attempt<Option<Option<Vec<u8>>>> {
    let forms = [Sensitive::Reveal, Sensitive::Mask];
    let keys = forms.map(|form| Key::of(record.key(), form));
    let headers = forms.map(|form| Header::all_of(record, form));
    if edit
        .get("headers")
        .is_some_and(|given| !Vec::<Header>::deserialize(given).is_ok_and(|given| headers.contains(&given)))
    {
        return Err("`headers` cannot be mended".into());
    }
    if edit.get("hex").is_some_and(|given| given.as_str() != record.value().map(hex::encode).as_deref()) {
        return Err("`hex` cannot be mended; put the record's JSON form in `record`".into());
    }
    let given =
        ["key", "key_base64"].into_iter().find_map(|name| Some(Key::deserialize(json!({name: edit.get(name)?}))));
    match given.transpose().map_err(|_| "`key` must be a string or null")? {
        None => Ok(None),
        Some(given) if keys.contains(&given) => Ok(None),
        Some(Key::Text(Some(text))) if has_mask(&text) => {
            Err("the mask in `key` was altered, and a mask is never staged".into())
        }
        Some(given) => Ok(Some(given.bytes().map_err(|_| "`key_base64` must be base64")?)),
    }
}
