//! The I/O thread's loop body: the sender and the network, taking turns.

use std::task::{Context, Waker};
use std::time::Instant;

use super::network::Network;
use crate::accumulator::Accumulator;
use crate::config::Config;
use crate::error::Result;
use crate::sender::Sender;

/// How often the sender may go round on news of its own before the sockets are looked at.
/// Two rounds are usual: one that writes, and one that finds nothing more to write.
const ROUNDS_PER_TURN: usize = 3;

/// Runs a [`Sender`] on real sockets. Dropping it closes them and ends its threads.
pub(crate) struct Driver<A: Accumulator> {
    // First, so that nothing is still being written when the sender's batches are dropped.
    network: Network,
    #[cfg(feature = "spool")]
    spool: Option<crate::spool::SpoolThread>,
    sender: Sender<A>,
}

impl<A: Accumulator> Driver<A> {
    /// Fails if the TLS settings cannot be used, or the system is out of threads or descriptors.
    pub fn new(config: &Config, sender: Sender<A>) -> Result<Self> {
        let network = Network::new(config)?;
        Ok(Self {
            network,
            #[cfg(feature = "spool")]
            spool: None,
            sender,
        })
    }

    /// Opens and recovers the spool, if the settings ask for one, and starts its thread.
    #[cfg(feature = "spool")]
    pub fn with_spool(
        mut self,
        config: &Config,
    ) -> Result<(Self, Option<crate::spool::SharedStatus>)> {
        use crate::spool::{Options, SpoolThread, Store};

        let Some((store, found)) = Options::new(config).map(Store::open).transpose()? else {
            return Ok((self, None));
        };
        self.spool = Some(SpoolThread::start(store, self.waker())?);
        let status = found.status.clone();
        self.sender.attach_spool(found);
        Ok((self, Some(status)))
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
        let mut now = Instant::now();
        let mut may_sleep = false;
        for _ in 0..ROUNDS_PER_TURN {
            self.sender.advance(now);
            while let Some(action) = self.sender.next_action() {
                self.network.perform(action);
                self.report(now);
            }
            #[cfg(feature = "spool")]
            if let Some(spool) = &self.spool {
                std::iter::from_fn(|| self.sender.next_spool_request())
                    .for_each(|it| spool.send(it));
            }
            now = Instant::now();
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
                .next_deadline(now)
                .into_iter()
                .chain(deadline)
                .min(),
            false => Some(now),
        });
        self.report(Instant::now());
    }

    fn report(&mut self, now: Instant) {
        while let Some(event) = self.network.next_event() {
            self.sender.handle(event, now);
        }
        #[cfg(feature = "spool")]
        while let Some(reply) = self.spool.as_ref().and_then(|spool| spool.try_recv()) {
            self.sender.handle_spool(reply, now);
        }
    }
}
