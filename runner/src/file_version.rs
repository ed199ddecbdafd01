//! A cheap test of whether a file has changed.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;

/// A file's identity and last change.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct FileVersion {
    inode: u64,
    length: u64,
    changed_seconds: i64,
    changed_nanoseconds: i64,
}

impl FileVersion {
    pub fn of(file: &Metadata) -> Self {
        Self {
            inode: file.ino(),
            length: file.len(),
            changed_seconds: file.ctime(),
            changed_nanoseconds: file.ctime_nsec(),
        }
    }
}
