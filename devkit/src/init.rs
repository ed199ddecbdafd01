use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

const FILES: [(&str, &str); 5] = [
    ("dropgate.toml", include_str!("../scaffold/dropgate.toml")),
    ("contracts/summary.v1.avsc", include_str!("../scaffold/contracts/summary.v1.avsc")),
    ("contracts/types/stamp.v1.avsc", include_str!("../../schemas/contracts/types/stamp.v1.avsc")),
    ("examples/good.json", include_str!("../scaffold/examples/good.json")),
    ("examples/bad.json", include_str!("../scaffold/examples/bad.json")),
];

/// Writes a new project's files into `folder`. If one of them is there already, it writes none.
pub fn init(folder: &Path) -> Result<Vec<PathBuf>> {
    let paths = FILES.map(|(name, _)| folder.join(name));
    if let Some(taken) = paths.iter().find(|path| path.symlink_metadata().is_ok()) {
        bail!("{} exists already; nothing was written", taken.display());
    }
    for (path, (_, text)) in paths.iter().zip(FILES) {
        let write = || fs::create_dir_all(path.parent().unwrap_or(folder)).and_then(|()| fs::write(path, text));
        write().with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(paths.into())
}
