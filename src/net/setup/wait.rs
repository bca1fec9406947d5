//! Waiting, on a set-up thread, in a way that a deadline or the I/O thread can end.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use mio::net::TcpStream;
use mio::{Events, Interest, Poll, Token};
use parking_lot::Mutex;

use crate::error::{Error, ErrorKind, Result};

/// How far an attempt has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Stage {
    Resolving,
    Connecting,
    #[cfg(feature = "tls")]
    Tls,
    Versions,
    Login,
    /// Waiting for this source of credentials.
    #[cfg(feature = "sasl")]
    Credentials(&'static str),
}

/// What the I/O thread and one set-up thread share.
pub(super) struct SetupState {
    stage: Mutex<Stage>,
    // Relaxed: it guards no data, and the waker's system call orders it.
    cancelled: AtomicBool,
    waker: mio::Waker,
}

impl SetupState {
    pub fn cancel(&self) {
        self.cancelled.store(true, Ordering::Relaxed);
        // If this fails, the deadline still ends the thread.
        let _ = self.waker.wake();
    }

    pub fn timed_out(&self) -> Error {
        let stage = *self.stage.lock();
        let what = match stage {
            Stage::Resolving => "looking up the host name",
            Stage::Connecting => "connecting",
            #[cfg(feature = "tls")]
            Stage::Tls => "in the TLS handshake: the broker is stalled, or the port is not TLS",
            Stage::Versions => "waiting for a first reply: the peer is stalled, or is not Kafka",
            Stage::Login => "in the SASL login",
            #[cfg(feature = "sasl")]
            Stage::Credentials(source) => &format!("waiting for {source}"),
        };
        let message = format!("timed out {what} (socket.connection.setup.timeout.ms)");
        Error::new(ErrorKind::TimedOut, message)
    }
}

pub(super) struct SetupWaiter {
    poll: Poll,
    events: Events,
    pub deadline: Instant,
    pub progress: Arc<SetupState>,
}

impl SetupWaiter {
    pub fn new(deadline: Instant) -> io::Result<Self> {
        let poll = Poll::new()?;
        let progress = SetupState {
            stage: Mutex::new(Stage::Resolving),
            cancelled: AtomicBool::new(false),
            waker: mio::Waker::new(poll.registry(), Token(0))?,
        };
        Ok(Self {
            poll,
            events: Events::with_capacity(8),
            deadline,
            progress: Arc::new(progress),
        })
    }

    /// Fails if the attempt is over, so that nothing new is started for it.
    pub fn enter(&self, stage: Stage) -> Result<()> {
        self.check()?;
        *self.progress.stage.lock() = stage;
        Ok(())
    }

    pub fn watch(&self, socket: &mut TcpStream) -> io::Result<()> {
        let interest = Interest::READABLE | Interest::WRITABLE;
        self.poll.registry().register(socket, Token(1), interest)
    }

    pub fn release(&self, socket: &mut TcpStream) -> Result<()> {
        self.poll.registry().deregister(socket).map_err(cannot_wait)
    }

    /// Returns when a watched socket may be ready, or at `until`.
    pub fn wait(&mut self, until: Instant) -> Result<()> {
        self.check()?;
        let timeout = until
            .min(self.deadline)
            .saturating_duration_since(Instant::now());
        match self.poll.poll(&mut self.events, Some(timeout)) {
            Err(cause) if cause.kind() != io::ErrorKind::Interrupted => Err(cannot_wait(cause)),
            _ => Ok(()),
        }
    }

    pub fn check(&self) -> Result<()> {
        if self.progress.cancelled.load(Ordering::Relaxed) || Instant::now() >= self.deadline {
            return Err(self.progress.timed_out());
        }
        Ok(())
    }
}

fn cannot_wait(cause: io::Error) -> Error {
    let message = format!("cannot poll the socket: {cause}");
    Error::new(ErrorKind::Unreachable, message)
}
