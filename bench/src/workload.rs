use std::borrow::Cow;
use std::path::PathBuf;
use std::process::Command;

use dropgate_testkit::{Record, Site, repository};
use tempfile::TempDir;

#[derive(Clone, Copy, PartialEq)]
pub enum DropIds {
    /// They come round again with the generated records.
    Repeated,
    Unique,
    /// Unique, and with the header that asks the gate to remember them.
    Keyed,
}

/// The records of `workload.py`.
pub struct Workload {
    pub datums: Vec<Vec<u8>>,
    /// Every so many, one is bad.
    bad_every: usize,
    ids: DropIds,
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
        Self { datums, bad_every, ids: DropIds::Repeated, folder }
    }

    pub fn with_ids(self, ids: DropIds) -> Self {
        Self { ids, ..self }
    }

    pub fn datum(&self, number: usize) -> Cow<'_, [u8]> {
        let mut datum = Cow::from(&self.datums[number % self.datums.len()]);
        if self.ids != DropIds::Repeated {
            // The datum starts with its drop_id, whose last digits these are.
            let round = format!("{:04}", number / self.datums.len());
            datum.to_mut()[33..37].copy_from_slice(round.as_bytes());
        }
        datum
    }

    pub fn is_bad(&self, number: usize) -> bool {
        number % self.bad_every == self.bad_every - 1
    }

    /// Its key is its number. Fifty in a row share a partition, so that every partition has bad ones.
    pub fn record(&self, number: usize, partitions: usize) -> Record {
        let record = Record::framed(Site::STEP_DROP, &self.datum(number))
            .keyed(number.to_string())
            .on((number / 50 % partitions) as i32);
        if self.ids == DropIds::Keyed { record.with_header("dropgate.idempotent", Some(b"true")) } else { record }
    }

    pub fn schema_file(&self) -> PathBuf {
        self.folder.path().join("schema.avsc")
    }

    pub fn mean_bytes(&self) -> usize {
        self.datums.iter().map(Vec::len).sum::<usize>() / self.datums.len()
    }
}
