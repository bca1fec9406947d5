//! Chooses a cluster's shape, writes its nodes' settings and starts them.

use std::fs;
use std::path::Path;
use std::sync::Mutex;

use crate::agent::Agent;
use crate::port::Port;
use crate::sandbox::Sandbox;
use crate::security::Security;
use crate::turn::Turn;
use crate::{Cluster, KAFKA_4, Node, java};

pub(crate) type Properties = Vec<(String, String)>;

const COMMON: &[(&str, &str)] = &[
    ("process.roles", "broker,controller"),
    ("controller.listener.names", "CONTROLLER"),
    ("inter.broker.listener.name", "PLAINTEXT"),
    ("auto.create.topics.enable", "false"),
    ("offsets.topic.num.partitions", "1"),
    ("transaction.state.log.num.partitions", "1"),
    (
        "transaction.abort.timed.out.transaction.cleanup.interval.ms",
        "200",
    ),
    ("group.initial.rebalance.delay.ms", "0"),
    ("log.cleaner.dedupe.buffer.size", "4194304"),
    // Records with old timestamps must stay, and a deleted topic's space come back at once.
    ("log.retention.ms", "-1"),
    ("log.segment.delete.delay.ms", "1"),
    ("log.initial.task.delay.ms", "100"),
    ("broker.heartbeat.interval.ms", "500"),
];

/// Describes a cluster. By default: one plaintext node of [`KAFKA_4`] that does not create topics
/// on demand and never deletes old records.
#[must_use]
pub struct Builder {
    nodes: usize,
    version: String,
    secured: bool,
    benchmark: bool,
    overrides: Properties,
    tls_listeners: Vec<(String, Port)>,
    relayed: Option<(String, Port)>,
    java_options: Vec<String>,
}

impl Cluster {
    /// Starts describing a cluster of the caller's own.
    pub fn builder() -> Builder {
        Builder {
            nodes: 1,
            version: KAFKA_4.into(),
            secured: false,
            benchmark: false,
            overrides: Vec::new(),
            tls_listeners: Vec::new(),
            relayed: None,
            java_options: Vec::new(),
        }
    }
}

impl Builder {
    /// The number of nodes. With three, topics have three replicas and need two in sync.
    pub fn nodes(mut self, count: usize) -> Self {
        assert!(count > 0, "a cluster needs a node");
        self.nodes = count;
        self
    }

    /// The brokers' version, such as [`KAFKA_3`](crate::KAFKA_3).
    pub fn version(mut self, version: &str) -> Self {
        self.version = version.into();
        self
    }

    /// Sets a broker property on every node, over the testbed's own value.
    pub fn property(mut self, name: &str, value: &str) -> Self {
        self.overrides.push((name.into(), value.into()));
        self
    }

    /// Adds every [`Listener`](crate::Listener) and an authorizer. One node only.
    pub fn secured(mut self) -> Self {
        self.secured = true;
        self
    }

    /// Passes an option, such as a system property, to each node's JVM.
    pub fn java_option(mut self, option: impl Into<String>) -> Self {
        self.java_options.push(option.into());
        self
    }

    /// Adds a listener that calls itself `localhost`, with these properties as lines. It is `SSL`,
    /// or `SASL_SSL` if they have `sasl.enabled.mechanisms`. A line `host` gives it another name.
    /// One node only. [`Cluster::tls_address`] finds it.
    pub fn tls_listener(mut self, name: &str, properties: &str) -> Self {
        for (key, value) in properties.lines().filter_map(|line| line.split_once('=')) {
            self = self.property(&format!("listener.name.{name}.{}", key.trim()), value);
        }
        self.tls_listeners
            .push((name.to_uppercase(), Port::claim()));
        self
    }

    /// Adds a plaintext listener that tells clients to connect to `relay`, which must pass them on
    /// to [`Cluster::relayed_address`]. One node only.
    pub fn relayed_listener(mut self, relay: &str) -> Self {
        self.relayed = Some((relay.into(), Port::claim()));
        self
    }

    /// Runs the optimising compiler and a larger heap, with the log in memory if the system has
    /// `/dev/shm`. Such a broker starts slowly and needs warming up.
    pub fn benchmark(mut self) -> Self {
        self.benchmark = true;
        self
    }

    /// Starts the cluster once no other thread of this process has one from this method.
    /// A dead node loses its partitions after three seconds.
    pub fn start(self) -> Cluster {
        self.launch(Some(Turn::wait()))
    }

    /// Starts the cluster without holding up others: the form for one kept in a `static`. Its
    /// nodes are meant to stay up, so a busy machine is not mistaken for their death.
    pub fn start_shared(self) -> Cluster {
        self.launch(None)
    }

