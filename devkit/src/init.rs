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
    let stamp = Contracts::REFERENCE_FILES.into_iter().filter(|(name, _)| *name == STAMP);
    let stamp = stamp.map(|(name, text)| (folder.join("contracts").join(name), text));
    let (paths, texts): (Vec<_>, Vec<_>) =
        FILES.map(|(name, text)| (folder.join(name), text)).into_iter().chain(stamp).unzip();
    if let Some(taken) = paths.iter().find(|path| path.symlink_metadata().is_ok()) {
        bail!("{} exists already; nothing was written", taken.display());
    }
    for (path, text) in paths.iter().zip(texts) {
        let write = || fs::create_dir_all(path.parent().unwrap_or(folder)).and_then(|()| fs::write(path, text));
        write().with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(paths)
}
