//! Stopping all that a command has started, even what left its process group.

use std::fs;
use std::time::{Duration, Instant};

use rustix::process::{self, Pid, Signal, WaitOptions, WaitStatus};

/// What outlasts KILL by this much belongs to another user, or is stuck in the kernel.
const KILL_TIMEOUT: Duration = Duration::from_secs(5);

/// From here on an orphan among the descendants becomes this process's child. Only Linux can do that.
pub fn adopt_orphans() {
    #[cfg(target_os = "linux")]
    process::set_child_subreaper(Some(process::getpid())).unwrap_or_default();
}

/// Collects the children that have ended, and tells whether any is left.
pub fn reap(mut ended: impl FnMut(Pid, WaitStatus)) -> bool {
    loop {
        match process::wait(WaitOptions::NOHANG) {
            Ok(Some((child, status))) => ended(child, status),
            none => return none.is_ok(),
        }
    }
}

/// TERM, the grace period, then KILL. Tells whether all are gone.
pub fn stop_all(group: Pid, grace: Duration, mut ended: impl FnMut(Pid, WaitStatus)) -> bool {
    let mut are_gone_within = |time: Duration, meanwhile: Option<Signal>| {
        let began = Instant::now();
        while reap(&mut ended) || process::test_kill_process_group(group).is_ok() {
            if began.elapsed() >= time {
                return false;
            }
            meanwhile.into_iter().for_each(|signal| send(group, signal));
            std::thread::sleep((began.elapsed() / 8).clamp(Duration::from_millis(1), Duration::from_millis(50)));
        }
        true
    };
    are_gone_within(Duration::ZERO, None) || {
        // A stopped process acts on TERM only once it continues.
        [Signal::TERM, Signal::CONT].into_iter().for_each(|signal| send(group, signal));
        are_gone_within(grace, None) || are_gone_within(KILL_TIMEOUT, Some(Signal::KILL))
    }
}

/// Once to each process: a second TERM often means "give up cleaning".
fn send(group: Pid, signal: Signal) {
    let strays = strays(group);
    process::kill_process_group(group, signal).unwrap_or_default();
    strays.into_iter().for_each(|stray| process::kill_process(stray, signal).unwrap_or_default());
}

/// This process's descendants outside `group`.
fn strays(group: Pid) -> Vec<Pid> {
    let read = |entry: fs::DirEntry| {
        let id: i32 = entry.file_name().to_str()?.parse().ok()?;
        let stat = fs::read(entry.path().join("stat")).ok()?;
        // The program's name, in brackets, may hold any byte. After it come the state, the parent and the group.
        let after_name = str::from_utf8(stat.rsplit(|byte| *byte == b')').next()?).ok()?;
        let mut numbers = after_name.split_whitespace().skip(1).map(|number| number.parse::<i32>().ok());
        Some((id, numbers.next()??, numbers.next()??))
    };
    let mut others: Vec<_> = fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(read).collect();
    let (mut parents, mut strays) = (vec![process::getpid().as_raw_pid()], Vec::new());
    while let Some(parent) = parents.pop() {
        for (id, _, own_group) in others.extract_if(.., |(_, own_parent, _)| *own_parent == parent) {
            parents.push(id);
            strays.extend(Pid::from_raw(id).filter(|_| own_group != group.as_raw_pid()));
        }
    }
    strays
}
