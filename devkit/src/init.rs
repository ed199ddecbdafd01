//! A new project's files.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use dropgate_config::{ProjectName, ProjectNameError};
use dropgate_schemas::Contracts;

const STAMP: &str = "types/stamp.v1.avsc";

const CONFIG: &str = include_str!("../scaffold/dropgate.toml");

const FILES: [(&str, &str); 3] = [
    ("contracts/summary.v1.avsc", include_str!("../scaffold/contracts/summary.v1.avsc")),
    ("examples/good.json", include_str!("../scaffold/examples/good.json")),
    ("examples/bad.json", include_str!("../scaffold/examples/bad.json")),
];

/// The name for a project in `folder`: the folder's own, made legal.
pub fn project_name(folder: &Path) -> Result<ProjectName> {
    let path = folder.canonicalize().or_else(|_| std::path::absolute(folder))?;
    let own = hyphenated(&path);
    let name = match own.parse() {
        // Many projects may keep theirs in a folder `dropgate`.
        Err(ProjectNameError::Reserved) => format!("{}-{own}", hyphenated(path.parent().unwrap_or(&path))).parse(),
        other => other,
    };
    name.with_context(|| format!("cannot name the project after {}; give --name", path.display()))
}

/// The words of a path's last part, in lower case and joined by hyphens.
fn hyphenated(path: &Path) -> String {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_ascii_lowercase();
    let words = name.split(|letter: char| !letter.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    Vec::from_iter(words).join("-")
}

/// Writes a new project's files into `folder`. If one of them is there already, it writes none.
pub fn init(folder: &Path, project: &ProjectName) -> Result<Vec<PathBuf>> {
    let config = CONFIG.replace("PROJECT", project.as_str());
    let mut files = vec![(folder.join("dropgate.toml"), config.as_str())];
    files.extend(FILES.map(|(name, text)| (folder.join(name), text)));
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_folders_name_is_made_legal() {
        for (folder, name) in [("/none/My Fleet_v1.2/", "my-fleet-v1-2"), ("/none/shop/dropgate", "shop-dropgate")] {
            assert_eq!(project_name(folder.as_ref()).unwrap().as_str(), name);
        }
        assert!(project_name("/none/契約".as_ref()).unwrap_err().to_string().ends_with("give --name"));
    }
}
