//! Connections and compressors: everything that takes time.

use std::collections::{BTreeMap, VecDeque};
use std::time::{Duration, Instant};

use bytes::Bytes;

use super::faults::Faults;
use crate::error::{Error, ErrorKind};
use crate::record::Compressor;
use crate::sender::{Chunk, CompressionJob, ConnectionId, Event, Traffic};
use crate::testing::call::Call;
use crate::testing::cluster::Cluster;
use crate::testing::serve::Served;

#[derive(Default)]
pub struct Network {
    /// In the order of opening. One that the client has closed stays while it has requests.
    connections: Vec<Connection>,
    jobs: BTreeMap<(Instant, u64), CompressionJob>,
    jobs_started: u64,
    pub compressor: Option<Compressor>,
    /// How long after connecting the sender is told to connect again.
    pub session: Option<Duration>,
    /// The port of each attempt to connect, and when it began.
    pub dialled: Vec<(u16, Instant)>,
    /// The most requests that one connection has had unanswered.
    pub deepest_pipeline: usize,
    /// A request has been served after its connection was closed.
    pub has_late_landing: bool,
    /// How many ever have.
    pub late_landings: usize,
    pub uplink: Option<Uplink>,
}

/// A slow way out for each connection. A socket still takes a whole request at once.
pub struct Uplink {
    bytes_per_second: u64,
    /// A relay acknowledges every byte at once, and then holds it.
    hides_progress: bool,
}

impl Uplink {
    pub fn new(bytes_per_second: u64, hides_progress: bool) -> Self {
        Self {
            bytes_per_second,
            hides_progress,
        }
    }

    fn time_for(&self, bytes: usize) -> Duration {
        Duration::from_secs_f64(bytes as f64 / self.bytes_per_second as f64)
    }

    /// How many of the bytes that will have gone through at `end` seem to have yet to.
    fn left(&self, bytes: usize, end: Instant, now: Instant) -> usize {
        let left = end.saturating_duration_since(now).as_secs_f64() * self.bytes_per_second as f64;
        (left as usize).min(bytes) * usize::from(!self.hides_progress)
    }
}

struct Connection {
    /// `None` once the client has closed it or been told that it is over.
    id: Option<ConnectionId>,
    broker: Option<usize>,
    /// When set-up ends, and when it is given up.
    setup: Option<(Instant, Instant)>,
    /// The chunks are read only when the write ends, so that a recycled buffer would show.
    write: Option<(Instant, Vec<Chunk>)>,
    requests: VecDeque<(Instant, Bytes)>,
    /// `None` is the end of the stream.
    replies: VecDeque<(Instant, Option<Bytes>)>,
    /// The bytes of the writes that have ended, but for those that were swallowed.
    written_bytes: u64,
    /// When they will have gone through the uplink.
    through_at: Instant,
    muted_until: Instant,
    swallows_requests: bool,
    swallows_replies: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Step {
    SetUp(usize),
    Write(usize),
    Serve(usize),
    Reply(usize),
    Compress,
}

impl Connection {
    /// Requests already sent still arrive, however late.
    fn close(&mut self) {
        (self.id, self.setup, self.write) = (None, None, None);
        self.replies.clear();
    }

    fn cut(&mut self, now: Instant) {
        (self.swallows_requests, self.swallows_replies) = (true, true);
        self.write = None;
        if self.id.is_some() {
            self.setup = None;
            self.replies.push_back((now, None));
        }
    }

    fn end(&mut self, error: Error) -> Option<Event> {
        let connection = self.id?;
        self.close();
        Some(Event::Disconnected { connection, error })
    }
}

impl Network {
    pub fn connect(&mut self, id: ConnectionId, port: u16, limit: Duration, call: Dial<'_>) {
        self.dialled.push((port, call.now));
        let brokers = &call.cluster.view.brokers;
        let named = brokers.iter().position(|broker| broker.port == port);
        let reached = named.map(|id| brokers[id].leads_to.unwrap_or(id));
        self.connections.push(Connection {
            id: Some(id),
            broker: reached.filter(|id| brokers[*id].is_up),
            setup: Some((call.now + call.faults.travel_time(), call.now + limit)),
            write: None,
            requests: VecDeque::new(),
            replies: VecDeque::new(),
            written_bytes: 0,
            through_at: call.now,
            muted_until: call.now,
            swallows_requests: false,
            swallows_replies: false,
        });
    }

