//! The real gate, with its HTTP server, on the embedded broker.

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use dropgate_bus::{Admin, EmbeddedBroker, GroupOffsets, Project, Registry};
use dropgate_config::{Config, Route};
use dropgate_gate::{Gate, GateOptions, Reloads};
use dropgate_schemas::{Contracts, Lock};
use dropgate_server::{HttpListener, HttpServer, REGISTRY_PATH};

pub const EMBEDDED_NOTICE: &str = "This is the embedded broker, for trying things: it has no real transactions, keeps 5 MiB a partition, \
    and forgets all when it stops. Exactly-once delivery needs `dropgate gate` on real Kafka.";

const START_TIMEOUT: Duration = Duration::from_secs(30);

pub struct Pipeline {
    /// The project as it was at the start.
    pub project: Arc<Project>,
    pub http: SocketAddr,
    gate: Gate,
    _server: HttpServer,
    _trim_monitor: mpsc::Sender<()>,
    _broker: EmbeddedBroker,
}

impl Pipeline {
    /// Starts it, and returns once records flow. Contracts that `lock` lacks get ids that last for this run only.
    pub fn start(config: Config, contracts: &Contracts, lock: Lock) -> Result<Self> {
        Self::start_with(config, contracts, lock, Reloads::Never)
    }

    /// The same with the config's contracts folder, whose changes it takes up.
    pub fn follow_folder(config: Config) -> Result<Self> {
        let contracts = Contracts::load(&config.contracts)?;
        let lock = Lock::read(&config.contracts)?;
        Self::start_with(config, &contracts, lock, Reloads::Drafts)
    }

    fn start_with(mut config: Config, contracts: &Contracts, mut lock: Lock, reloads: Reloads) -> Result<Self> {
        lock.extend(contracts)?;
        let broker = EmbeddedBroker::start(&mut config)?;
        // It has no tokens, and its broker is on loopback too.
        if !config.http.listen.ip().is_loopback() {
            config.http.listen.set_ip(Ipv4Addr::LOCALHOST.into());
        }
        // It is only a trial, so a port that is taken is no reason to fail.
        let listener = TcpListener::bind(config.http.listen)
            .or_else(|_| TcpListener::bind((Ipv4Addr::LOCALHOST, 0)))
            .context("cannot listen for HTTP")?;
        let http = listener.local_addr()?;
        let project = Arc::new(Project::new(config, contracts, Registry::BuiltIn(lock))?);
        let gate = Gate::start(project.clone(), GateOptions { id: "embedded".into(), start_from: Vec::new(), reloads });
        let server = HttpServer::serve(HttpListener::new(listener, None)?, gate.monitor.clone())?;
        let deadline = Instant::now() + START_TIMEOUT;
        while let health = gate.monitor.health()
            && !health.ready
        {
            if health.stopping || Instant::now() > deadline {
                gate.monitor.stop();
                gate.wait()?;
                bail!(
                    "the gate did not start: {}",
                    health.routes.into_iter().find_map(|route| route.staging.problem).unwrap_or_default()
                );
            }
            std::thread::sleep(Duration::from_millis(10));
        }
        Ok(Self {
            _trim_monitor: warn_on_trimming(&project.config)?,
            project,
            http,
            gate,
            _server: server,
            _broker: broker,
        })
    }

    pub fn registry_url(&self) -> String {
        format!("http://{}{REGISTRY_PATH}", self.http)
    }

    pub fn monitor(&self) -> &dropgate_gate::Monitor {
        &self.gate.monitor
    }

    /// Waits until the gate has judged all that is staged.
    pub fn settle(&self) -> Result<()> {
        let config = &self.project.config;
        let deadline = Instant::now() + START_TIMEOUT;
        for route in config.routes.iter().flat_map(Route::lanes) {
            let offsets = GroupOffsets::open(config, &route)?;
            let first = offsets.backlog()?.0;
            while offsets.backlog()?.0.values().zip(first.values()).any(|(now, then)| now.start < then.end) {
                ensure!(Instant::now() < deadline, "the gate does not get through {}", route.staging);
                std::thread::sleep(Duration::from_millis(5));
            }
        }
        Ok(())
    }

    /// Blocks until the gate has stopped.
    pub fn wait(self) -> Result<()> {
        Ok(self.gate.wait()?)
    }
}

/// Logs a warning, once for each topic, when the embedded broker starts to drop its oldest records.
///
/// It stops when the returned sender is dropped.
fn warn_on_trimming(config: &Config) -> Result<mpsc::Sender<()>> {
    let admin = Admin::connect(config)?;
    let (keep_running, stopped) = mpsc::channel();
    // The number of partitions of each topic that is still whole.
    let mut untrimmed = BTreeMap::new();
    for route in &config.routes {
        for topic in [&route.staging, &route.sink, &route.dead] {
            untrimmed.insert(topic.clone(), route.partitions);
        }
    }
    std::thread::spawn(move || {
        while stopped.recv_timeout(Duration::from_secs(1)) == Err(mpsc::RecvTimeoutError::Timeout) {
            let is_trimmed = |topic: &String, partitions: &mut i32| {
                (0..*partitions).any(|partition| admin.is_trimmed(topic, partition).unwrap_or(false))
            };
            for (topic, _) in untrimmed.extract_if(.., is_trimmed) {
                tracing::warn!(
                    topic,
                    "the embedded broker has begun to drop this topic's oldest records: it keeps 5 MiB a partition"
                );
            }
        }
    });
    Ok(keep_running)
}
