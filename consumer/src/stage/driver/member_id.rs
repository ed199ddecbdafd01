//! A member's id, which is its `group.instance.id` and the end of its `transactional.id`.
//!
//! A process that gets the id of one that was killed aborts that one's transaction and takes its partitions at once.
//! With a new id both must time out first.

use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use uuid::Uuid;

const MAX_SLOTS: usize = 1024;
const MAX_HOST_LENGTH: usize = 64;

pub(in crate::stage) struct MemberId {
    pub id: String,
    /// No other process on this host gets the id while this is open.
    _lock: Option<File>,
}

impl MemberId {
    /// The given id, or else the first on this host that no running member of the group has.
    pub fn claim(given: Option<&str>, brokers: &str, group: &str) -> Self {
        match given.map(Into::into) {
            Some(id) => Self { id, _lock: None },
            None => Self::claim_in(&std::env::temp_dir(), &format!("{brokers} {group}")),
        }
    }

    fn claim_in(folder: &Path, scope: &str) -> Self {
        let scope = short(Uuid::new_v5(&Uuid::NAMESPACE_OID, scope.as_bytes()));
        let lock_slot = |slot| {
            let path = folder.join(format!("dropgate-stage-{scope}-{slot}.lock"));
            let file = File::open(&path).or_else(|_| File::create_new(&path)).ok()?;
            file.try_lock().ok()?;
            // Hosts may share a name, so the id stands for this very file.
            let found = file.metadata().ok()?;
            let identity = format!("{} {} {}", found.ino(), found.mtime(), found.mtime_nsec());
            Some((Uuid::new_v5(&Uuid::NAMESPACE_OID, identity.as_bytes()), Some(file)))
        };
        let (unique, lock) = (0..MAX_SLOTS).find_map(lock_slot).unwrap_or_else(|| (Uuid::new_v4(), None));
        let host = gethostname::gethostname().to_string_lossy().replace(|c: char| !c.is_ascii_alphanumeric(), "-");
        Self { id: format!("{}-{}", &host[..host.len().min(MAX_HOST_LENGTH)], short(unique)), _lock: lock }
    }
}

fn short(id: Uuid) -> String {
    id.simple().to_string()[..12].into()
}

#[test]
fn running_members_have_different_ids_and_a_later_one_gets_the_first_that_is_free() {
    let folder = tempfile::tempdir().unwrap();
    let claim = || MemberId::claim_in(folder.path(), "group");
    let (first, second) = (claim(), claim());
    assert_ne!(first.id, second.id);
    let id = first.id.clone();
    drop(first);
    assert_eq!(claim().id, id);

    let without_files = || MemberId::claim_in(&folder.path().join("missing"), "group").id;
    assert_ne!(without_files(), without_files());
}
