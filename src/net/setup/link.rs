//! A new connection, used one request at a time.

use std::io::{self, IoSlice};

use bytes::Bytes;

use super::wait::SetupWaiter;
use crate::error::{Error, ErrorKind, Result};
use crate::net::transport::{Received, Transport};
use crate::protocol::{FrameSplitter, RequestHeader, correlation_id};

/// Until the peer has shown itself to be Kafka and let us in, it may send no more than this.
const MAX_SETUP_REPLY_LEN: usize = 1 << 20;

/// A blank line, so that a server that reads lines answers at once and gives itself away.
const FIRST_CORRELATION_ID: i32 = i32::from_be_bytes(*b"\r\n\r\n");

pub(super) struct Link<'a> {
    pub transport: Transport,
    pub waiter: SetupWaiter,
    pub replies: FrameSplitter,
    client_id: &'a str,
    next_correlation_id: i32,
    /// What it means if the peer hangs up now.
    pub on_close: (ErrorKind, &'static str),
}

impl<'a> Link<'a> {
    pub fn new(transport: Transport, waiter: SetupWaiter, client_id: &'a str) -> Self {
        Self {
            transport,
            waiter,
            replies: FrameSplitter::new(MAX_SETUP_REPLY_LEN),
            client_id,
            next_correlation_id: FIRST_CORRELATION_ID,
            on_close: (ErrorKind::Unreachable, "the peer closed the connection"),
        }
    }

    #[cfg(feature = "tls")]
    pub fn start_tls(&mut self, session: Box<rustls::ClientConnection>) -> Result<()> {
        self.transport.tls = Some(session);
        while self
            .transport
            .tls
            .as_ref()
            .is_some_and(|tls| tls.is_handshaking())
        {
            self.advance(&mut &[][..])?;
        }
        Ok(())
    }

    /// Sends the request that `encode` makes, and returns its reply.
    pub fn ask(
        &mut self,
        version: i16,
        encode: impl FnOnce(RequestHeader<'_>) -> Bytes,
    ) -> Result<Bytes> {
        let header = RequestHeader {
            version,
            correlation_id: self.next_correlation_id,
            client_id: self.client_id,
        };
        self.next_correlation_id += 1;
        let request = encode(header);
        let mut unsent = &request[..];
        loop {
            // A refusal can arrive together with the close that follows it.
            let advanced = self.advance(&mut unsent);
            let Some(reply) = self.replies.next_frame()? else {
                advanced?;
                continue;
            };
            if correlation_id(&reply)? != header.correlation_id {
                let message = "the peer is not Kafka: its reply is not to our request";
                return Err(Error::new(ErrorKind::Protocol, message));
            }
            return Ok(reply);
        }
    }

    /// Writes what it can, then reads once or waits.
    fn advance(&mut self, unsent: &mut &[u8]) -> Result<()> {
        self.waiter.check()?;
        // Read even if writing failed: the peer may have said why before it hung up.
        let sent = self.send(unsent);
        match self.transport.receive(&mut [0; 4096], &mut self.replies) {
            Ok(Received::Some | Received::All) => Ok(()),
            Ok(Received::End) => Err(self.closed()),
            Ok(Received::Nothing) => match sent {
                Err(cause) if cause.kind() != io::ErrorKind::WouldBlock => Err(self.broken(cause)),
                _ => self.waiter.wait(self.waiter.deadline),
            },
            Err(cause) => Err(self.broken(cause)),
        }
    }

    fn send(&mut self, unsent: &mut &[u8]) -> io::Result<()> {
        self.transport.flush()?;
        while !unsent.is_empty() {
            match self.transport.write(&[IoSlice::new(unsent)])? {
                0 => return Err(io::ErrorKind::WriteZero.into()),
                len => *unsent = &unsent[len..],
            }
            self.transport.flush()?;
        }
        Ok(())
    }

    fn closed(&self) -> Error {
        let (kind, message) = self.on_close;
        self.replies
            .finish()
            .err()
            .unwrap_or_else(|| Error::new(kind, message))
    }

    fn broken(&self, cause: io::Error) -> Error {
        use io::ErrorKind::{BrokenPipe, ConnectionAborted, ConnectionReset};

        #[cfg(feature = "tls")]
        if let Some(cause) = cause.get_ref().and_then(|inner| inner.downcast_ref()) {
            return crate::net::tls::explain(cause);
        }
        match cause.kind() {
            BrokenPipe | ConnectionAborted | ConnectionReset => self.closed().with_source(cause),
            _ => Error::new(
                ErrorKind::Unreachable,
                format!("the connection failed: {cause}"),
            )
            .with_source(cause),
        }
    }
}

/// A peer's words, made fit for one line of a log.
pub(super) fn printable(text: &str) -> String {
    let visible = |c: char| if c.is_control() { ' ' } else { c };
    text.chars().take(400).map(visible).collect()
}
