//! A run that is stopped keeps its work, and leaves no process behind.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use dropgate_producer::built_in::Ending;
use dropgate_testkit::{Ran, Service, wait_until};
use tempfile::TempDir;

use crate::run_endings::{end_of, returned, run_script, words};
use crate::support::BINARY;

/// A child, a grandchild that ignores TERM, and a daemon that does too. Each leaves its id in `ids`.
pub const FAMILY: &str = r#"deaf='trap "" TERM; echo $$ >> ids; exec sleep 100'
    echo $$ >> ids; sh -c "$deaf" & (setsid sh -c "$deaf" &)
    until [ $(wc -l < ids) = 3 ]; do sleep 0.01; done; touch up"#;

pub fn survivors(folder: &Path) -> usize {
    let ids = fs::read_to_string(folder.join("ids")).unwrap();
    let is_alive = |id: &&str| fs::read_to_string(format!("/proc/{id}/stat")).is_ok_and(|stat| !stat.contains(") Z "));
    ids.lines().filter(is_alive).count()
}

#[test]
fn no_orphan_is_left_by_any_ending() {
    for (then, ending) in [
        ("exit 0", Ending::Complete),
        ("kill -KILL $$", Ending::Killed),
        ("kill -KILL $PPID; wait", Ending::InfraFailed),
        ("kill $(ps -o ppid= -p $PPID); wait", Ending::Cancelled),
    ] {
        let folder = TempDir::new().unwrap();
        let began = Instant::now();
        assert_eq!(end_of(folder.path(), "--grace 400ms", &format!("{FAMILY}; {then}")).ending, ending);
        assert!(survivors(folder.path()) == 0 && began.elapsed() >= Duration::from_millis(400), "{then}");
    }
}

#[test]
fn a_deadline_holds_while_nobody_reads_the_output() {
    let folder = TempDir::new().unwrap();
    let mut command = run_script(folder.path(), "--timeout 300ms", "yes");
    let runner = command.stdout(std::process::Stdio::piped()).spawn().unwrap();
    wait_until("the ending is written", || words(folder.path(), "") == ["timed_out"]);
    assert_eq!(runner.wait_with_output().unwrap().status.code(), Some(124));
}

#[test]
fn work_is_harvested_before_the_command_can_clean_up_and_again_after_its_last_write() {
    let folder = TempDir::new().unwrap();
    let script = "mkdir -p work/deep; echo early > work/deep/a; echo kept > b.md; echo old > c.md; ln -s /etc work/link
        mkfifo work/pipe; trap 'rm -r work; : > b.md; echo new > c.md; echo late > d.md; exit' TERM; touch up; sleep 60 & wait";
    let runner =
        Service::start(&mut run_script(folder.path(), "--harvest work --harvest *.md --harvest absent", script));
    wait_until("it has worked", || folder.path().join("up").exists());
    runner.signal("TERM");
    let value = returned(&runner.wait());
    let harvest = Path::new(value.folder.as_ref().unwrap()).join("harvest");
    assert_eq!(value.rescued, ["b.md", "c.md", "d.md", "work"].map(|name| harvest.join(name).display().to_string()));
    assert_eq!(
        ["work/deep/a", "b.md", "c.md", "d.md"].map(|name| fs::read_to_string(harvest.join(name)).unwrap()),
        ["early\n", "kept\n", "new\n", "late\n"]
    );
    assert!(harvest.join("work/link").is_symlink() && !folder.path().join("work").exists());

    // The working folder holds the runs, and must not be copied into itself.
    let value = end_of(folder.path(), "--timeout 100ms --harvest .", "sleep 60");
    let harvest = Path::new(&value.rescued[0]);
    assert!(value.ending == Ending::TimedOut && harvest.join("d.md").exists() && !harvest.join(".dropgate").exists());
    assert!(end_of(folder.path(), "--harvest .", "true").rescued.is_empty());
}

#[test]
fn after_sigkill_of_the_runner_the_command_is_stopped_and_the_run_is_lost() {
    let folder = TempDir::new().unwrap();
    let runner = Service::start(&mut run_script(folder.path(), "--grace 300ms", &format!("{FAMILY}; wait")));
    wait_until("it runs", || folder.path().join("up").exists());
    assert_eq!((words(folder.path(), ""), survivors(folder.path())), (vec!["running".into()], 3));
    runner.signal("KILL");
    assert_eq!(runner.wait().stdout, "");
    assert_eq!(words(folder.path(), ""), ["lost"]);
    wait_until("all its processes are gone", || survivors(folder.path()) == 0);
}

#[test]
fn under_nohup_a_hangup_cancels_nothing() {
    let folder = TempDir::new().unwrap();
    let script = "kill -HUP $(ps -o ppid= -p $PPID); sleep 0.3";
    let ran = Ran::of(Command::new("nohup").args([BINARY, "run", "--", "sh", "-c", script]).current_dir(&folder), b"");
    assert_eq!(returned(&ran).ending, Ending::Complete);
}
