//! The model behind a lock, serving connections in real time.

use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::time::{Duration, Instant};

use bytes::Bytes;
use kafka_protocol::messages::ApiKey;
use parking_lot::{Condvar, Mutex};

use super::call::Call;
use super::cluster::Cluster;
use super::script::Script;
use super::serve::Served;
use crate::time::Now;

/// Kafka's default `socket.request.max.bytes`.
const MAX_REQUEST_LEN: u32 = 100 << 20;
/// Kafka 4's default `log.message.timestamp.after.max.ms`.
const MAX_MS_AHEAD: i64 = 3_600_000;

pub struct State {
    pub cluster: Cluster,
    pub script: Script,
    pub latency: Duration,
    pub holds_writes: bool,
    /// How far the brokers' clock is ahead of the system's.
    pub clock_offset_ms: i64,
}

impl State {
    pub fn unix_ms(&self) -> i64 {
        Now::read().unix_ms.saturating_add(self.clock_offset_ms)
    }
}

pub struct Server {
    state: Mutex<State>,
    changed: Condvar,
}

impl Server {
    pub fn new(cluster: Cluster) -> Self {
        let state = State {
            cluster,
            script: Script::default(),
            latency: Duration::ZERO,
            holds_writes: false,
            clock_offset_ms: 0,
        };
        Self {
            state: Mutex::new(state),
            changed: Condvar::new(),
        }
    }

    pub fn with<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let result = change(&mut self.state.lock());
        self.changed.notify_all();
        result
    }

    /// Serves one request at a time, as Kafka does, until either side hangs up.
    pub fn converse(&self, broker: usize, mut socket: &TcpStream) -> io::Result<()> {
        socket.set_nodelay(true)?;
        let broker = (self.state.lock().cluster.broker(broker).leads_to).unwrap_or(broker);
        let mut muted_until = Instant::now();
        loop {
            let mut prefix = [0; 4];
            socket.read_exact(&mut prefix)?;
            let len @ ..=MAX_REQUEST_LEN = u32::from_be_bytes(prefix) else {
                return Ok(());
            };
            let mut frame = Vec::with_capacity(prefix.len() + len as usize);
            frame.extend(prefix);
            socket.take(len.into()).read_to_end(&mut frame)?;
            match self.serve(broker, frame.into(), &mut muted_until) {
                Served::Reply(reply) => {
                    socket
                        .write_all(&[&(reply.len() as u32).to_be_bytes(), &reply[..]].concat())?;
                }
                Served::Silence => {}
                Served::HangUp => return Ok(()),
            }
        }
    }

    fn serve(&self, broker: usize, frame: Bytes, muted_until: &mut Instant) -> Served {
        let is_write = frame.get(4..6) == Some(&(ApiKey::Produce as i16).to_be_bytes());
        let is_up = |state: &State| state.cluster.view.brokers[broker].is_up;
        let mut guard = self.state.lock();
        if Instant::now() < *muted_until {
            (self.changed).wait_while_until(&mut guard, |it| is_up(it), *muted_until);
        }
        (self.changed).wait_while(&mut guard, |it| is_write && it.holds_writes && is_up(it));
        if !is_up(&guard) {
            return Served::HangUp;
        }
        let (state, now) = (&mut *guard, Instant::now());
        let mut call = Call {
            broker,
            now,
            latest_timestamp: state.unix_ms().saturating_add(MAX_MS_AHEAD),
            faults: &mut state.script,
            has_stragglers: false,
            mutes_for: Duration::ZERO,
        };
        let served = state.cluster.serve(frame, &mut call);
        *muted_until = now + call.mutes_for;
        if std::mem::take(&mut state.script.loses_reply) {
            return Served::HangUp;
        }
        // The latency is read again at each change, so that lowering it frees the replies.
        while let Served::Reply(_) = served
            && let Some(left) = guard.latency.checked_sub(now.elapsed())
        {
            if !is_up(&guard) {
                return Served::HangUp;
            }
            self.changed.wait_for(&mut guard, left);
        }
        served
    }
}
