//! An open connection: requests out, replies in.

use std::io;
use std::time::Duration;

use bytes::Bytes;

use super::outbox::Outbox;
use super::transport::{Received, Transport};
use crate::error::{Error, ErrorKind, Result};
use crate::protocol::{FrameSplitter, MAX_REPLY_LEN};
use crate::sender::{Chunk, Traffic};
use crate::socket_queue;

/// With epoll, new bytes always bring a new event, so a short read saves the read that would only
/// say `WouldBlock`. mio does not promise that everywhere.
const SHORT_READ_IS_ALL: bool = cfg!(target_os = "linux");

pub(super) struct Connection {
    transport: Transport,
    splitter: FrameSplitter,
    outbox: Option<Outbox>,
    queued_bytes: u64,
    requests: u64,
    replies: u64,
}

impl Connection {
    pub fn new(transport: Transport, mut splitter: FrameSplitter) -> Self {
        splitter.set_max_len(MAX_REPLY_LEN);
        Self {
            transport,
            splitter,
            outbox: None,
            queued_bytes: 0,
            requests: 0,
            replies: 0,
        }
    }

    /// Whether it has been asked something and has never answered.
    pub fn is_unanswered(&self) -> bool {
        self.requests > 0 && self.replies == 0
    }

    /// The previous request must have been written.
    pub fn queue(&mut self, request: Vec<Chunk>) {
        assert!(self.outbox.is_none(), "one write at a time");
        self.queued_bytes += self.outbox.insert(Outbox::new(request)).len() as u64;
        self.requests += 1;
    }

    pub fn traffic(&self) -> Traffic {
        let in_socket = socket_queue::unacknowledged(&self.transport.socket).unwrap_or(usize::MAX);
        let undelivered = in_socket.saturating_add(self.outbox.as_ref().map_or(0, Outbox::len));
        Traffic {
            delivered: self.queued_bytes.saturating_sub(undelivered as u64),
            received: self.splitter.pending_len(),
        }
    }

    /// Closes it. The system would go on sending the requests that it holds, and take a slow link
    /// from the connection that carries their retries.
    pub fn abandon(self) {
        if self.replies < self.requests && self.traffic().delivered < self.queued_bytes {
            // If this fails, the close is only an ordinary one.
            let _ = socket2::SockRef::from(&self.transport.socket).set_linger(Some(Duration::ZERO));
        }
    }

    /// Writes what the socket takes. Returns whether that finished a request.
    pub fn write(&mut self) -> Result<bool> {
        let Some(outbox) = &mut self.outbox else {
            return Ok(false);
        };
        match outbox.write_to(&mut self.transport) {
            Ok(()) => Ok(self.outbox.take().is_some()),
            Err(cause) if cause.kind() == io::ErrorKind::WouldBlock => Ok(false),
            Err(cause) => Err(lost(cause)),
        }
    }

    /// Reads all that has arrived. `is_closing` says that the end of the stream is among it.
    pub fn read(
        &mut self,
        scratch: &mut [u8],
        is_closing: bool,
        mut on_reply: impl FnMut(Bytes),
    ) -> Result<()> {
        loop {
            let received = self.transport.receive(scratch, &mut self.splitter);
            while let Some(frame) = self.splitter.next_frame()? {
                // This also bounds the time and memory that one peer can take.
                if self.replies == self.requests {
                    let message = "the peer sent a reply to no request";
                    return Err(Error::new(ErrorKind::Protocol, message));
                }
                self.replies += 1;
                on_reply(frame);
            }
            let ended = match received {
                Ok(Received::Nothing) => return Ok(()),
                Ok(Received::All) if SHORT_READ_IS_ALL && !is_closing => return Ok(()),
                Ok(Received::All | Received::Some) => continue,
                Ok(Received::End) => {
                    Error::new(ErrorKind::Unreachable, "the broker closed the connection")
                }
                Err(cause) => lost(cause),
            };
            return self.splitter.finish().and(Err(ended));
        }
    }
}

fn lost(cause: io::Error) -> Error {
    let message = format!("the connection was lost: {cause}");
    Error::new(ErrorKind::Unreachable, message).with_source(cause)
}
