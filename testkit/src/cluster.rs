//! Three Kafka nodes on loopback, each with a relay before a second listener.

use crate::{Kafka, Relay, Server, wait_until};

pub struct Cluster {
    /// A node's id is its index.
    pub nodes: [Server; 3],
    pub relays: [Relay; 3],
    _controller: Option<Server>,
}

impl Cluster {
    /// Each node is a controller too.
    pub fn start() -> Self {
        Self::start_with(None)
    }

    /// The nodes are only brokers, as in production and at managed services.
    pub fn with_own_controller() -> Self {
        let controller = Server::prepare("kafka");
        let address = controller.address();
        controller.set_properties(&format!(
            "process.roles=controller\nnode.id=3\ncontroller.quorum.voters=3@{address}\nlisteners=CONTROLLER://{address}
            min.insync.replicas=2\nbroker.session.timeout.ms=4000\nbroker.heartbeat.interval.ms=500"
        ));
        controller.command("up");
        Self::start_with(Some(controller))
    }

    fn start_with(controller: Option<Server>) -> Self {
        let nodes = [(); 3].map(|()| Server::prepare("kafka"));
        let voters = match &controller {
            Some(controller) => format!("3@{}", controller.address()),
            None => [0, 1, 2].map(|id| format!("{id}@127.0.0.1:{}", nodes[id].port + 1)).join(","),
        };
        // A lost broker is noticed sooner than usual, and recovers from small segments, to fit more faults in.
        let relays = [0, 1, 2].map(|id| {
            nodes[id].add_relay(
                controller.is_none(),
                &format!(
                    "node.id={id}
                controller.quorum.voters={voters}
                min.insync.replicas=2
                offsets.topic.replication.factor=3
                transaction.state.log.replication.factor=3
                transaction.state.log.min.isr=2
                broker.session.timeout.ms=4000
                broker.heartbeat.interval.ms=500
                num.network.threads=1
                num.io.threads=3
                log.segment.bytes=8388608"
                ),
            )
        });
        // None listens before it has found another.
        std::thread::scope(|scope| nodes.iter().for_each(|node| drop(scope.spawn(|| node.command("up")))));
        Self { nodes, relays, _controller: controller }
    }

    /// Starts a node that is away, and waits until it has caught up.
    pub fn restart(&self, node: usize, kafka: &Kafka) {
        self.nodes[node].command("start");
        wait_until("all replicas are in sync", || {
            std::thread::sleep(std::time::Duration::from_millis(200));
            let metadata = kafka.metadata();
            metadata.topics().iter().flat_map(|topic| topic.partitions()).all(|partition| partition.isr().len() == 3)
        });
    }

    pub fn direct(&self) -> String {
        self.nodes.each_ref().map(Server::address).join(",")
    }

    pub fn relayed(&self) -> String {
        self.relays.each_ref().map(|relay| relay.address.as_str()).join(",")
    }
}
