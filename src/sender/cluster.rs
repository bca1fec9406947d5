//! The set of brokers: learning it, choosing one to ask, and going back to the bootstrap list.

use super::link::Awaited;
use super::node::{Node, NodeId, State};
use super::{BrokerStatus, Sender};
use crate::accumulator::Accumulator;
use crate::config::BrokerAddress;
use crate::protocol::Broker;

impl<A: Accumulator> Sender<A> {
    /// The brokers in the latest metadata, or the bootstrap addresses while there is none.
    pub(crate) fn brokers(&self) -> Vec<BrokerStatus> {
        let knows_brokers = self.nodes.values().any(|node| node.listed);
        let is_shown = |node: &&Node| node.listed || (node.is_bootstrap() && !knows_brokers);
        let shown = self.nodes.values().filter(is_shown);
        shown.map(Node::status).collect()
    }

    /// The nodes that may be connected to for metadata: the brokers, and the bootstrap addresses
    /// if no broker is known or, with rebootstrapping on, none works.
    pub(super) fn candidates(&self) -> impl Iterator<Item = &Node> {
        let may_return = self.config.rebootstrap_after.is_some();
        let mut brokers = self.nodes.values().filter(|node| node.listed);
        let bootstrapping = brokers.all(|node| may_return && node.stalled);
        (self.nodes.values()).filter(move |it| it.listed || (bootstrapping && it.is_bootstrap()))
    }

    /// A connection for a question that any broker can answer, unless a responsive one has been
    /// asked it already. If no node is responsive, this starts connecting to another.
    pub(super) fn node_to_ask(&mut self, is_same: impl Fn(&Awaited) -> bool) -> Option<NodeId> {
        let now = self.now;
        let was_asked = |node: &Node| {
            (node.link()).is_some_and(|link| link.requests.iter().any(|it| is_same(&it.awaited)))
        };
        let responsive = || self.nodes.values().filter(|node| !node.stalled);
        if responsive().any(was_asked) {
            return None;
        }
        // Ties go round, so that one broker's stale view is not the only one ever seen.
        let rank = |node: &&Node| {
            let load = node.link().map(|link| link.requests.len());
            (node.stalled, load, node.id <= self.last_asked)
        };
        let chosen = (self.nodes.values())
            .filter(|node| node.can_take_request(&self.config, now) && !was_asked(node))
            .min_by_key(rank)
            .map(|node| node.id);
        if responsive().all(|node| matches!(node.state, State::Down)) {
            let next = (self.candidates().filter(|node| node.can_connect(now)))
                .min_by_key(|node| (node.failures, node.retry_at));
            if let Some(id) = next.map(|node| node.id) {
                self.connect(id);
                // The one after may be free to try as well.
                self.has_work = true;
            }
        }
        self.last_asked = chosen.unwrap_or(self.last_asked);
        chosen
    }

    /// Makes `brokers` the cluster.
    pub(super) fn set_brokers(&mut self, brokers: &[Broker]) {
        let mut ids: Vec<_> = brokers.iter().map(|broker| broker.node_id).collect();
        ids.sort_unstable();
        self.for_each_node(|this, id| {
            let node = this.node(id);
            if let NodeId::Broker(number) = id
                && node.listed
                && ids.binary_search(&number).is_err()
            {
                tracing::debug!("{node} has left the cluster");
                node.listed = false;
                this.review_due = true;
                this.note_brokers_changed();
            }
        });
        brokers.iter().for_each(|broker| self.add_broker(broker));
    }

    pub(super) fn add_broker(&mut self, broker: &Broker) {
        let id = NodeId::Broker(broker.node_id);
        let address = BrokerAddress {
            host: broker.host.clone(),
            port: broker.port,
        };
        match self.nodes.get_mut(&id) {
            Some(known) if known.address == address && known.listed => return,
            Some(known) if known.address == address => known.listed = true,
            known => {
                if known.is_some() {
                    self.close(id, "the broker has moved");
                }
                let mut node = Node::new(id, address);
                tracing::debug!("found {node}");
                self.adopt_bootstrap_connection(&mut node);
                self.nodes.insert(id, node);
            }
        }
        self.review_due = true;
        self.note_brokers_changed();
    }

    /// Saves a second handshake and login when a broker's address is the one we came in by.
    fn adopt_bootstrap_connection(&mut self, broker: &mut Node) {
        let same = (self.nodes.values_mut())
            .find(|it| it.is_bootstrap() && it.address == broker.address && it.link().is_some());
        if let Some(bootstrap) = same {
            broker.state = std::mem::replace(&mut bootstrap.state, State::Down);
            broker.has_connected = true;
        }
    }

    /// Forgets every broker, as if the producer had just started.
    pub(super) fn rebootstrap(&mut self, reason: &str) {
        tracing::info!("going back to bootstrap.servers, as {reason}");
        self.for_each_node(|this, id| this.close(id, reason));
        self.nodes.retain(|_, node| node.is_bootstrap());
        self.note_brokers_changed();
        self.refresh_everything();
        self.review_due = true;
        self.has_work = true;
    }
}
