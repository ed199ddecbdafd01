//! The fault run: three gates and three stages on three brokers, under load and through one fault after another.

mod check;
mod faults;
mod gates;
mod keyed;
mod pipeline;
mod traffic;
mod trails;

use std::collections::BTreeMap;
use std::path::Path;
use std::time::{Duration, Instant};

use rand::prelude::*;

use crate::{Cluster, Flaws, Kafka, Relay, Server, Site, wait_until};
pub use check::Totals;
pub use faults::Fault;
use faults::Saboteur;
use gates::Gates;
pub use keyed::KeyedTotals;
use pipeline::Pipeline;
use traffic::Traffic;
pub use trails::PipelineTotals;

pub struct FaultRun {
    /// Decides the order of the faults, their victims and their lengths.
    pub seed: u64,
    pub records: usize,
    /// The inputs of the first stage. There may be at most as many as records.
    pub documents: usize,
    /// The first [`Fault::KINDS`] are one of each kind.
    pub faults: usize,
}

pub struct Findings {
    pub totals: Totals,
    pub pipeline: PipelineTotals,
    pub flaws: Flaws,
    /// What the same check finds for a reader that ignores transactions.
    pub flaws_without_transactions: Flaws,
    /// For each fault: how long it took, from its end, until every partition had committed a newer record.
    pub recoveries: BTreeMap<Fault, Vec<Duration>>,
}

impl FaultRun {
    pub fn run(&self, dropgate: &Path) -> Findings {
        let cluster = Cluster::start();
        let apicurio = Server::apicurio();
        let site = Site::new(dropgate, Kafka::at(&cluster.direct()));
        let registry = Relay::to(apicurio.port);
        let routes = format!("partitions = 6\ncontracts = ['step_drop', 'res*']\n{}", Pipeline::prepare(&site));
        site.configure(&format!("{routes}[registry]\nurl = 'http://{}/apis/ccompat/v6'", registry.address));
        site.edit("dropgate.toml", &cluster.direct(), &cluster.relayed());
        let registered = site.run(&["schemas", "register"]).lines(0);
        wait_until("the brokers know of each other", || site.kafka.metadata().brokers().len() == 3);
        let mut gates = Gates::start(&site);
        let pipeline = Pipeline::start(&site, &registered, self.documents);
        let traffic = Traffic::new(&site, &apicurio, &pipeline, self);
        let mut rng = StdRng::seed_from_u64(self.seed);
        let schedule = Fault::schedule(&mut rng, self.faults);
        let mut recoveries = BTreeMap::<_, Vec<_>>::new();
        let told = traffic.flow_during(|| {
            let mut saboteur = Saboteur {
                site: &site,
                cluster: &cluster,
                registry: &registry,
                traffic: &traffic,
                pipeline: &pipeline,
                gates: &mut gates,
                rng,
            };
            let began = Instant::now();
            for (number, fault) in (1..).zip(schedule) {
                eprint!("{:.0} s: fault {number}, {fault:?}", began.elapsed().as_secs_f64());
                let recovery = saboteur.inflict(fault);
                eprintln!(": flowing after {:.1} s", recovery.as_secs_f64());
                recoveries.entry(fault).or_default().push(recovery);
                traffic.note_progress(number);
            }
        });
        site.until_drained();
        // It exits with 1 for the letters with a reused key, which it must leave.
        let last_replay = traffic.replay().wait().lines(1);
        for left in last_replay.iter().filter(|line| line["result"] != "replayed") {
            assert!(left["why"].as_str().unwrap().contains("--new-id"), "{left}");
        }
        site.until_drained();
        let (totals, mut flaws) = check::check(&site, self.records, &told, "read_committed");
        let (_, mut flaws_without_transactions) = check::check(&site, self.records, &told, "read_uncommitted");
        let (pipeline, in_pipeline, in_pipeline_without_transactions) = pipeline.finish();
        flaws.0.extend(in_pipeline.0);
        flaws_without_transactions.0.extend(in_pipeline_without_transactions.0);
        Findings { totals, pipeline, flaws, flaws_without_transactions, recoveries }
    }
}
