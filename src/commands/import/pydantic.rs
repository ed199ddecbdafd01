//! Asking the user's Python for the JSON Schemas of pydantic models.

use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

const SCRIPT: &str = include_str!("pydantic_schemas.py");

#[derive(Deserialize)]
pub struct Model {
    /// `MODULE:CLASS`.
    pub source: String,
    /// The text of its JSON Schema.
    pub schema: String,
    /// What the model checks and its JSON Schema does not say.
    pub not_carried: Vec<String>,
}

pub fn models(python: &Path, names: &[String]) -> Result<Vec<Model>> {
    if names.is_empty() {
        return Ok(Vec::new());
    }
    let output = Command::new(python).args(["-B", "-c", SCRIPT]).args(names).stderr(Stdio::inherit()).output();
    let output =
        output.with_context(|| format!("cannot run {}; name the models' Python with --python", python.display()))?;
    ensure!(output.status.success(), "Python could not describe the models, so nothing was written");
    serde_json::from_slice(&output.stdout).context("Python's description of the models is not JSON")
}
