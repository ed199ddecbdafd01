//! A new project's files.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use dropgate_schemas::Contracts;

const STAMP: &str = "types/stamp.v1.avsc";

const FILES: [(&str, &str); 4] = [
    ("dropgate.toml", include_str!("../scaffold/dropgate.toml")),
    ("contracts/summary.v1.avsc", include_str!("../scaffold/contracts/summary.v1.avsc")),
    ("examples/good.json", include_str!("../scaffold/examples/good.json")),
    ("examples/bad.json", include_str!("../scaffold/examples/bad.json")),
];

/// Writes a new project's files into `folder`. If one of them is there already, it writes none.
pub fn init(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut files = Vec::from(FILES.map(|(name, text)| (folder.join(name), text)));
    for (name, text) in Contracts::REFERENCE_FILES {
        if name == STAMP {
            files.push((folder.join("contracts").join(name), text));
        }
    }
    if let Some((taken, _)) = files.iter().find(|(path, _)| path.symlink_metadata().is_ok()) {
        bail!("{} exists already; nothing was written", taken.display());
    }
    for (path, text) in &files {
        let unwritable = || format!("cannot write {}", path.display());
        fs::create_dir_all(path.parent().unwrap_or(folder)).with_context(unwritable)?;
        fs::write(path, text).with_context(unwritable)?;
    }
    Ok(files.into_iter().map(|(path, _)| path).collect())
}
