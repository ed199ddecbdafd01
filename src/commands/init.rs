//! `init`.

use std::path::Path;

use anyhow::Result;
use dropgate_config::ProjectName;
use serde_json::json;

use crate::output::{Output, note};
use crate::status::Status;

const NEXT_STEPS: &str = "
In that folder, try:
  dropgate check --contract summary examples/good.json examples/bad.json
  dropgate dev                       # and in a second terminal:
  dropgate send --contract summary --unchecked examples/good.json examples/bad.json
  dropgate tail
  dropgate dlq ls
  dropgate schemas gen python        # or rust, or typescript
When the contracts are ready for real Kafka:
  dropgate schemas lock && dropgate gate";

pub fn run(folder: &Path, name: Option<ProjectName>, out: &mut Output) -> Result<Status> {
    let name = name.map_or_else(|| dropgate_devkit::project_name(folder), Ok)?;
    for path in dropgate_devkit::init(folder, &name)? {
        let path = path.strip_prefix(".").unwrap_or(&path).display().to_string();
        out.result(&json!({"created": path}), || [format!("created {path}")])?;
    }
    out.flush()?;
    note(&format!("\nThe project is named `{name}`, and its topics {name}.staging, {name}.sink and so on."));
    note(NEXT_STEPS);
    Ok(Status::Success)
}
