//! Cutting a byte stream into replies, and saying what the peer is when it is not Kafka.

use bytes::{Buf, Bytes, BytesMut};

use crate::error::{Error, ErrorKind, Result};

/// The largest reply accepted: metadata for about a million partitions.
pub(crate) const MAX_REPLY_LEN: usize = 64 << 20;

const LENGTH_LEN: usize = 4;
const CORRELATION_ID_LEN: usize = 4;

/// The id of the request that `frame` answers.
pub(crate) fn correlation_id(frame: &[u8]) -> Result<i32> {
    match frame.first_chunk() {
        Some(id) => Ok(i32::from_be_bytes(*id)),
        None => Err(protocol("the reply is truncated: it has no header")),
    }
}

/// Holds the bytes received on one connection until they make a whole reply.
///
/// Its memory follows the bytes that have arrived, never the length that a reply announces.
#[derive(Debug)]
pub(crate) struct FrameSplitter {
    received: BytesMut,
    max_len: usize,
}

impl FrameSplitter {
    pub fn new(max_len: usize) -> Self {
        Self {
            received: BytesMut::new(),
            max_len,
        }
    }

    pub fn set_max_len(&mut self, max_len: usize) {
        self.max_len = max_len;
    }

    pub fn push(&mut self, bytes: &[u8]) {
        self.received.extend_from_slice(bytes);
    }

    /// How much has come of a reply that is not whole yet.
    pub fn pending_len(&self) -> usize {
        self.received.len()
    }

    /// The next whole reply, without its length. After an error the stream is of no further use.
    pub fn next_frame(&mut self) -> Result<Option<Bytes>> {
        let Some(&start) = self.received.first_chunk() else {
            return Ok(None);
        };
        let len = u32::from_be_bytes(start) as usize;
        if !(CORRELATION_ID_LEN..=self.max_len).contains(&len) {
            return Err(self.explain(start));
        }
        if self.received.len() < LENGTH_LEN + len {
            return Ok(None);
        }
        self.received.advance(LENGTH_LEN);
        Ok(Some(self.received.split_to(len).freeze()))
    }

    /// At the end of the stream: an error if it ended inside a reply.
    pub fn finish(&self) -> Result<()> {
        let progress = match self.received.split_first_chunk() {
            None if self.received.is_empty() => return Ok(()),
            None => "inside its length".to_owned(),
            Some((len, body)) => {
                format!("after {} of {} bytes", body.len(), u32::from_be_bytes(*len))
            }
        };
        // A broker that dies in mid-reply looks like this too, so it is worth trying again.
        Err(Error::new(
            ErrorKind::Unreachable,
            format!("the reply is truncated: the connection closed {progress}"),
        ))
    }

    #[cold]
    fn explain(&self, start: [u8; LENGTH_LEN]) -> Error {
        let len = u32::from_be_bytes(start) as usize;
        match &start {
            // A TLS alert or handshake record.
            [0x15 | 0x16, 0x03, 0x00..=0x04, _] => Error::new(
                ErrorKind::Tls,
                "the peer answered in TLS, but this client is set to plaintext; \
                 set security.protocol to SSL or SASL_SSL",
            ),
            b"HTTP" | b"<!DO" | b"<!do" | b"<htm" | b"<HTM" => protocol(
                "the peer answered in HTTP, so this port is a web server or a REST proxy, \
                 not a Kafka listener",
            ),
            text if text.iter().all(|byte| (b' '..=b'~').contains(byte)) => protocol(format!(
                "the peer is not Kafka: it answered with text that starts \"{}\"",
                text.escape_ascii()
            )),
            _ if len < CORRELATION_ID_LEN => protocol(format!(
                "the reply is truncated, or not Kafka's: its {len} bytes cannot hold a header"
            )),
            _ => protocol(format!(
                "the reply is oversized, or not Kafka's: it announces {len} bytes, \
                 and the limit is {}",
                self.max_len
            )),
        }
    }
}

fn protocol(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::Protocol, message)
}
