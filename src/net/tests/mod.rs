//! The network layer against scripted peers on loopback. `tests/kafka` has the real brokers.

mod peer;
#[cfg(feature = "sasl")]
mod sasl;
mod setup;
mod traffic;

use std::time::{Duration, Instant};

use super::network::Network;
use crate::config::{BrokerAddress, Config, ConfigBuilder};
use crate::error::{Error, ErrorKind};
use crate::sender::{Action, Chunk, ConnectionId, Event};

/// Only a hung test takes this long.
const PATIENCE: Duration = Duration::from_secs(60);

/// Stands in for the sender, with one connection at a time.
struct Client {
    network: Network,
    connection: ConnectionId,
}

impl Client {
    fn new(settings: ConfigBuilder) -> Self {
        let config = settings.bootstrap_servers("127.0.0.1:1").build().unwrap();
        Self {
            network: Network::new(&config).unwrap(),
            connection: ConnectionId(0),
        }
    }

    fn plaintext() -> Self {
        Self::new(Config::builder())
    }

    fn connected_to(port: u16) -> Self {
        let mut client = Self::plaintext();
        assert!(matches!(
            client.dial(port, PATIENCE).event(),
            Event::Connected { .. }
        ));
        client
    }

    fn dial(&mut self, port: u16, timeout: Duration) -> &mut Self {
        let host = "127.0.0.1".to_owned();
        self.connection.0 += 1;
        self.network.perform(Action::Connect {
            connection: self.connection,
            address: BrokerAddress { host, port },
            timeout,
        });
        self
    }

    fn write(&mut self, chunks: impl IntoIterator<Item = impl Into<Chunk>>) -> &mut Self {
        self.network.perform(Action::Write {
            connection: self.connection,
            chunks: chunks.into_iter().map(Into::into).collect(),
        });
        self
    }

    fn close(&mut self) {
        let connection = self.connection;
        self.network.perform(Action::Close { connection });
    }

    fn event(&mut self) -> Event {
        let give_up = Instant::now() + PATIENCE;
        loop {
            if let Some(event) = self.network.next_event() {
                return event;
            }
            assert!(Instant::now() < give_up, "no event came");
            self.network.wait(Some(give_up));
        }
    }

    /// Checks the next event, writes aside.
    #[track_caller]
    fn fails_with(&mut self, kind: ErrorKind, cause: &str) -> Error {
        match self.event() {
            Event::Written { .. } => self.fails_with(kind, cause),
            Event::Disconnected { connection, error } => {
                assert_eq!(connection, self.connection);
                assert!(
                    error.kind() == kind && error.message().contains(cause),
                    "{error:?}"
                );
                error
            }
            other => panic!("expected a failure, not {other:?}"),
        }
    }
}
