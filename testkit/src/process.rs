//! Running programs, and looking at a running gate.

use std::fs;
use std::io::{Seek, Write};
use std::process::{Child, Command, Stdio};

use serde_json::Value;
use tempfile::NamedTempFile;

use crate::{eventually, wait_until};

/// A program that has ended.
#[derive(Debug)]
pub struct Ran {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Ran {
    /// Runs `command` with `input` on its standard input.
    pub fn of(command: &mut Command, input: &[u8]) -> Self {
        let mut stdin = tempfile::tempfile().unwrap();
        stdin.write_all(input).and_then(|()| stdin.rewind()).unwrap();
        Service::with_input(command, stdin.into()).wait()
    }

    /// Standard output as JSON Lines, after checking the exit code.
    #[track_caller]
    pub fn lines(&self, code: i32) -> Vec<Value> {
        assert_eq!(self.code, code, "{self:?}");
        self.stdout
            .lines()
            .map(|line| serde_json::from_str(line).unwrap_or_else(|_| panic!("not JSON: {line}")))
            .collect()
    }

    /// Checks that the command could not do its job, and said why.
    #[track_caller]
    pub fn failed_with(&self, cause: &str) {
        assert!(self.code == 2 && self.stderr.contains(cause), "wanted exit 2 and {cause:?}: {self:?}");
    }
}

/// A running program, which is killed when it is dropped.
pub struct Service {
    child: Child,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

/// The status and body of a request on loopback; `None` if nothing answers.
pub fn http(method: &str, url: &str, body: &str) -> Option<(u16, String)> {
    http_with(method, url, &[("content-type", "application/json")], body)
}

pub fn http_with(method: &str, url: &str, headers: &[(&str, &str)], body: &str) -> Option<(u16, String)> {
    let settings =
        ureq::Agent::config_builder().http_status_as_error(false).proxy(None).timeout_global(Some(crate::TIMEOUT));
    let request = ureq::http::Request::builder().method(method).uri(url);
    let request =
        headers.iter().fold(request, |request, (name, value)| request.header(*name, *value)).body(body).unwrap();
    let mut response = ureq::Agent::from(settings.build()).run(request).ok()?;
    Some((response.status().as_u16(), response.body_mut().read_to_string().ok()?))
}

impl Service {
    pub fn start(command: &mut Command) -> Self {
        Self::with_input(command, Stdio::null())
    }

    fn with_input(command: &mut Command, stdin: Stdio) -> Self {
        let stdout = NamedTempFile::new().unwrap();
        let stderr = NamedTempFile::new().unwrap();
        let child = command.stdin(stdin).stdout(stdout.reopen().unwrap()).stderr(stderr.reopen().unwrap()).spawn();
        Self { child: child.unwrap_or_else(|error| panic!("cannot start {command:?}: {error}")), stdout, stderr }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn stdout(&self) -> String {
        fs::read_to_string(&self.stdout).unwrap()
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.stderr).unwrap()).into()
    }

    /// A name such as `TERM`.
    pub fn signal(&self, name: &str) {
        assert!(Command::new("kill").args([&format!("-{name}"), &self.id().to_string()]).status().unwrap().success());
    }

    /// The most memory that it has had resident, in MB. `None` once it has ended.
    pub fn peak_megabytes(&self) -> Option<u64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.id())).ok()?;
        let kilobytes = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB"))?;
        Some(kilobytes.trim().parse::<u64>().ok()? * 1024 / 1_000_000)
    }

    pub fn has_ended(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    pub fn wait(mut self) -> Ran {
        let status = eventually("the program ends", || self.child.try_wait().unwrap());
        Ran { code: status.code().unwrap_or(-1), stdout: self.stdout(), stderr: self.log() }
    }

    /// Sends SIGTERM, and checks that the program ends well.
    pub fn stop(self) -> Ran {
        self.signal("TERM");
        let ran = self.wait();
        assert_eq!(ran.code, 0, "{ran:?}");
        ran
    }

    /// A URL on a gate, whose first log line names its address.
    pub fn url(&self, path: &str) -> String {
        let first: Value = eventually("the gate starts", || serde_json::from_str(self.log().lines().next()?).ok());
        format!("http://{}{path}", first["http"].as_str().unwrap().replace("0.0.0.0", "127.0.0.1"))
    }

    pub fn get(&self, path: &str) -> (u16, String) {
        http("GET", &self.url(path), "").expect("the gate answers")
    }

    pub fn json(&self, path: &str) -> Value {
        let (status, body) = self.get(path);
        assert_eq!(status, 200, "{body}");
        serde_json::from_str(&body).unwrap()
    }

    pub fn ready(self) -> Self {
        self.until_ready();
        self
    }

    pub fn until_ready(&self) {
        wait_until("the gate is ready", || self.get("/readyz").0 == 200);
    }

    /// Waits until the gate is not ready and gives `cause` as a reason.
    pub fn until_troubled_by(&self, cause: &str) {
        wait_until(
            &format!("the gate reports {cause:?}"),
            || matches!(self.get("/readyz"), (503, health) if health.contains(cause)),
        );
    }

    /// The staging partitions that the gate reads for its first route.
    pub fn partitions(&self) -> Vec<i32> {
        self.json("/healthz")["routes"][0]["lag"]
            .as_object()
            .unwrap()
            .keys()
            .map(|partition| partition.parse().unwrap())
            .collect()
    }

    /// The sum of the series that contain each of `parts`.
    pub fn metric(&self, parts: &[&str]) -> f64 {
        let metrics = self.get("/metrics").1;
        let series =
            metrics.lines().filter(|line| !line.starts_with('#') && parts.iter().all(|part| line.contains(part)));
        series.map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap()).sum()
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        self.child.kill().and_then(|()| self.child.wait()).unwrap();
        if std::thread::panicking() {
            eprintln!("--- the log of process {} ---\n{}", self.id(), self.log());
        }
    }
}
