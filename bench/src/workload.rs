use std::path::PathBuf;
use std::process::Command;

use dropgate_testkit::repository;
use tempfile::TempDir;

/// The records of `workload.py`.
pub struct Workload {
    pub datums: Vec<Vec<u8>>,
    folder: TempDir,
}

impl Workload {
    pub fn small() -> Self {
        Self::generate(1, 50_000)
    }

    pub fn medium() -> Self {
        Self::generate(16, 10_000)
    }

    pub fn large() -> Self {
        Self::generate(512, 200)
    }

    fn generate(scale: usize, count: usize) -> Self {
        let folder = TempDir::new().unwrap();
        let mut python = Command::new(crate::cache().join("venv/bin/python"));
        python
            .arg(repository().join("bench/workload.py"))
            .args([scale, count].map(|number| number.to_string()))
            .arg(folder.path());
        assert!(python.status().unwrap().success());
        let file = std::fs::read(folder.path().join("records")).unwrap();
        let (mut rest, mut datums) = (&file[..], Vec::new());
        while let Some((length, after)) = rest.split_first_chunk() {
            let datum;
            (datum, rest) = after.split_at(u32::from_le_bytes(*length) as usize);
            datums.push(datum.to_vec());
        }
        Self { datums, folder }
    }

    pub fn schema_file(&self) -> PathBuf {
        self.folder.path().join("schema.avsc")
    }

    pub fn mean_bytes(&self) -> usize {
        self.datums.iter().map(Vec::len).sum::<usize>() / self.datums.len()
    }
}