    fn find(&mut self, id: ConnectionId) -> Option<&mut Connection> {
        self.connections.iter_mut().find(|it| it.id == Some(id))
    }

    pub fn write(&mut self, id: ConnectionId, chunks: Vec<Chunk>, ends_at: Instant) {
        if let Some(connection) = self.find(id) {
            assert!(
                connection.setup.is_none(),
                "a write before set-up has ended"
            );
            let earlier = connection.write.replace((ends_at, chunks));
            assert!(
                earlier.is_none(),
                "a second write before the first has ended"
            );
            let depth = 1 + connection.requests.len() + connection.replies.len();
            self.deepest_pipeline = self.deepest_pipeline.max(depth);
        }
    }

    /// What has yet to go through a slow uplink is dropped.
    pub fn close(&mut self, id: ConnectionId, now: Instant) {
        let is_slow = self.uplink.is_some();
        if let Some(connection) = self.find(id) {
            connection.close();
            connection.requests.retain(|it| !is_slow || it.0 <= now);
        }
    }

    pub fn gauge(&self, id: ConnectionId, now: Instant) -> Option<Event> {
        let connection = self.connections.iter().find(|it| it.id == Some(id))?;
        let left = |(end, frame): &(Instant, Bytes)| {
            (self.uplink.as_ref()).map_or(0, |it| it.left(frame.len(), *end, now)) as u64
        };
        let traffic = Traffic {
            delivered: connection.written_bytes - connection.requests.iter().map(left).sum::<u64>(),
            received: 0,
        };
        Some(Event::Gauged {
            connection: id,
            traffic,
        })
    }

    pub fn compress(&mut self, job: CompressionJob, ends_at: Instant) {
        self.jobs_started += 1;
        self.jobs.insert((ends_at, self.jobs_started), job);
    }

    /// As when the producer's process ends.
    pub fn drop_client(&mut self) {
        self.connections.iter_mut().for_each(Connection::close);
        self.jobs.clear();
    }

    /// Resets the connections to a broker, and loses whatever is in them.
    pub fn cut(&mut self, broker: usize, now: Instant) {
        for connection in &mut self.connections {
            if connection.broker == Some(broker) {
                connection.requests.clear();
                connection.replies.clear();
                connection.cut(now);
            }
        }
    }

    /// Whether requests of closed connections have yet to be served.
    pub fn has_stragglers(&self) -> bool {
        (self.connections.iter()).any(|it| it.id.is_none() && !it.requests.is_empty())
    }

    pub fn drop_stragglers(&mut self) {
        self.connections.retain(|it| it.id.is_some());
    }

    pub fn open_connections(&self) -> usize {
        self.connections.iter().filter(|it| it.id.is_some()).count()
    }

    pub fn next_time(&self, cluster: &Cluster) -> Option<Instant> {
        self.next_step(cluster).map(|(at, _)| at)
    }

    fn next_step(&self, cluster: &Cluster) -> Option<(Instant, Step)> {
        let job = self.jobs.first_key_value();
        let mut next = job.map(|((at, _), _)| (*at, Step::Compress));
        let mut offer = |at: Instant, step| {
            if next.is_none_or(|(earliest, _)| at < earliest) {
                next = Some((at, step));
            }
        };
        for (index, connection) in self.connections.iter().enumerate() {
            let broker = connection.broker.map(|id| &cluster.view.brokers[id]);
            let (reads, serves, replies) =
                broker.map_or((true, true, true), |it| (it.reads, it.serves, it.replies));
            if let Some((ends_at, limit)) = connection.setup {
                offer(
                    if serves { ends_at.min(limit) } else { limit },
                    Step::SetUp(index),
                );
            }
            match connection.write {
                Some((at, _)) if reads => offer(at, Step::Write(index)),
                _ => {}
            }
            match connection.requests.front() {
                Some(&(at, _)) if serves => {
                    offer(at.max(connection.muted_until), Step::Serve(index))
                }
                _ => {}
            }
            match connection.replies.front() {
                Some((at, frame)) if replies || frame.is_none() => offer(*at, Step::Reply(index)),
                _ => {}
            }
        }
        next
    }

