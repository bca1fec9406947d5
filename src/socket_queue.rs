//! How much of what a socket has taken has yet to reach the peer.

use std::io;

use mio::net::TcpStream;

/// The bytes that the peer has not acknowledged, sent or not.
#[cfg(any(target_os = "linux", target_os = "android"))]
#[allow(unsafe_code)]
pub(crate) fn unacknowledged(socket: &TcpStream) -> io::Result<usize> {
    use std::os::fd::AsRawFd;

    use nix::libc;

    let mut bytes: libc::c_int = 0;
    // SAFETY: the borrow keeps the descriptor open, and on a socket this request (SIOCOUTQ) writes
    // one `int`, to a place that lives until the call returns.
    match unsafe { libc::ioctl(socket.as_raw_fd(), libc::TIOCOUTQ, &raw mut bytes) } {
        0 => Ok(bytes as usize),
        _ => Err(io::Error::last_os_error()),
    }
}

/// At most this many: the system does not say how full the socket's buffer is.
#[cfg(not(any(target_os = "linux", target_os = "android")))]
pub(crate) fn unacknowledged(socket: &TcpStream) -> io::Result<usize> {
    socket2::SockRef::from(socket).send_buffer_size()
}
