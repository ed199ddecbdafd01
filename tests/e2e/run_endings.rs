//! Every ending of a run has its word, on every channel.

use std::fs;
use std::path::Path;
use std::process::Command;

use dropgate_consumer::{Return, read_return};
use dropgate_producer::built_in::{DoorReturn, Ending};
use dropgate_testkit::{Ran, Service, wait_until};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::*;

/// `dropgate run OPTIONS -- sh -c SCRIPT`, which takes HUP even if the tests run under nohup.
pub fn run_script(folder: &Path, options: &str, script: &str) -> Command {
    let mut command = Command::new("env");
    command.args(["--default-signal=HUP", BINARY, "run"]).args(options.split_whitespace());
    command.args(["--", "sh", "-c", script]).current_dir(folder);
    command
}

#[track_caller]
pub fn returned(ran: &Ran) -> DoorReturn {
    read_return(&ran.stdout, "run").unwrap_or_else(|refused| panic!("{refused}: {ran:?}")).body
}

#[track_caller]
pub fn end_of(folder: &Path, options: &str, script: &str) -> DoorReturn {
    returned(&Ran::of(&mut run_script(folder, options, script), b""))
}

/// The ending of each run that `runs` lists.
pub fn words(folder: &Path, options: &str) -> Vec<String> {
    let ran = Ran::of(dropgate(folder, &["runs", "--output", "json"]).args(options.split_whitespace()), b"");
    ran.lines(0).iter().map(|run| run["ending"].as_str().unwrap().into()).collect()
}

#[test]
fn every_ending_has_its_word_in_its_file_on_stdout_and_on_the_bus() {
    let site = site();
    let _gate = site.gate();
    let folder = site.path("");
    for (name, confidence) in [("good.json", 0.5), ("bad.json", 2.0)] {
        site.write(name, json!(classified("lease", confidence)).to_string());
    }
    site.write("brief.md", "Read\n{{ document }}.");
    // The reaper is the command's parent, and the runner is the reaper's.
    let signal_runner = |name: &str| format!("kill -{name} $(ps -o ppid= -p $PPID); sleep 60");
    let term = signal_runner("TERM");
    let int = signal_runner("INT");
    let hup = signal_runner("HUP");
    let cases = [
        ("complete", 0, "", "true", "exited with 0"),
        ("complete", 0, "--report a --contract step_drop", "cp good.json $DROPGATE_REPORT", "exited with 0"),
        ("complete", 0, "--exit 9=complete --preflight true --brief good.json", "exit 9", "exited with 9"),
        ("harvest_unverified", 3, "--report b", "true", "is missing"),
        ("harvest_unverified", 3, "--report b", "echo > b", "is empty"),
        ("harvest_unverified", 3, "--report a", "true", "from before this run"),
        ("harvest_unverified", 3, "--report c", "mkfifo c", "not a file"),
        ("protocol_failed", 4, "--report d --contract step_drop", "cp bad.json d", "rule_failed"),
        ("protocol_failed", 4, "--report d --contract step_drop", "echo Sorry > d", "malformed"),
        ("failed", 1, "--exit 75=infra_failed", "exit 7", "exited with 7"),
        ("timed_out", 124, "--timeout 200ms", "trap 'exit 0' TERM; sleep 60 & wait", "outlasted its 200ms"),
        ("killed", 137, "", "kill -KILL $$", "SIGKILL"),
        ("killed", 137, "", "kill -TERM $$", "SIGTERM"),
        ("infra_failed", 125, "--exit 7=failed,75=infra_failed", "exit 75", "exited with 75"),
        ("infra_failed", 125, "", "sleep 0.2; kill -KILL $PPID; sleep 60", "kept the command"),
        ("infra_failed", 125, "", "mkdir $DROPGATE_RUN_DIR/result.json", "cannot write"),
        ("cancelled", 130, "", &term, "SIGTERM"),
        ("cancelled", 130, "", &int, "SIGINT"),
        ("cancelled", 130, "", &hup, "SIGHUP"),
        ("refused", 126, "--brief brief.md", "touch started", "{{ document }} on line 2"),
        ("refused", 126, "--preflight false", "touch started", "preflight exited with 1"),
        ("refused", 126, "--runs-dir good.json/runs", "touch started", "cannot write the run's folder"),
        ("refused", 126, "--report e --contract step_drip", "touch started", "did you mean `step_drop`"),
        ("refused", 126, "", "", "cannot start no-such-command"),
    ];
    let mut lines = Vec::new();
    for (number, (word, code, options, script, reason)) in cases.into_iter().enumerate() {
        let options = format!("--run-id r{number} {options}");
        let mut command = match script {
            "" => dropgate(&folder, &["run", "--run-id", &format!("r{number}"), "--", "no-such-command"]),
            _ => run_script(&folder, &options, script),
        };
        let ran = Ran::of(&mut command, b"");
        let value = returned(&ran);
        let own = folder.join(format!(".dropgate/runs/r{number}"));
        assert!(json!(value.ending) == word && ran.code == code && value.reason.contains(reason), "{options}: {ran:?}");
        assert_eq!(value.violations.is_empty(), word != "protocol_failed");
        if word == "refused" {
            assert!(!own.exists() && value.folder.is_none() && !folder.join("started").exists());
        } else if reason != "cannot write" {
            assert_eq!(fs::read_to_string(own.join("result.json")).unwrap(), ran.stdout);
        }
        lines.push(serde_json::from_str::<Value>(&ran.stdout).unwrap());
    }
    // One that found the broker slow has left its ending on disk.
    site.run(&["runs", "flush"]).lines(0);
    let on_bus = || {
        let sink = site.run(&["tail", "--route", "dropgate"]).lines(0).into_iter();
        Vec::from_iter(sink.filter(|drop| drop["contract"] == "door_return").map(|drop| drop["record"].clone()))
    };
    wait_until("all endings have passed the gate", || on_bus().len() == cases.len());
    assert!(on_bus().iter().all(|drop| lines.contains(drop)));
    assert_eq!(words(&folder, "--runs-dir elsewhere"), cases.map(|(word, ..)| word));
}

