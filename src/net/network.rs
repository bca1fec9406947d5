//! Carries out the sender's actions, and turns what comes of them into its events.

use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::sync::Arc;
use std::task::Waker;
use std::time::Instant;

use crossbeam::channel::{self, Receiver, Sender};
use mio::{Events, Interest, Token};

use super::connection::Connection;
use super::poller::Poller;
use super::setup::{Connector, Established, PendingConnection};
use crate::compress::Workers;
use crate::config::{BrokerAddress, Config};
use crate::error::{Error, ErrorKind, Result};
use crate::record::Codec;
use crate::sender::{Action, CompressionJob, ConnectionId, Event};
use crate::spool::{Options, Recovered, SpoolThread, Store};

const READ_LEN: usize = 64 << 10;
const EVENTS_PER_WAIT: usize = 256;

/// Dropping it closes its sockets and ends its threads.
pub(crate) struct Network {
    sockets: Sockets,
    attempts: BTreeMap<ConnectionId, (PendingConnection, Instant)>,
    workers: Option<Workers<CompressionJob>>,
    spool: Option<SpoolThread>,
    poller: Poller,
    ready: Events,
    postbox: Postbox,
    finished: Receiver<Finished>,
}

/// The open connections, and the events that the sender has yet to hear.
struct Sockets {
    open: BTreeMap<ConnectionId, Connection>,
    /// By token, which may be too narrow for an id. That of a closed connection is used again.
    tokens: Vec<ConnectionId>,
    connector: Arc<Connector>,
    scratch: Box<[u8]>,
    events: VecDeque<Event>,
}

/// Work that another thread has done.
enum Finished {
    PendingConnection(ConnectionId, Result<Established>),
    Compression(Vec<CompressionJob>),
}

#[derive(Clone)]
struct Postbox(Sender<Finished>, Waker);

impl Postbox {
    fn post(&self, work: Finished) {
        // If the network is gone, dropping the work is all that is left to do with it.
        if self.0.send(work).is_ok() {
            self.1.wake_by_ref();
        }
    }
}

impl Network {
    pub fn new(config: &Config) -> Result<Self> {
        let connector = Connector::new(config)?;
        let poller = Poller::new().map_err(|cause| out_of_resources("create a poll", cause))?;
        let (outbox, finished) = channel::unbounded();
        let postbox = Postbox(outbox, poller.waker());
        let workers = (config.compression.codec != Codec::None).then(|| {
            let postbox = postbox.clone();
            Workers::start(
                config.compression,
                config.compression_threads,
                |job: &mut CompressionJob| &mut job.batch,
                move |jobs| postbox.post(Finished::Compression(jobs)),
            )
        });
        Ok(Self {
            sockets: Sockets {
                open: BTreeMap::new(),
                tokens: Vec::new(),
                connector,
                scratch: vec![0; READ_LEN].into(),
                events: VecDeque::new(),
            },
            attempts: BTreeMap::new(),
            workers: workers.transpose()?,
            spool: None,
            poller,
            ready: Events::with_capacity(EVENTS_PER_WAIT),
            postbox,
            finished,
        })
    }

    /// Opens and recovers the spool, if the settings ask for one, and starts its thread.
    pub fn open_spool(&mut self, config: &Config) -> Result<Option<Recovered>> {
        // Without the feature, this lets the compiler leave out all that touches a disk.
        let options = Options::new(config).filter(|_| cfg!(feature = "spool"));
        let Some((store, found)) = options.map(Store::open).transpose()? else {
            return Ok(None);
        };
        self.spool = Some(SpoolThread::start(store, self.waker().clone())?);
        Ok(Some(found))
    }

    /// Ends the current or the next [`Self::wait`].
    pub fn waker(&self) -> &Waker {
        &self.postbox.1
    }

    pub fn next_event(&mut self) -> Option<Event> {
        let of_spool = || self.spool.as_ref()?.try_recv().map(Event::Spool);
        self.sockets.events.pop_front().or_else(of_spool)
    }

    /// Never blocks. Events can follow at once.
    pub fn perform(&mut self, action: Action) {
        match action {
            Action::Connect {
                connection,
                address,
                timeout,
            } => self.connect(connection, address, Instant::now() + timeout),
            Action::Write { connection, chunks } => {
                if let Some(open) = self.sockets.open.get_mut(&connection) {
                    open.queue(chunks);
                    self.sockets.write(connection);
                }
            }
            Action::Gauge { connection } => {
                if let Some(traffic) = self.sockets.open.get(&connection).map(Connection::traffic) {
                    (self.sockets.events).push_back(Event::Gauged {
                        connection,
                        traffic,
                    });
                }
            }
            Action::Close { connection } => {
                self.attempts.remove(&connection);
                if let Some(open) = self.sockets.open.remove(&connection) {
                    open.abandon();
                }
            }
            Action::Spool(request) => self.spool.as_mut().expect("the spool is on").queue(request),
            Action::Compress(job) => match &mut self.workers {
                Some(workers) => workers.queue(job),
                None => self.sockets.events.push_back(Event::Compressed(job)),
            },
        }
    }

