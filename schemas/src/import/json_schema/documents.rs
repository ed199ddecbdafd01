//! JSON Schema documents, and the schemas in them with `$ref` and `allOf` resolved.

use std::cell::RefCell;
use std::collections::HashMap;
use std::path::PathBuf;
use std::rc::Rc;

use jsonptr::{Pointer, PointerBuf};
use percent_encoding::percent_decode_str;
use serde_json::Value;

use crate::LoadError;
use crate::import::files::read_source;
use crate::load::{Outline, Source};

/// A place in a document that holds a schema.
#[derive(Clone)]
pub(super) struct Part {
    source: Rc<Source>,
    pointer: PointerBuf,
    /// True if a `$ref` led here, so that the place has a name.
    is_referenced: bool,
    /// True once its `anyOf` or `oneOf` has been replaced by one alternative.
    pub is_decided: bool,
}

impl Part {
    pub fn json(&self) -> &Value {
        self.pointer.resolve(&self.source.json).unwrap_or(&Value::Null)
    }

    pub fn child(&self, tokens: &[&str]) -> Self {
        let mut pointer = self.pointer.clone();
        for token in tokens {
            pointer.push_back(*token);
        }
        Self { source: self.source.clone(), pointer, is_referenced: false, is_decided: false }
    }

    /// Each item of the list under `key`.
    pub fn list(&self, key: &str) -> Vec<Self> {
        let count = self.json()[key].as_array().map_or(0, Vec::len);
        (0..count).map(|index| self.child(&[key, &index.to_string()])).collect()
    }

    /// A text that is equal for two parts exactly when they are the same place.
    pub fn address(&self) -> String {
        format!("{}#{}", self.source.path.display(), self.pointer)
    }

    pub fn error(&self, key: &str, message: String) -> LoadError {
        Outline::of(&self.source).error_at_pointer(&self.pointer.with_trailing_token(key), message)
    }

    /// The name of a document, of a definition that is referred to, or of an alternative that has a title.
    fn name(&self) -> Option<String> {
        match self.pointer.last() {
            Some(key) if self.is_referenced => Some(key.decoded().into()),
            Some(key) => key.to_index().ok().and_then(|_| self.json()["title"].as_str()).map(Into::into),
            None => self.json()["title"].as_str().map(Into::into).or_else(|| {
                let file_name = self.source.path.file_name()?.to_str()?;
                file_name.split('.').next().map(Into::into)
            }),
        }
    }
}

/// The schemas that all apply to one value, the outermost first.
#[derive(Clone, Default)]
pub(super) struct Described(pub Vec<Part>);

impl Described {
    pub fn with<'s>(&'s self, keyword: &'s str) -> impl Iterator<Item = &'s Part> {
        self.0.iter().filter(move |part| part.json().get(keyword).is_some())
    }

    pub fn all<'s>(&'s self, keyword: &'s str) -> impl Iterator<Item = &'s Value> {
        self.0.iter().filter_map(move |part| part.json().get(keyword))
    }

    pub fn get(&self, keyword: &str) -> Option<&Value> {
        self.0.iter().find_map(|part| part.json().get(keyword))
    }

    pub fn has(&self, keyword: &str) -> bool {
        self.get(keyword).is_some()
    }

    /// The values that every `enum` and `const` allows, if there is one.
    pub fn listed_values(&self) -> Option<Vec<Value>> {
        let mut lists = self
            .all("const")
            .map(std::slice::from_ref)
            .chain(self.all("enum").filter_map(|list| Some(list.as_array()?.as_slice())));
        let mut values = lists.next()?.to_vec();
        for other in lists {
            values.retain(|value| other.contains(value));
        }
        Some(values)
    }

    /// The name of the definition, if it is one, and the parts from there on, which lack the field's own annotations.
    pub fn definition(&self) -> Option<(String, Self)> {
        let is_more_than_reference =
            |part: &Part| ["properties", "allOf", "enum", "const"].iter().any(|key| part.json().get(key).is_some());
        let mut parts = self.0.iter().enumerate();
        let (index, name) =
            parts.find_map(|(index, part)| Some((index, part.name().filter(|_| is_more_than_reference(part))?)))?;
        Some((name, Self(self.0[index..].to_vec())))
    }
}

/// The documents of an import. A `$ref` may lead to them by their `$id`, and to any file by its relative path.
pub(crate) struct Documents {
    by_id: HashMap<String, Rc<Source>>,
    by_path: RefCell<HashMap<PathBuf, Rc<Source>>>,
}

