//! Reading contract files. Their text is kept, so that an error can name its line.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap};
use std::fmt::Display;
use std::path::{Component, Path, PathBuf};
use std::rc::Rc;
use std::{fs, io};

use serde_json::Value;

use super::LoadError;
use crate::avro::imports::defined_name;
use crate::avro::plan::short_name;
use crate::json::near_miss;
use crate::{Json, Limits};

pub(crate) struct Source {
    pub path: PathBuf,
    pub text: String,
    pub json: Value,
}

impl Source {
    /// `written` may have a byte-order mark and comments.
    pub fn parse(path: PathBuf, written: &str) -> Result<Self, LoadError> {
        let error =
            |line, cause: &dyn Display| LoadError { file: path.clone(), line, message: format!("not JSON: {cause}") };
        let text = without_comments(written.trim_start_matches('\u{feff}'))
            .map_err(|_| error(None, &"a `/` outside a string starts no comment"))?;
        let json = serde_json::from_str(&text).map_err(|cause| match near_miss(text.as_bytes(), &cause) {
            Some(mistake) => error(Some(cause.line()), &mistake),
            None => error(Some(cause.line()), &cause),
        })?;
        Ok(Self { path, text, json })
    }

    /// The first line that has `needle` as a JSON string.
    pub fn line_of(&self, needle: &str) -> Option<usize> {
        let at = self.text.find(&Value::from(needle).to_string())?;
        Some(self.line_at(at))
    }

    pub fn line_at(&self, offset: usize) -> usize {
        self.text[..offset].matches('\n').count() + 1
    }

    pub fn error(&self, needle: &str, message: String) -> LoadError {
        LoadError { file: self.path.clone(), line: self.line_of(needle), message }
    }

    /// The paths that this file imports.
    fn imports(&self) -> Result<Vec<String>, LoadError> {
        let Some(list) = self.json.get("imports") else { return Ok(Vec::new()) };
        serde_json::from_value(list.clone())
            .map_err(|_| self.error("imports", "`imports` must be a list of paths".into()))
    }
}

type Read<'a> = dyn Fn(&str) -> io::Result<String> + 'a;

/// A contracts folder, which reads each of its files once.
pub(super) struct Folder<'a> {
    path: &'a Path,
    read: Box<Read<'a>>,
    is_on_disk: bool,
    sources: RefCell<HashMap<String, Rc<Source>>>,
}

impl<'a> Folder<'a> {
    pub fn new(path: &'a Path, read: impl Fn(&str) -> io::Result<String> + 'a) -> Self {
        Self { path, read: Box::new(read), is_on_disk: false, sources: RefCell::default() }
    }

    pub fn on_disk(path: &'a Path) -> Self {
        Self { is_on_disk: true, ..Self::new(path, move |name| fs::read_to_string(path.join(name))) }
    }

    /// A file whose top type has this name, as an import would name it. Shared types come first, and later versions.
    pub fn file_that_defines(&self, name: &str) -> Option<String> {
        if !self.is_on_disk {
            return None;
        }
        let files_in = |prefix: &str| {
            let entries = fs::read_dir(self.path.join(prefix)).into_iter().flatten().flatten();
            BTreeSet::from_iter(entries.map(|entry| format!("{prefix}{}", entry.file_name().display())))
        };
        let defines = |file: &String| {
            let source = self.source(file, |_| self.error_in(file, "", String::new()));
            let defined = source.ok().and_then(|source| defined_name(&source.json, ""));
            defined.is_some_and(|defined| defined == name || short_name(&defined) == name)
        };
        let files = ["types/", ""].into_iter().flat_map(|prefix| files_in(prefix).into_iter().rev());
        files.filter(|file| file.ends_with(".avsc")).find(defines)
    }

    pub fn error_in(&self, name: &str, needle: &str, message: String) -> LoadError {
        let line = self.sources.borrow().get(name).and_then(|source| source.line_of(needle));
        LoadError { file: self.path.join(name), line, message }
    }

    /// The file `name`, followed by all that it imports, directly or not.
    pub fn with_imports(&self, name: &str) -> Result<Vec<Rc<Source>>, LoadError> {
        let mut sources = vec![self.source(name, |error| self.error_in(name, "", format!("cannot be read: {error}")))?];
        let mut visited = 0;
        while let Some(importer) = sources.get(visited).cloned() {
            visited += 1;
            for import in importer.imports()? {
                let is_inside = Path::new(&import)
                    .components()
                    .all(|part| matches!(part, Component::Normal(_) | Component::CurDir));
                if !is_inside {
                    let message = format!("the import `{import}` must lie inside the contracts folder");
                    return Err(importer.error(&import, message));
                }
                let source = self
                    .source(&import, |error| importer.error(&import, format!("cannot import `{import}`: {error}")))?;
                if !sources.iter().any(|known| Rc::ptr_eq(known, &source)) {
                    sources.push(source);
                }
            }
        }
        Ok(sources)
    }

    fn source(&self, name: &str, unreadable: impl FnOnce(io::Error) -> LoadError) -> Result<Rc<Source>, LoadError> {
        if let Some(source) = self.sources.borrow().get(name) {
            return Ok(source.clone());
        }
        let written = (self.read)(name).map_err(unreadable)?;
        let source = Rc::new(Source::parse(self.path.join(name), &written)?);
        // The later of two `rules` would silently replace the earlier.
        if let Ok(json) = Json::parse(source.text.as_bytes(), &Limits::default())
            && let Some(key) = json.repeated_key()
        {
            return Err(source.error(key, format!("the key `{key}` appears twice in one object")));
        }
        self.sources.borrow_mut().insert(name.into(), source.clone());
        Ok(source)
    }
}

/// The text with spaces for its comments, which Java's parser takes. Its lines keep their numbers.
fn without_comments(text: &str) -> io::Result<String> {
    let mut stripped = text.to_owned();
    json_strip_comments::strip(&mut stripped)?;
    for (at, line_end) in text.match_indices('\n') {
        stripped.replace_range(at..=at, line_end);
    }
    Ok(stripped)
}