    /// Sleeps until something happens or `deadline` passes, and queues the events.
    ///
    /// # Panics
    /// If the system's poll fails, which only a closed descriptor can cause.
    pub fn wait(&mut self, deadline: Option<Instant>) {
        self.spool.iter_mut().for_each(SpoolThread::submit);
        self.workers.iter_mut().for_each(Workers::submit);
        let setups = self.attempts.values().map(|(_, deadline)| *deadline);
        let deadline = setups.chain(deadline).min();
        if let Err(cause) = self.poller.wait(&mut self.ready, deadline) {
            panic!("cannot poll the producer's sockets: {cause}");
        }
        for event in &self.ready {
            // The others are the poller's own.
            let Some(&id) = self.sockets.tokens.get(event.token().0) else {
                continue;
            };
            let is_closing = event.is_read_closed() || event.is_error();
            if event.is_writable() {
                self.sockets.write(id);
            }
            if event.is_readable() || is_closing {
                self.sockets.read(id, is_closing);
            }
        }
        while let Ok(work) = self.finished.try_recv() {
            match work {
                Finished::PendingConnection(id, outcome) => self.finish_attempt(id, outcome),
                Finished::Compression(jobs) => {
                    (self.sockets.events).extend(jobs.into_iter().map(Event::Compressed))
                }
            }
        }
        self.expire_attempts();
    }

    fn connect(&mut self, id: ConnectionId, address: BrokerAddress, deadline: Instant) {
        let postbox = self.postbox.clone();
        let report = move |outcome| postbox.post(Finished::PendingConnection(id, outcome));
        match self.sockets.connector.start(address, deadline, report) {
            Ok(attempt) => drop(self.attempts.insert(id, (attempt, deadline))),
            Err(cause) => self
                .sockets
                .fail(id, out_of_resources("start connecting", cause)),
        }
    }

    fn finish_attempt(&mut self, id: ConnectionId, outcome: Result<Established>) {
        if self.attempts.remove(&id).is_none() {
            return;
        }
        if let Err(error) = outcome.and_then(|established| self.adopt(id, established)) {
            self.sockets.fail(id, error);
        }
    }

    fn adopt(&mut self, id: ConnectionId, mut established: Established) -> Result<()> {
        // Edge-triggered, so the interest never has to change: writable fires only after a full socket.
        let interest = Interest::READABLE | Interest::WRITABLE;
        let socket = &mut established.transport.socket;
        let token = self.sockets.token_for(id);
        let registered = self.poller.registry().register(socket, token, interest);
        registered.map_err(|cause| out_of_resources("poll the socket", cause))?;
        let connection = Connection::new(established.transport, established.replies);
        self.sockets.open.insert(id, connection);
        self.sockets.events.push_back(Event::Connected {
            connection: id,
            versions: established.versions,
            renew_at: established.renew_at,
        });
        Ok(())
    }

    /// An attempt watches its own deadline, but not from inside a name lookup or a callback.
    fn expire_attempts(&mut self) {
        self.attempts.retain(|&id, (attempt, deadline)| {
            let has_time = Instant::now() < *deadline;
            if !has_time {
                self.sockets.fail(id, attempt.timed_out());
            }
            has_time
        });
    }
}

impl Sockets {
    fn token_for(&mut self, id: ConnectionId) -> Token {
        let free = self
            .tokens
            .iter()
            .position(|it| !self.open.contains_key(it));
        let index = free.unwrap_or(self.tokens.len());
        self.tokens.resize(self.tokens.len().max(index + 1), id);
        self.tokens[index] = id;
        Token(index)
    }

    fn write(&mut self, connection: ConnectionId) {
        match self.open.get_mut(&connection).map(Connection::write) {
            None | Some(Ok(false)) => {}
            Some(Ok(true)) => self.events.push_back(Event::Written { connection }),
            Some(Err(error)) => {
                // Replies that came before the failure spare their batches a retry.
                self.read(connection, true);
                if self.open.contains_key(&connection) {
                    self.fail(connection, error);
                }
            }
        }
    }

    fn read(&mut self, connection: ConnectionId, is_closing: bool) {
        let Some(open) = self.open.get_mut(&connection) else {
            return;
        };
        let on_reply = |frame| self.events.push_back(Event::Reply { connection, frame });
        if let Err(error) = open.read(&mut self.scratch, is_closing, on_reply) {
            self.fail(connection, error);
        }
    }

    fn fail(&mut self, connection: ConnectionId, error: Error) {
        if self
            .open
            .remove(&connection)
            .is_some_and(|closed| closed.is_unanswered())
        {
            self.connector.suspect_sasl();
        }
        self.events
            .push_back(Event::Disconnected { connection, error });
    }
}

fn out_of_resources(action: &str, cause: io::Error) -> Error {
    Error::new(ErrorKind::Unreachable, format!("cannot {action}: {cause}")).with_source(cause)
}