impl Documents {
    pub fn new<'s>(sources: impl IntoIterator<Item = &'s Rc<Source>>) -> Self {
        let mut documents = Self { by_id: HashMap::new(), by_path: RefCell::default() };
        for source in sources {
            documents.by_id.extend(id_of(source).map(|id| (id.to_owned(), source.clone())));
            documents.by_path.get_mut().extend(source.path.canonicalize().map(|path| (path, source.clone())));
        }
        documents
    }

    pub(super) fn root(&self, source: &Rc<Source>) -> Result<Described, LoadError> {
        self.describe([Part {
            source: source.clone(),
            pointer: PointerBuf::new(),
            is_referenced: false,
            is_decided: false,
        }])
    }

    /// These parts, with all that they refer to and all of their `allOf`.
    pub(super) fn describe(&self, parts: impl IntoIterator<Item = Part>) -> Result<Described, LoadError> {
        let mut found = Vec::<Part>::new();
        let mut pending = Vec::from_iter(parts);
        pending.reverse();
        while let Some(part) = pending.pop() {
            if found.iter().any(|known| Rc::ptr_eq(&known.source, &part.source) && known.pointer == part.pointer) {
                continue;
            }
            if !part.json().is_object() && !part.json().is_boolean() {
                return Err(part.error("", "a schema must be an object, true or false".into()));
            }
            pending.extend(part.list("allOf").into_iter().rev());
            if let Some(reference) = part.json()["$ref"].as_str() {
                pending.push(self.follow(&part, reference)?);
            }
            found.push(part);
        }
        Ok(Described(found))
    }

    /// The schema once for each alternative of its first open `anyOf` or `oneOf`. `None` if it has neither.
    pub(super) fn alternatives(&self, schema: &Described) -> Result<Option<Vec<Described>>, LoadError> {
        let options_of =
            |part: &Part| if part.is_decided { Vec::new() } else { [part.list("anyOf"), part.list("oneOf")].concat() };
        let Some(index) = schema.0.iter().position(|part| !options_of(part).is_empty()) else { return Ok(None) };
        let mut shared = schema.0.clone();
        shared[index].is_decided = true;
        let alternative = |option| Ok(Described([shared.clone(), self.describe([option])?.0].concat()));
        options_of(&schema.0[index]).into_iter().map(alternative).collect::<Result<_, _>>().map(Some)
    }

    fn follow(&self, from: &Part, reference: &str) -> Result<Part, LoadError> {
        let fail = |cause: String| from.error("$ref", format!("the `$ref` to `{reference}` {cause}"));
        let (address, fragment) = reference.split_once('#').unwrap_or((reference, ""));
        let source = if address.is_empty() {
            from.source.clone()
        } else {
            self.document(&from.source, address).map_err(fail)?
        };
        let fragment = percent_decode_str(fragment).decode_utf8_lossy();
        let pointer = match Pointer::parse(&*fragment) {
            Ok(pointer) => pointer.resolve(&source.json).is_ok().then(|| pointer.to_buf()),
            Err(_) => find_anchor(&source.json, &fragment),
        };
        let pointer = pointer.ok_or_else(|| fail("leads nowhere; correct it".into()))?;
        Ok(Part { source, pointer, is_referenced: true, is_decided: false })
    }

    fn document(&self, from: &Source, address: &str) -> Result<Rc<Source>, String> {
        let beside_id = id_of(from).and_then(|id| id.rsplit_once('/')).map(|(base, _)| format!("{base}/{address}"));
        if let Some(source) =
            [Some(address), beside_id.as_deref()].into_iter().flatten().find_map(|id| self.by_id.get(id))
        {
            return Ok(source.clone());
        }
        if address.contains(':') || address.starts_with('/') {
            return Err("is not fetched; save that schema, with this `$id`, and import it too".into());
        }
        let path = from.path.with_file_name(&*percent_decode_str(address).decode_utf8_lossy());
        let canonical = path.canonicalize().map_err(|cause| format!("cannot be read: {cause}"))?;
        if !canonical.is_file() {
            return Err("is not a file".into());
        }
        if let Some(source) = self.by_path.borrow().get(&canonical) {
            return Ok(source.clone());
        }
        let source = Rc::new(read_source(&path).map_err(|error| format!("has a fault: {error}"))?);
        self.by_path.borrow_mut().insert(canonical, source.clone());
        Ok(source)
    }
}

fn id_of(source: &Source) -> Option<&str> {
    Some(source.json["$id"].as_str().or(source.json["id"].as_str())?.trim_end_matches('#'))
}

fn find_anchor(json: &Value, name: &str) -> Option<PointerBuf> {
    if json["$anchor"] == name || json["$id"].as_str().and_then(|id| id.strip_prefix('#')) == Some(name) {
        return Some(PointerBuf::new());
    }
    json.as_object()?.iter().find_map(|(key, inner)| Some(find_anchor(inner, name)?.with_leading_token(key)))
}
