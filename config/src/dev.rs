//! How other commands in a folder find the `dropgate dev` that runs there.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

#[derive(Debug, Serialize, Deserialize)]
pub struct DevServer {
    pub brokers: String,
    pub registry_url: String,
}

fn path(folder: &Path) -> PathBuf {
    folder.join(".dropgate").join("dev.json")
}

impl DevServer {
    /// The announcement lasts while the file that this returns is open, so one that a crash left behind is ignored.
    pub fn announce(&self, folder: &Path) -> io::Result<File> {
        let path = path(folder);
        fs::create_dir_all(folder.join(".dropgate"))?;
        fs::write(path.with_file_name(".gitignore"), "*\n")?;
        let mut file = File::options().create(true).write(true).truncate(false).open(path)?;
        file.try_lock()?;
        file.set_len(0)?;
        file.write_all(&serde_json::to_vec(self)?)?;
        Ok(file)
    }

    /// `DROPGATE_DEV` comes first: a test's pipeline announces itself there, to the programs that the test starts.
    pub fn find(folder: &Path) -> Option<Self> {
        if let Ok(announced) = std::env::var("DROPGATE_DEV") {
            return serde_json::from_str(&announced).ok();
        }
        let file = File::open(path(folder)).ok()?;
        matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)).then(|| serde_json::from_reader(&file).ok())?
    }
}
