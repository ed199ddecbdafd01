//! Importing Avro files and JSON Schemas as contracts.

mod avro;
mod files;
mod json_schema;

use std::path::{Path, PathBuf};
use std::rc::Rc;

use self::avro::AvroFiles;
use self::files::Found;
use self::json_schema::Documents;
use crate::avro::plan::ROOT;
use crate::load::Source;
use crate::{Adopted, Adopter, LoadError, LoadErrors, Lock};

/// The choices for JSON Schemas. An Avro schema keeps its shape, and replaces no file.
#[derive(Clone, Copy)]
pub struct ImportOptions {
    /// Whether their contracts get the folder's stamp.
    pub stamps_models: bool,
    /// Whether a contract of the same shape is rewritten if it differs.
    pub updates: bool,
}

/// What became of one schema.
#[derive(Debug)]
pub struct Imported {
    /// Its file, or its model's name.
    pub source: String,
    pub outcome: Outcome,
}

#[derive(Debug)]
pub enum Outcome {
    Adopted(Adopted),
    /// Why a valid file is no contract.
    Skipped(String),
    Failed(Vec<LoadError>),
}

/// An import into one contracts folder. Nothing reaches the folder before [`write`](Self::write).
pub struct Importer {
    folder: PathBuf,
    adopter: Adopter,
    options: ImportOptions,
}

impl Importer {
    pub fn open(folder: &Path, lock: Lock, options: ImportOptions) -> Result<Self, LoadErrors> {
        Ok(Self { folder: folder.into(), adopter: Adopter::open(folder, lock)?, options })
    }

    /// Imports these files, and the schemas in these folders. They may name one another's types.
    pub fn import_files(&mut self, paths: &[PathBuf]) -> Vec<Imported> {
        let found = files::find(paths, &self.folder);
        let avro = AvroFiles::new(found.iter().filter_map(|(_, found)| found.avro()));
        let documents = Documents::new(found.iter().filter_map(|(_, found)| found.json_schema()));
        let mut results = Vec::new();
        for (path, found) in &found {
            let outcomes = match found {
                Found::Avro(source) => self.import_avro(&avro, source),
                Found::JsonSchema(source) => self.import_json_schema(&documents, source, &[]),
                Found::Other => vec![Outcome::Skipped("it is neither Avro nor JSON Schema".into())],
                Found::Faulty(error) => vec![Outcome::Failed(vec![error.clone()])],
            };
            results
                .extend(outcomes.into_iter().map(|outcome| Imported { source: path.display().to_string(), outcome }));
        }
        results
    }

    /// Imports the JSON Schema of a model. `not_carried` is what the model checks beyond that.
    pub fn import_model(&mut self, name: &str, schema: &str, not_carried: Vec<String>) -> Vec<Imported> {
        let mut outcomes = match Source::parse(name.into(), schema).map(Rc::new) {
            Ok(source) => self.import_json_schema(&Documents::new([&source]), &source, &not_carried),
            Err(error) => vec![Outcome::Failed(vec![error])],
        };
        // The user has never seen that text, so its lines would mean nothing.
        for outcome in &mut outcomes {
            if let Outcome::Failed(errors) = outcome {
                for error in errors {
                    error.line = None;
                }
            }
        }
        outcomes.into_iter().map(|outcome| Imported { source: name.into(), outcome }).collect()
    }

    pub fn write(self) -> Result<(), LoadErrors> {
        self.adopter.write()
    }

    fn import_avro(&mut self, files: &AvroFiles, source: &Rc<Source>) -> Vec<Outcome> {
        let mut outcomes = Vec::new();
        for schema in files.schemas(source) {
            outcomes.push(match schema {
                Ok(schema) if schema.plan.record(ROOT).is_none() => {
                    Outcome::Skipped(format!("`{}` is not a record", schema.name()))
                }
                Ok(schema) => match self.adopter.adopt_record(&schema) {
                    Ok(adopted) => Outcome::Adopted(adopted),
                    Err(message) => Outcome::Failed(vec![source.error("name", message)]),
                },
                Err(errors) => Outcome::Failed(errors),
            });
        }
        outcomes
    }

    fn import_json_schema(
        &mut self,
        documents: &Documents,
        source: &Rc<Source>,
        more_notes: &[String],
    ) -> Vec<Outcome> {
        let ImportOptions { stamps_models, updates } = self.options;
        let converted = match json_schema::convert(documents, source, stamps_models) {
            Ok(converted) if converted.is_empty() => {
                return vec![Outcome::Skipped("it is not an object with `properties`".into())];
            }
            Ok(converted) => converted,
            Err(errors) => return vec![Outcome::Failed(errors)],
        };
        let adopt =
            |json_schema::Converted { record, notes }| match self.adopter.adopt_model(record, stamps_models, updates) {
                Ok(Adopted::Written { path, left_out }) => {
                    Outcome::Adopted(Adopted::Written { path, left_out: [more_notes, &notes, &left_out].concat() })
                }
                Ok(present) => Outcome::Adopted(present),
                Err(messages) => {
                    Outcome::Failed(messages.into_iter().map(|message| error_in_model(source, message)).collect())
                }
            };
        converted.into_iter().map(adopt).collect()
    }
}

/// An error at the line of the first name in `message`.
fn error_in_model(source: &Source, mut message: String) -> LoadError {
    let name = message.split('`').nth(1).unwrap_or_default().to_owned();
    if message.starts_with("the body's field") {
        message += "; or import it with --no-stamp";
    }
    source.error(&name, message)
}
