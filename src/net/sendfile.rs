//! Spooled batches, from the page cache to the socket with no copy in user space.
//!
//! The spool lends file ranges only for plaintext connections on Linux. Otherwise its own thread
//! reads the bytes, so the I/O thread never waits for a disk.

use std::io;

use super::transport::Transport;
use crate::spool::FileRange;

#[cfg(target_os = "linux")]
pub(super) fn send(transport: &Transport, range: &FileRange) -> io::Result<usize> {
    #[cfg(feature = "tls")]
    assert!(transport.tls.is_none(), "sendfile would bypass TLS");
    let mut position = range.position;
    match rustix::fs::sendfile(
        &transport.socket,
        &range.file,
        Some(&mut position),
        range.len,
    )? {
        0 => Err(io::Error::other(
            "a spool file was cut short while it was being sent",
        )),
        len => Ok(len),
    }
}

/// While corked, the socket sends only full packets.
#[cfg(target_os = "linux")]
pub(super) fn cork(transport: &Transport, is_corked: bool) -> io::Result<()> {
    Ok(rustix::net::sockopt::set_tcp_cork(
        &transport.socket,
        is_corked,
    )?)
}

#[cfg(not(target_os = "linux"))]
pub(super) fn send(_: &Transport, _: &FileRange) -> io::Result<usize> {
    Err(io::ErrorKind::Unsupported.into())
}

#[cfg(not(target_os = "linux"))]
pub(super) fn cork(_: &Transport, _: bool) -> io::Result<()> {
    Ok(())
}
