use std::path::PathBuf;
use std::process::Command;

use dropgate_testkit::{Record, Site, repository};
use tempfile::TempDir;

/// The records of `workload.py`.
pub struct Workload {
    pub datums: Vec<Vec<u8>>,
    /// Every so many, one is bad.
    bad_every: usize,
    folder: TempDir,
}

impl Workload {
    pub fn small() -> Self {
        Self::generate(1, 50_000, 50)
    }

    pub fn medium() -> Self {
        Self::generate(16, 10_000, 50)
    }

    pub fn large() -> Self {
        Self::generate(512, 200, 50)
    }

    pub fn all_refused() -> Self {
        Self::generate(1, 50_000, 1)
    }

    fn generate(scale: usize, count: usize, bad_every: usize) -> Self {
        let folder = TempDir::new().unwrap();
        let mut python = Command::new(crate::cache().join("venv/bin/python"));
        python
            .arg(repository().join("bench/workload.py"))
            .args([scale, count, bad_every].map(|number| number.to_string()))
            .arg(folder.path());
        assert!(python.status().unwrap().success());
        let file = std::fs::read(folder.path().join("records")).unwrap();
        let mut rest = &file[..];
        let mut datums = Vec::new();
        while let Some((length, after)) = rest.split_first_chunk() {
            let datum;
            (datum, rest) = after.split_at(u32::from_le_bytes(*length) as usize);
            datums.push(datum.to_vec());
        }
        Self { datums, bad_every, folder }
    }

    pub fn datum(&self, number: usize) -> &[u8] {
        &self.datums[number % self.datums.len()]
    }

    pub fn is_bad(&self, number: usize) -> bool {
        number % self.bad_every == self.bad_every - 1
    }

    /// Its key is its number. Fifty in a row share a partition, so that every partition has bad ones.
    pub fn record(&self, number: usize, partitions: usize) -> Record {
        Record::framed(Site::STEP_DROP, self.datum(number))
            .keyed(number.to_string())
            .on((number / 50 % partitions) as i32)
    }

    pub fn schema_file(&self) -> PathBuf {
        self.folder.path().join("schema.avsc")
    }

    pub fn mean_bytes(&self) -> usize {
        self.datums.iter().map(Vec::len).sum::<usize>() / self.datums.len()
    }
}
