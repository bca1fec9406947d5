//! A non-blocking byte stream to a broker, with or without TLS.

use std::io::{self, IoSlice, Read, Write};

use mio::net::TcpStream;

use crate::protocol::FrameSplitter;

pub(super) struct Transport {
    pub socket: TcpStream,
    #[cfg(feature = "tls")]
    pub tls: Option<Box<rustls::ClientConnection>>,
}

/// What one read found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Received {
    /// There may be more.
    Some,
    /// All that the socket held, though the end of the stream may follow.
    All,
    Nothing,
    End,
}

impl Transport {
    pub fn new(socket: TcpStream) -> Self {
        Self {
            socket,
            #[cfg(feature = "tls")]
            tls: None,
        }
    }

    /// Reads the socket once, through `scratch` if need be.
    pub fn receive(
        &mut self,
        scratch: &mut [u8],
        replies: &mut FrameSplitter,
    ) -> io::Result<Received> {
        let len = match self.socket.read(scratch) {
            Ok(0) => return Ok(Received::End),
            Ok(len) => len,
            Err(cause) if cause.kind() == io::ErrorKind::WouldBlock => {
                return Ok(Received::Nothing);
            }
            Err(cause) if cause.kind() == io::ErrorKind::Interrupted => return Ok(Received::Some),
            Err(cause) => return Err(cause),
        };
        let received = if len < scratch.len() {
            Received::All
        } else {
            Received::Some
        };
        #[cfg(feature = "tls")]
        if let Some(tls) = &mut self.tls {
            let is_open = decrypt(tls, &scratch[..len], replies)?;
            return Ok(if is_open { received } else { Received::End });
        }
        replies.push(&scratch[..len]);
        Ok(received)
    }

    /// Takes some of `slices`. With TLS they reach the socket only by [`Self::flush`].
    pub fn write(&mut self, slices: &[IoSlice<'_>]) -> io::Result<usize> {
        #[cfg(feature = "tls")]
        if let Some(tls) = &mut self.tls {
            return tls.writer().write_vectored(slices);
        }
        self.socket.write_vectored(slices)
    }

    /// Succeeds once all that was taken is in the socket.
    pub fn flush(&mut self) -> io::Result<()> {
        #[cfg(feature = "tls")]
        if let Some(tls) = &mut self.tls {
            while tls.wants_write() {
                if tls.write_tls(&mut self.socket)? == 0 {
                    return Err(io::ErrorKind::WriteZero.into());
                }
            }
        }
        Ok(())
    }
}

/// Returns whether the peer may send more.
#[cfg(feature = "tls")]
fn decrypt(
    tls: &mut rustls::ClientConnection,
    mut records: &[u8],
    replies: &mut FrameSplitter,
) -> io::Result<bool> {
    use std::io::BufRead;

    while !records.is_empty() {
        tls.read_tls(&mut records)?;
        let state = tls.process_new_packets().map_err(io::Error::other)?;
        let mut reader = tls.reader();
        while let Ok(plaintext @ [_, ..]) = reader.fill_buf() {
            let len = plaintext.len();
            replies.push(plaintext);
            reader.consume(len);
        }
        if state.peer_has_closed() {
            return Ok(false);
        }
    }
    Ok(true)
}

#[cfg(feature = "tls")]
impl Drop for Transport {
    fn drop(&mut self) {
        if let Some(tls) = &mut self.tls {
            // One try, so that the broker's log has our alert or a clean close.
            tls.send_close_notify();
            let _ = tls.write_tls(&mut self.socket);
        }
    }
}