#[test]
fn the_value_has_the_stamp_the_report_and_the_door_and_another_doors_reader_refuses_it() {
    let folder = TempDir::new().unwrap();
    let script = "echo $DROPGATE_AGENT $DROPGATE_RUN_ID $DROPGATE_ATTEMPT; cat; printf abc > $DROPGATE_REPORT";
    let options = "--agent reader --run-id r-7 --attempt 2 --door research --report out.md";
    let ran = Ran::of(&mut run_script(folder.path(), options, script), b"its input");
    let Return { stamp, body, .. } = read_return(&ran.stdout, "research").unwrap();
    assert!(ran.stdout.starts_with("reader r-7 2\nits input\n{") && ran.stderr.is_empty(), "{ran:?}");
    assert_eq!((&*stamp.agent, &*stamp.run_id, stamp.attempt, body.exit_code), ("reader", "r-7", 2, Some(0)));
    let report = body.report.unwrap();
    assert_eq!(fs::read(report.path).unwrap(), b"abc");
    assert_eq!(report.sha256, "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");
    assert_eq!(read_return(&ran.stdout, "review").unwrap_err().violations[0].path, "/door");
    assert!(read_return(&format!("{}more prose\n", ran.stdout), "research").is_err());

    let again = Ran::of(&mut run_script(folder.path(), options, "true"), b"");
    assert!(again.code == 126 && again.stdout.contains("count up --attempt"));
    assert_eq!(words(folder.path(), ""), ["complete", "refused"]);
}

