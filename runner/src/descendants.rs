//! Stops all that a command has started, even what has left its process group.

use std::fs;
use std::time::{Duration, Instant};

use rustix::process::{self, Pid, Signal, WaitOptions, WaitStatus};

/// A process that outlasts KILL by this much belongs to another user, or is stuck in the kernel.
const KILL_TIMEOUT: Duration = Duration::from_secs(5);

/// Makes this process the parent of each descendant that is orphaned from here on. Only Linux can do that.
pub fn adopt_orphans() {
    // Without it, the command's process group is still stopped.
    #[cfg(target_os = "linux")]
    let _ = process::set_child_subreaper(Some(process::getpid()));
}

/// Collects the children that have ended, and returns whether any is left.
pub fn reap(mut on_exit: impl FnMut(Pid, WaitStatus)) -> bool {
    loop {
        match process::wait(WaitOptions::NOHANG) {
            Ok(Some((child, status))) => on_exit(child, status),
            Ok(None) => return true,
            Err(_no_children) => return false,
        }
    }
}

/// Sends TERM, waits for the grace period, and sends KILL. Returns whether all are gone.
pub fn stop_all(group: Pid, grace: Duration, mut on_exit: impl FnMut(Pid, WaitStatus)) -> bool {
    let mut are_gone_within = |timeout: Duration, repeated_signal: Option<Signal>| {
        let began = Instant::now();
        while reap(&mut on_exit) || process::test_kill_process_group(group).is_ok() {
            if began.elapsed() >= timeout {
                return false;
            }
            if let Some(signal) = repeated_signal {
                signal_all(group, signal);
            }
            std::thread::sleep((began.elapsed() / 8).clamp(Duration::from_millis(1), Duration::from_millis(50)));
        }
        true
    };
    if are_gone_within(Duration::ZERO, None) {
        return true;
    }
    signal_all(group, Signal::TERM);
    // A stopped process acts on TERM only once it continues.
    signal_all(group, Signal::CONT);
    are_gone_within(grace, None) || are_gone_within(KILL_TIMEOUT, Some(Signal::KILL))
}

/// Each process gets the signal once, since a second TERM often means "give up cleaning".
fn signal_all(group: Pid, signal: Signal) {
    let outsiders = descendants_outside(group.as_raw_pid(), process::getpid().as_raw_pid(), all_processes());
    // A process may have ended meanwhile, or be another user's. The caller checks what is left.
    let _ = process::kill_process_group(group, signal);
    for outsider in outsiders.into_iter().filter_map(Pid::from_raw) {
        let _ = process::kill_process(outsider, signal);
    }
}

#[derive(Debug, PartialEq, Eq)]
struct Process {
    id: i32,
    parent: i32,
    group: i32,
}

impl Process {
    /// Parses `/proc/ID/stat`.
    fn parse(id: i32, stat: &[u8]) -> Option<Self> {
        // The program's name, in brackets, may hold any byte. After it come the state, the parent and the group.
        let after_name = str::from_utf8(stat.rsplit(|byte| *byte == b')').next()?).ok()?;
        let mut fields = after_name.split_whitespace().skip(1);
        Some(Self { id, parent: fields.next()?.parse().ok()?, group: fields.next()?.parse().ok()? })
    }
}

/// Empty on a system without `/proc`.
fn all_processes() -> Vec<Process> {
    let Ok(entries) = fs::read_dir("/proc") else { return Vec::new() };
    let read = |entry: fs::DirEntry| {
        let id = entry.file_name().to_str()?.parse().ok()?;
        Process::parse(id, &fs::read(entry.path().join("stat")).ok()?)
    };
    entries.flatten().filter_map(read).collect()
}

fn descendants_outside(group: i32, ancestor: i32, mut processes: Vec<Process>) -> Vec<i32> {
    let mut parents = vec![ancestor];
    let mut found = Vec::new();
    while let Some(parent) = parents.pop() {
        for child in processes.extract_if(.., |process| process.parent == parent) {
            parents.push(child.id);
            if child.group != group {
                found.push(child.id);
            }
        }
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_programs_name_cannot_forge_its_parent() {
        let stat = b"7 (x) S 1 1 \xff) S 20 30 30 0";
        assert_eq!(Process::parse(7, stat), Some(Process { id: 7, parent: 20, group: 30 }));
    }

    #[test]
    fn descendants_are_found_at_any_depth_and_nothing_else_is() {
        let process = |id, parent, group| Process { id, parent, group };
        let processes = vec![process(13, 12, 12), process(11, 10, 11), process(12, 11, 12), process(20, 1, 20)];
        assert_eq!(descendants_outside(11, 10, processes), [12, 13]);
    }
}
