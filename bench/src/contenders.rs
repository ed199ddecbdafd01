//! The gates that are compared. Each reads a site's staging topic, with topics and a group of its own.

use std::process::Command;

use dropgate_testkit::{Service, Site, repository};

use crate::workload::Workload;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Contender {
    Dropgate,
    Streams,
    GoCel,
    GoByHand,
    Python,
    Floor,
}

/// A contender at work.
pub struct Entry {
    pub process: Service,
    pub group: String,
    pub sink: String,
    pub dead: String,
}

impl Contender {
    /// All, unless `BENCH_CONTENDERS` names some.
    pub fn chosen() -> Vec<Self> {
        let all = [Self::Dropgate, Self::Streams, Self::GoCel, Self::GoByHand, Self::Python, Self::Floor];
        all.into_iter().filter(|one| crate::is_chosen("BENCH_CONTENDERS", &format!("{one:?}"))).collect()
    }

    /// The two that trail far behind in every case run only once.
    pub fn runs_in(self, round: usize) -> bool {
        round == 0 || !matches!(self, Self::GoCel | Self::Python)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Dropgate => "Dropgate",
            Self::Streams => "Kafka Streams, cel-java",
            Self::GoCel => "Go, cel-go",
            Self::GoByHand => "Go by hand",
            Self::Python => "Python by hand",
            Self::Floor => "the floor",
        }
    }

    pub fn start(self, site: &Site, round: usize, workload: &Workload, codec: &str) -> Entry {
        let [group, sink, dead] = ["group", "sink", "dead"].map(|role| site.topic(&format!("{self:?}-{round}-{role}")));
        let staging = site.topic("staging");
        let cache = crate::cache();
        for topic in [&sink, &dead] {
            site.kafka.create(topic, site.kafka.partitions(&staging), &[]);
        }
        let peer = |program: std::path::PathBuf, first: &[&str]| {
            let mut command = Command::new(program);
            command.args(first).args([&site.kafka.brokers, &staging, &sink, &dead, &group]);
            Service::start(command.arg(workload.schema_file()).arg(codec))
        };
        let process = match self {
            Self::Dropgate => {
                site.configure(&format!(
                    "group = '{group}'\nsink = '{sink}'\ndead = '{dead}'\nkeys = '{sink}-keys'\n[kafka]\n'compression.type' = '{codec}'"
                ));
                site.start_gate(&format!("bench-{round}"), &[])
            }
            Self::Streams => {
                let classes = format!("{0}/classes:{0}/*", cache.join("streams-libs").display());
                let java = std::env::var_os("PEER_JAVA").unwrap_or("java".into());
                peer(java.into(), &["-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-cp", &classes, "Peer", "cel"])
            }
            Self::GoCel => peer(cache.join("go-peer"), &["cel"]),
            Self::GoByHand => peer(cache.join("go-peer"), &["hand"]),
            Self::Python => peer(
                cache.join("venv/bin/python"),
                &[repository().join("bench/peers/python/peer.py").to_str().unwrap(), "hand"],
            ),
            Self::Floor => peer(std::env::current_exe().unwrap(), &["--floor"]),
        };
        Entry { process, group, sink, dead }
    }
}
