//! A project folder with the reference contracts, and topics of its own.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use tempfile::TempDir;

use crate::{Kafka, Ran, Record, Relay, Service, TIMEOUT, pause_after_probe, repository, wait_until};

pub struct Site {
    pub kafka: Kafka,
    /// The route's name, which no other site has.
    pub name: String,
    /// The address of Kafka in the config.
    configured_brokers: String,
    binary: PathBuf,
    folder: TempDir,
}

impl Site {
    /// The id that the site's lock gives `step_drop.v1`.
    pub const STEP_DROP: u32 = 5;

    pub fn new(binary: impl Into<PathBuf>, kafka: Kafka) -> Self {
        let site = Self {
            configured_brokers: kafka.brokers.clone(),
            kafka,
            name: format!("t{}", &uuid::Uuid::new_v4().simple().to_string()[..10]),
            binary: binary.into(),
            folder: TempDir::new().unwrap(),
        };
        assert!(
            Command::new("cp")
                .arg("-r")
                .arg(repository().join("schemas/contracts"))
                .arg(site.path(""))
                .status()
                .unwrap()
                .success()
        );
        site.configure("partitions = 2");
        // The lock is one that counted from 1, so that tests can name its ids. Contracts that they add get theirs as usual.
        for (locked, number) in site.run(&["schemas", "lock"]).lines(0).iter().zip(1..) {
            site.edit("contracts/registry.lock", &format!("\"id\": {},", locked["id"]), &format!("\"id\": {number},"));
        }
        site
    }

    /// Locks the one contract that is new, and gives its id.
    pub fn lock_new(&self) -> u32 {
        let lines = self.run(&["schemas", "lock"]).lines(0);
        assert_eq!(lines.len(), 1, "{lines:?}");
        lines[0]["id"].as_u64().unwrap() as u32
    }

    /// Writes the config. `more` follows the route's name, and may go on to other tables.
    pub fn configure(&self, more: &str) {
        let name = &self.name;
        let brokers = &self.configured_brokers;
        // Sites that shared the built-in route would share its group, and wait for each other's killed gates.
        let own: String = ["staging", "sink", "dead", "verdicts", "ledger", "keys", "contracts_topic", "group"]
            .map(|key| format!("{key} = '{name}-own.{key}'\n"))
            .concat();
        let mut config = format!("[[route]]\nname = 'dropgate'\n{own}[[route]]\nname = '{name}'\n{more}\n");

        for (table, setting) in
            [("[http]", "listen = '127.0.0.1:0'".into()), ("[kafka]", format!("'bootstrap.servers' = '{brokers}'"))]
        {
            let (before, after) = config.split_once(table).unwrap_or((&config, "\n"));
            config = format!("{before}{table}\n{setting}{after}");
        }
        self.write("dropgate.toml", config);
    }

    /// Makes `dropgate` go through the relay, while the site's own clients stay direct.
    pub fn reach_kafka_through(&mut self, relay: &Relay) {
        self.edit("dropgate.toml", &self.configured_brokers, &relay.address);
        self.configured_brokers = relay.address.clone();
    }

    /// Adds a top-level setting to the config.
    pub fn set(&self, setting: &str) {
        self.write("dropgate.toml", format!("{setting}\n{}", fs::read_to_string(self.path("dropgate.toml")).unwrap()));
    }

    pub fn path(&self, file: impl AsRef<Path>) -> PathBuf {
        self.folder.path().join(file)
    }

    pub fn write(&self, file: &str, content: impl AsRef<[u8]>) {
        fs::write(self.path(file), content).unwrap();
    }

    /// Replaces text that the file must have.
    pub fn edit(&self, file: &str, from: &str, to: &str) {
        let text = fs::read_to_string(self.path(file)).unwrap();
        assert!(text.contains(from), "{file} has no {from}");
        self.write(file, text.replace(from, to));
    }

    /// The route's topic for a role such as `sink`.
    pub fn topic(&self, role: &str) -> String {
        format!("{}.{role}", self.name)
    }

    pub fn group(&self) -> String {
        format!("dropgate.{}", self.name)
    }

    /// `dropgate` in the site's folder, with JSON output.
    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(&self.binary);
        command.args(["--output", "json"]).args(arguments).current_dir(self.path(""));
        command
    }

    pub fn run(&self, arguments: &[&str]) -> Ran {
        Ran::of(&mut self.command(arguments), b"")
    }

    pub fn start_gate(&self, id: &str, arguments: &[&str]) -> Service {
        Service::start(self.command(&["gate", "--id", id]).args(arguments))
    }

    /// A gate that is ready.
    pub fn gate(&self) -> Service {
        self.start_gate("a", &[]).ready()
    }

    /// Stops a busy gate with SIGSTOP at a moment when the sink holds records that it has not committed.
    pub fn freeze_in_transaction(&self, gate: &Service) {
        let own = gate.partitions();
        wait_until("the gate is caught with an open transaction", || {
            gate.signal("STOP");
            // Long enough for a commit that was under way to finish.
            std::thread::sleep(Duration::from_millis(200));
            let is_caught =
                self.kafka.in_open_transaction(&self.topic("sink")).iter().any(|partition| own.contains(partition));
            if !is_caught {
                gate.signal("CONT");
            }
            is_caught
        });
    }

    pub fn stage<'a>(&self, records: impl IntoIterator<Item = &'a Record>) {
        self.kafka.writer(&self.topic("staging"), &[]).write(records);
    }

    pub fn read(&self, role: &str) -> Vec<Record> {
        self.kafka.read(&self.topic(role))
    }

    /// The sink and the dead letters, once the gate has committed all that is staged.
    pub fn drained(&self) -> (Vec<Record>, Vec<Record>) {
        self.until_drained();
        (self.read("sink"), self.read("dead"))
    }

    pub fn until_drained(&self) {
        let staging = self.topic("staging");
        let committed = self.kafka.progress(&self.group(), &staging);
        let mut deadline = Instant::now() + TIMEOUT;
        let mut last_committed = Vec::new();
        // The ends are read each time, because a replay's markers can be written after it has exited.
        while let (asked, committed, ends) = (Instant::now(), committed(), self.kafka.ends(&staging))
            && committed != ends
        {
            // A backlog may take long, so the time limit is on each step forward.
            if std::mem::replace(&mut last_committed, committed.clone()) != committed {
                deadline = Instant::now() + TIMEOUT;
            }
            assert!(
                Instant::now() < deadline,
                "staging is not drained: it ends at {ends:?}, the group is at {committed:?}"
            );
            pause_after_probe(asked);
        }
        // The markers that make the records visible can follow the offsets by a moment.
        for topic in ["sink", "dead", "verdicts"].map(|role| self.topic(role)) {
            wait_until("the transaction's markers are written", || self.kafka.in_open_transaction(&topic).is_empty());
        }
    }
}