    /// Does the next thing, which must be due.
    pub fn step(
        &mut self,
        cluster: &mut Cluster,
        faults: &mut Faults,
        now: Instant,
    ) -> Option<Event> {
        let event = match self.next_step(cluster)?.1 {
            Step::SetUp(index) => self.finish_setup(index, cluster, now),
            Step::Write(index) => self.finish_write(index, faults, now),
            Step::Serve(index) => self.serve(index, cluster, faults, now),
            Step::Reply(index) => self.deliver(index, faults),
            Step::Compress => {
                let (_, mut job) = self.jobs.pop_first()?;
                let compressor = self.compressor.as_mut().expect("a codec is set");
                job.batch.compress(compressor).unwrap();
                Some(Event::Compressed(job))
            }
        };
        (self.connections).retain(|it| it.id.is_some() || !it.requests.is_empty());
        event
    }

    fn finish_setup(&mut self, index: usize, cluster: &Cluster, now: Instant) -> Option<Event> {
        let connection = &mut self.connections[index];
        let (_, limit) = connection.setup.take()?;
        let failure = match connection.broker {
            None => Some(Error::new(ErrorKind::Unreachable, "Connection refused")),
            Some(_) if limit <= now => Some(Error::new(ErrorKind::TimedOut, "set-up timed out")),
            Some(id) => cluster.view.brokers[id].rejection.clone(),
        };
        match failure {
            Some(error) => connection.end(error),
            None => Some(Event::Connected {
                connection: connection.id?,
                versions: cluster.versions(),
                renew_at: self.session.map(|session| now + session),
            }),
        }
    }

    fn finish_write(&mut self, index: usize, faults: &mut Faults, now: Instant) -> Option<Event> {
        let connection = &mut self.connections[index];
        let (_, chunks) = connection.write.take()?;
        if faults.strikes(faults.torn_write) {
            connection.cut(now);
            return None;
        }
        connection.swallows_requests |= faults.strikes(faults.lost_request);
        if !connection.swallows_requests {
            let mut frame = Vec::new();
            for chunk in chunks {
                match chunk {
                    Chunk::Bytes(bytes) => frame.extend_from_slice(&bytes),
                    Chunk::File(_) => panic!("the simulation has no real files"),
                }
            }
            let time = (self.uplink.as_ref()).map_or(Duration::ZERO, |it| it.time_for(frame.len()));
            let through = connection.through_at.max(now) + time;
            connection.through_at = through;
            connection.written_bytes += frame.len() as u64;
            (connection.requests).push_back((through + faults.travel_time(), frame.into()));
        }
        let connection = connection.id?;
        Some(Event::Written { connection })
    }

    fn serve(
        &mut self,
        index: usize,
        cluster: &mut Cluster,
        faults: &mut Faults,
        now: Instant,
    ) -> Option<Event> {
        let has_stragglers = self.has_stragglers();
        let connection = &mut self.connections[index];
        let (_, frame) = connection.requests.pop_front()?;
        self.has_late_landing |= connection.id.is_none();
        self.late_landings += usize::from(connection.id.is_none());
        let mut call = Call {
            broker: connection.broker?,
            now,
            // The simulation steps the producer's clock, which must not cost it any record.
            latest_timestamp: i64::MAX,
            faults,
            has_stragglers,
            mutes_for: Duration::ZERO,
        };
        let served = cluster.serve(frame, &mut call);
        connection.muted_until = now + call.mutes_for;
        match served {
            Served::Reply(_) if connection.id.is_none() || connection.swallows_replies => {}
            Served::Reply(_) if faults.strikes(faults.lost_reply) => match faults.rng.bool() {
                true => connection.cut(now),
                false => connection.swallows_replies = true,
            },
            Served::Reply(frame) => {
                (connection.replies).push_back((now + faults.travel_time(), Some(frame)));
            }
            Served::Silence => {}
            Served::HangUp => {
                connection.requests.clear();
                connection.cut(now);
            }
        }
        None
    }

    fn deliver(&mut self, index: usize, faults: &mut Faults) -> Option<Event> {
        let connection = &mut self.connections[index];
        let Some(mut frame) = connection.replies.pop_front()?.1 else {
            return connection.end(Error::new(ErrorKind::Unreachable, "Connection reset"));
        };
        if faults.strikes(faults.garbled_reply) {
            frame.truncate(faults.rng.usize(..frame.len()));
        }
        let connection = connection.id?;
        Some(Event::Reply { connection, frame })
    }
}

/// The circumstances of an attempt to connect.
pub struct Dial<'a> {
    pub cluster: &'a Cluster,
    pub faults: &'a mut Faults,
    pub now: Instant,
}
