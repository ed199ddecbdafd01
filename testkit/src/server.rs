//! Real servers that one test has to itself.

use std::net::TcpListener;
use std::path::PathBuf;
use std::process::Command;
use std::sync::atomic::{AtomicU16, Ordering};

use tempfile::TempDir;

use crate::{Relay, repository};

/// A port that is free, like the one after it, and that lies below those which clients are given.
pub fn free_port() -> u16 {
    static NEXT: AtomicU16 = AtomicU16::new(0);
    let is_free = |port: u16| TcpListener::bind(("127.0.0.1", port)).is_ok();
    let candidates = std::iter::repeat_with(|| {
        20_000 + (std::process::id() % 100) as u16 * 100 + NEXT.fetch_add(2, Ordering::Relaxed)
    });
    candidates.take(500).find(|port| is_free(*port) && is_free(port + 1)).expect("a free port")
}

/// Started by its script in `scripts/`, and stopped when it is dropped.
pub struct Server {
    script: &'static str,
    pub port: u16,
    folder: TempDir,
}

impl Server {
    pub fn kafka() -> Self {
        Self::up("kafka")
    }

    /// Clients that start from the relay's address reach it only through that.
    pub fn kafka_with_relay() -> (Self, Relay) {
        let server = Self::prepare("kafka");
        let relay = server.add_relay(true, "");
        server.command("up");
        (server, relay)
    }

    pub fn apicurio() -> Self {
        Self::up("apicurio")
    }

    /// It starts with the command `up`.
    pub(crate) fn prepare(script: &'static str) -> Self {
        let server = Self { script, port: free_port(), folder: TempDir::new().unwrap() };
        server.set_properties("");
        server
    }

    pub(crate) fn add_relay(&self, is_controller: bool, more_properties: &str) -> Relay {
        let direct = self.address();
        let (roles, controller) = if is_controller {
            ("broker,controller", format!(",CONTROLLER://127.0.0.1:{}", self.port + 1))
        } else {
            ("broker", String::new())
        };
        let relayed = free_port();
        let relay = Relay::to(relayed);
        self.set_properties(&format!(
            "process.roles={roles}
            listeners=PLAINTEXT://{direct},RELAYED://127.0.0.1:{relayed}{controller}
            advertised.listeners=PLAINTEXT://{direct},RELAYED://{}
            listener.security.protocol.map=PLAINTEXT:PLAINTEXT,RELAYED:PLAINTEXT,CONTROLLER:PLAINTEXT
            {more_properties}",
            relay.address
        ));
        relay
    }

    pub(crate) fn set_properties(&self, properties: &str) {
        std::fs::write(self.folder.path().join("properties"), properties).unwrap();
    }

    fn up(script: &'static str) -> Self {
        let server = Self::prepare(script);
        server.command("up");
        server
    }

    pub fn address(&self) -> String {
        format!("127.0.0.1:{}", self.port)
    }

    /// Where Kafka keeps its log.
    pub fn data(&self) -> PathBuf {
        self.folder.path().join("data")
    }

    pub fn command(&self, verb: &str) {
        let mut script = Command::new(repository().join("scripts").join(self.script));
        let ran = script
            .arg(verb)
            .envs(["KAFKA_PORT", "APICURIO_PORT"].map(|name| (name, self.port.to_string())))
            .env("KAFKA_DATA", self.data())
            .env("KAFKA_PROPERTIES", self.folder.path().join("properties"))
            .output()
            .unwrap();
        assert!(
            ran.status.success() || std::thread::panicking(),
            "{} {verb}: {}",
            self.script,
            String::from_utf8_lossy(&ran.stderr)
        );
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.command("down");
    }
}
