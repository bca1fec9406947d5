//! A running cluster. Its topic operations are in `admin`, and Kafka's tools in `tools`.

use std::ffi::OsStr;
use std::path::Path;
use std::process::Command;

use crate::Node;
use crate::agent::Agent;
use crate::port::Port;
use crate::sandbox::Sandbox;
use crate::security::Security;
use crate::turn::Turn;

/// Running Kafka nodes. Dropping it kills them and removes their files.
pub struct Cluster {
    // In the order of dropping: processes, their files, and only then the next test's turn.
    pub(crate) agent: Agent,
    pub(crate) nodes: Vec<Node>,
    pub(crate) security: Option<Security>,
    pub(crate) tls_listeners: Vec<(String, Port)>,
    pub(crate) relayed: Option<Port>,
    pub(crate) sandbox: Sandbox,
    pub(crate) _turn: Option<Turn>,
}

impl Cluster {
    /// The value for `bootstrap.servers`: every node's plaintext listener.
    pub fn bootstrap(&self) -> String {
        bootstrap(&self.nodes)
    }

    /// `localhost:port` of a listener from [`Builder::tls_listener`](crate::Builder::tls_listener).
    pub fn tls_address(&self, name: &str) -> String {
        let mut listeners = self.tls_listeners.iter();
        let found = listeners.find(|(known, _)| known.eq_ignore_ascii_case(name));
        format!("localhost:{}", found.expect("no such listener").1.number)
    }

    /// `host:port` of the listener from [`Builder::relayed_listener`](crate::Builder::relayed_listener).
    pub fn relayed_address(&self) -> String {
        self.relayed.as_ref().expect("no such listener").address()
    }

    /// The nodes, by rising id.
    pub fn nodes(&self) -> &[Node] {
        &self.nodes
    }

    /// The node with this id. Ids start at 1.
    pub fn node(&self, id: i32) -> &Node {
        let node = self.nodes.iter().find(|node| node.id() == id);
        node.unwrap_or_else(|| panic!("there is no node {id}"))
    }

    /// A directory that is removed with the cluster.
    pub fn dir(&self) -> &Path {
        self.sandbox.dir()
    }

    /// A command whose process is killed with the cluster. It gets no input unless given one.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        self.sandbox.command(program)
    }
}

pub(crate) fn bootstrap(nodes: &[Node]) -> String {
    nodes
        .iter()
        .map(Node::address)
        .collect::<Vec<_>>()
        .join(",")
}