#[test]
fn the_ending_is_the_very_last_line_whatever_the_command_prints() {
    let folder = TempDir::new().unwrap();
    let lingering =
        "setsid sh -c 'trap \"\" TERM; touch up; while :; do printf x; sleep 0.01; done' & until [ -f up ]; do :; done";
    for script in ["printf 'no newline'", "head -c 3000000 /dev/zero", lingering] {
        let ran = Ran::of(&mut run_script(folder.path(), "--grace 200ms", script), b"");
        assert!(returned(&ran).ending == Ending::Complete && ran.stdout.lines().count() == 2, "{script}");
        assert!(!script.contains("zero") || ran.stdout.find('\n') == Some(3_000_000));
    }
    let shell = |line: &str| Ran::of(Command::new("sh").args(["-c", line, BINARY]).current_dir(&folder), b"");
    let merged = shell("\"$0\" run --brokers 127.0.0.1:1 -- sh -c 'printf open >&2' 2>&1");
    assert!(merged.stdout.starts_with("open\n{") && returned(&merged).ending == Ending::Complete);
    shell("\"$0\" run --run-id unread -- seq 1000000 | head -1");
    assert_eq!(words(folder.path(), "--run-id unread"), ["complete"]);
}

#[test]
fn a_brief_is_refused_for_a_placeholder_however_it_was_saved_and_for_nothing_else() {
    let folder = TempDir::new().unwrap();
    let utf16: Vec<u8> = "\u{feff}{{x}}".encode_utf16().flat_map(u16::to_le_bytes).collect();
    for (brief, reason) in [
        (&b"\xef\xbb\xbfa\r\n{{user.name | upper}}"[..], "line 2"),
        ("{{größe}}".as_bytes(), "unfilled"),
        (&utf16, "as UTF-8"),
        (b" \n", "is empty"),
        (br#"Answer as {"a": {"b": {}}} or {{"a": 1}}"#, "exited with 0"),
    ] {
        fs::write(folder.path().join("brief"), brief).unwrap();
        let value = end_of(folder.path(), "--brief brief", "test -s $DROPGATE_BRIEF");
        assert!(value.reason.contains(reason), "{value:?}");
    }
}

#[test]
fn runs_are_listed_by_agent_ending_and_time() {
    let folder = TempDir::new().unwrap();
    let folder = folder.path();
    end_of(folder, "--agent a", "true");
    let second = json!(end_of(folder, "--agent b", "false").started_at);
    let _running = Service::start(&mut run_script(folder, "--agent a", "touch up; sleep 60"));
    wait_until("it runs", || folder.join("up").exists());
    assert_eq!(words(folder, ""), ["complete", "failed", "running"]);
    assert_eq!(words(folder, "--agent a"), ["complete", "running"]);
    assert_eq!(words(folder, "--ending failed,running --limit 1"), ["running"]);
    assert_eq!(words(folder, &format!("--since {}", second.as_str().unwrap())), ["failed", "running"]);
    assert_eq!(words(folder, &format!("--until {}", second.as_str().unwrap())), ["complete"]);
    Ran::of(&mut dropgate(folder, &["runs", "--ending", "timeout"]), b"").failed_with("`timed_out`");
}

#[test]
fn a_secret_in_place_of_the_program_reaches_no_channel() {
    let folder = TempDir::new().unwrap();
    for (program, said) in [
        ("API_KEY=hunter2", "env NAME=VALUE"),
        ("API_KEY=a/hunter2", "cannot start API_KEY"),
        ("agent --token hunter2", "cannot start agent"),
        ("postgres://me:hunter2@db", "cannot start postgres"),
    ] {
        let ran = Ran::of(&mut dropgate(&folder, &["run", "--", program, "agent"]), b"");
        assert!(ran.code == 126 && returned(&ran).reason.contains(said), "{ran:?}");
        assert!(!format!("{ran:?}").contains("hunter2"), "{ran:?}");
    }
    let unsent = fs::read_dir(folder.path().join(".dropgate/runs/.unsent")).unwrap();
    let unsent = Vec::from_iter(unsent.map(|file| fs::read_to_string(file.unwrap().path()).unwrap()));
    assert!(unsent.len() == 4 && !unsent.concat().contains("hunter2"), "{unsent:?}");

    std::os::unix::fs::symlink("/bin/sh", folder.path().join("my agent=1")).unwrap();
    let ran = Ran::of(&mut dropgate(&folder, &["run", "--", "./my agent=1"]), b"");
    assert_eq!(read_return(&ran.stdout, "run").unwrap().stamp.agent, "my agent=1");
}
