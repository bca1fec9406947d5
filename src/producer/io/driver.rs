//! The I/O thread's loop body: the sender and the network, taking turns.

use std::task::{Context, Waker};
use std::time::Instant;

use crate::accumulator::Accumulator;
use crate::config::Config;
use crate::error::Result;
use crate::net::Network;
use crate::sender::Sender;
use crate::spool::Recovered;
use crate::time::Now;

/// How often the sender may go round on news of its own before the sockets are looked at.
/// Two rounds are usual: one that writes, and one that finds nothing more to write.
const ROUNDS_PER_TURN: usize = 3;

/// Runs a [`Sender`] on real sockets. Dropping it closes them and ends its threads.
pub(crate) struct Driver<A: Accumulator> {
    // First, so that nothing is still being written when the sender's batches are dropped.
    network: Network,
    sender: Sender<A>,
}

impl<A: Accumulator> Driver<A> {
    /// `sender` is given what the spool holds, if the settings have one. Fails if that or the TLS
    /// settings cannot be used, or the system is out of threads or descriptors.
    pub fn new(
        config: &Config,
        sender: impl FnOnce(Option<Recovered>) -> Sender<A>,
    ) -> Result<Self> {
        let mut network = Network::new(config)?;
        let sender = sender(network.open_spool(config)?);
        Ok(Self { network, sender })
    }

    /// Ends the current [`Self::turn`]'s sleep or, if it is not sleeping, the next one's.
    pub fn waker(&self) -> Waker {
        self.network.waker().clone()
    }

    pub fn sender_mut(&mut self) -> &mut Sender<A> {
        &mut self.sender
    }

    /// Does what is due, sleeps until there is more or `deadline` passes, and tells the sender.
    ///
    /// It does not sleep while the sender has notices, or once it has finished.
    pub fn turn(&mut self, deadline: Option<Instant>) {
        let mut now = Now::read();
        let mut may_sleep = false;
        for _ in 0..ROUNDS_PER_TURN {
            self.sender.advance(now);
            while let Some(action) = self.sender.next_action() {
                self.network.perform(action);
                self.report(now.instant);
            }
            now = now.after(now.instant.elapsed());
            if self.sender.has_notices() || self.sender.is_finished() {
                break;
            }
            let mut context = Context::from_waker(self.network.waker());
            may_sleep = self.sender.poll_changed(&mut context).is_pending();
            if may_sleep {
                break;
            }
        }
        self.network.wait(match may_sleep {
            true => self
                .sender
                .next_deadline(now.instant)
                .into_iter()
                .chain(deadline)
                .min(),
            false => Some(now.instant),
        });
        self.report(Instant::now());
    }

    fn report(&mut self, now: Instant) {
        while let Some(event) = self.network.next_event() {
            self.sender.handle(event, now);
        }
    }
}