    fn launch(self, turn: Option<Turn>) -> Cluster {
        assert!(
            !self.secured || self.nodes == 1,
            "a secured cluster has one node"
        );
        let memory = Path::new("/dev/shm");
        let in_memory = self.benchmark && memory.is_dir();
        let sandbox = Sandbox::new(&if in_memory {
            memory.into()
        } else {
            std::env::temp_dir()
        });
        let security = self.secured.then(|| Security::new(sandbox.dir()));

        let controller_ports: Vec<_> = (0..self.nodes).map(|_| Port::claim()).collect();
        let mut common = self.cluster_properties(&controller_ports, turn.is_some());
        common.extend(security.iter().flat_map(Security::properties));
        let nodes: Vec<_> = (1..)
            .zip(controller_ports)
            .map(|(id, port)| self.node(&sandbox, id, port, &common, security.as_ref()))
            .collect();

        // Together, since none finishes starting without a majority.
        nodes.iter().for_each(Node::spawn);
        let agent = Agent::spawn(&sandbox, &nodes);
        nodes.iter().for_each(Node::wait_until_serving);
        agent.wait_until_listening();

        let cluster = Cluster {
            agent,
            nodes,
            security,
            tls_listeners: self.tls_listeners,
            relayed: self.relayed.map(|(_, port)| port),
            sandbox,
            _turn: turn,
        };
        if self.secured {
            cluster.add_users_and_acls();
        }
        cluster
    }

    fn cluster_properties(&self, controller_ports: &[Port], may_fail: bool) -> Properties {
        let voters = (1..)
            .zip(controller_ports)
            .map(|(id, port)| format!("{id}@{}", port.address()));
        let (replicas, in_sync) = (self.nodes.min(3), self.nodes.min(2));
        let session_ms = if may_fail && !self.benchmark {
            3_000
        } else {
            60_000
        };
        let computed = [
            (
                "controller.quorum.voters",
                voters.collect::<Vec<_>>().join(","),
            ),
            ("broker.session.timeout.ms", session_ms.to_string()),
            ("default.replication.factor", replicas.to_string()),
            ("offsets.topic.replication.factor", replicas.to_string()),
            (
                "transaction.state.log.replication.factor",
                replicas.to_string(),
            ),
            ("min.insync.replicas", in_sync.to_string()),
            ("transaction.state.log.min.isr", in_sync.to_string()),
        ];
        let fixed = COMMON.iter().map(|&(name, value)| (name, value.to_owned()));
        fixed
            .chain(computed)
            .map(|(name, value)| (name.to_owned(), value))
            .collect()
    }

    fn node(
        &self,
        sandbox: &Sandbox,
        id: i32,
        controller_port: Port,
        common: &Properties,
        security: Option<&Security>,
    ) -> Node {
        let dir = sandbox.dir().join(format!("node-{id}"));
        let port = Port::claim();
        let mut listeners = vec![("PLAINTEXT", "PLAINTEXT", &port)];
        listeners.extend(security.iter().flat_map(|security| security.listeners()));
        let mut advertised = addresses(&listeners);
        for (name, port) in &self.tls_listeners {
            let mechanisms = format!("listener.name.{name}.sasl.enabled.mechanisms");
            let has_sasl =
                (self.overrides.iter()).any(|(key, _)| key.eq_ignore_ascii_case(&mechanisms));
            listeners.push((name, if has_sasl { "SASL_SSL" } else { "SSL" }, port));
            let host = format!("listener.name.{name}.host");
            let host = (self.overrides.iter()).find(|(key, _)| key.eq_ignore_ascii_case(&host));
            let host = host.map_or("localhost", |(_, host)| host);
            advertised += &format!(",{name}://{host}:{}", port.number);
        }
        if let Some((relay, port)) = &self.relayed {
            listeners.push(("RELAYED", "PLAINTEXT", port));
            advertised += &format!(",RELAYED://{relay}");
        }
        listeners.push(("CONTROLLER", "PLAINTEXT", &controller_port));
        let protocols = listeners
            .iter()
            .map(|(name, protocol, _)| format!("{name}:{protocol}"));
        let own = [
            ("node.id", id.to_string()),
            ("broker.rack", format!("rack-{id}")),
            ("log.dirs", dir.join("data").display().to_string()),
            ("listeners", addresses(&listeners)),
            ("advertised.listeners", advertised),
            (
                "listener.security.protocol.map",
                protocols.collect::<Vec<_>>().join(","),
            ),
        ]
        .map(|(name, value)| (name.to_owned(), value));

        // The last line for a name wins.
        let lines = common.iter().chain(&own).chain(&self.overrides);
        let text: String = lines
            .map(|(name, value)| format!("{name}={}\n", escape(value)))
            .collect();
        let file = dir.join("server.properties");
        fs::create_dir(&dir)
            .and_then(|()| fs::write(&file, text))
            .expect("cannot write settings");

        let mut command = java::command(sandbox, &self.version);
        if self.benchmark {
            command.args(["-Xms1G", "-Xmx1G"]);
        } else {
            command.args(java::QUICK_START).args(["-Xms256M", "-Xmx1G"]);
        }
        command
            .args(&self.java_options)
            .args([
                "-Dorg.slf4j.simpleLogger.log.kafka.server.KafkaRaftServer=info",
                "Broker",
            ])
            .arg(file);
        Node {
            id,
            dir,
            port,
            _controller_port: controller_port,
            command: Mutex::new(command),
            process: Mutex::new(None),
        }
    }
}

fn addresses(listeners: &[(&str, &str, &Port)]) -> String {
    let urls = listeners
        .iter()
        .map(|(name, _, port)| format!("{name}://{}", port.address()));
    urls.collect::<Vec<_>>().join(",")
}

/// Kafka reads its settings as Latin-1, with Java's escapes.
fn escape(value: &str) -> String {
    value
        .encode_utf16()
        .map(|unit| match u8::try_from(unit) {
            Ok(byte @ b' '..=b'~') if byte != b'\\' => char::from(byte).to_string(),
            _ => format!("\\u{unit:04x}"),
        })
        .collect()
}
