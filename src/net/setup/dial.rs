//! From a host name to a TCP connection, by whichever of its addresses answers first.

use std::io;
use std::net::{SocketAddr, ToSocketAddrs};
use std::time::{Duration, Instant};

use mio::net::TcpStream;
use socket2::{Domain, Socket, TcpKeepalive, Type};

use super::wait::{SetupWaiter, Stage};
use crate::config::{BrokerAddress, Config};
use crate::error::{Error, ErrorKind, Result};

/// How long a silent address has to itself before the next is tried beside it (RFC 8305).
const HEAD_START: Duration = Duration::from_millis(250);

pub(super) fn resolve(address: &BrokerAddress) -> Result<Vec<SocketAddr>> {
    match (address.host.as_str(), address.port).to_socket_addrs() {
        Ok(found) => Ok(found.collect()),
        Err(cause) => {
            Err(unreachable(format!("cannot resolve the host name: {cause}")).with_source(cause))
        }
    }
}

/// The name that reverse DNS gives `peer`, if that name leads back to it. Else its address, as in Java.
#[cfg(any(feature = "tls", feature = "sasl"))]
pub(super) fn canonical_name(peer: SocketAddr) -> String {
    let leads_back = |name: &String| {
        dns_lookup::lookup_host(name).is_ok_and(|mut found| found.any(|ip| ip == peer.ip()))
    };
    let name = dns_lookup::lookup_addr(&peer.ip()).ok().filter(leads_back);
    name.unwrap_or_else(|| peer.ip().to_string())
}

/// The socket that comes back is watched by `waiter`.
pub(super) fn connect(
    addresses: &[SocketAddr],
    config: &Config,
    waiter: &mut SetupWaiter,
) -> Result<TcpStream> {
    waiter.enter(Stage::Connecting)?;
    let mut untried = addresses;
    let mut pending: Vec<(SocketAddr, TcpStream)> = Vec::new();
    let mut failures = Vec::new();
    let mut next_start = Instant::now();
    loop {
        if (pending.is_empty() || Instant::now() >= next_start)
            && let Some(&address) = untried.split_off_first()
        {
            match start(address, config, waiter) {
                Ok(socket) => {
                    pending.push((address, socket));
                    next_start = Instant::now() + HEAD_START;
                }
                Err(cause) => failures.push((address, cause)),
            }
            continue;
        }
        if pending.is_empty() {
            return Err(all_failed(failures));
        }
        waiter.wait(if untried.is_empty() {
            waiter.deadline
        } else {
            next_start
        })?;
        for (address, socket) in std::mem::take(&mut pending) {
            match is_connected(&socket) {
                Ok(true) => return Ok(socket),
                Ok(false) => pending.push((address, socket)),
                Err(cause) => failures.push((address, cause)),
            }
        }
    }
}

const KEEPALIVE_AFTER: Duration = Duration::from_secs(60);

fn start(address: SocketAddr, config: &Config, waiter: &SetupWaiter) -> io::Result<TcpStream> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    socket.set_nonblocking(true)?;
    socket.set_tcp_nodelay(true)?;
    // Azure drops a flow that is idle for 240 s, and a system's own first probe comes after hours.
    socket.set_tcp_keepalive(&TcpKeepalive::new().with_time(KEEPALIVE_AFTER))?;
    // Before connecting, since the window's scale is agreed in the handshake.
    if let Some(len) = config.send_buffer_bytes {
        socket.set_send_buffer_size(len)?;
    }
    if let Some(len) = config.receive_buffer_bytes {
        socket.set_recv_buffer_size(len)?;
    }
    match socket.connect(&address.into()) {
        Err(cause) if !is_in_progress(&cause) => return Err(cause),
        _ => {}
    }
    let mut socket = TcpStream::from_std(socket.into());
    waiter.watch(&mut socket)?;
    Ok(socket)
}

fn is_in_progress(cause: &io::Error) -> bool {
    use rustix::io::Errno;

    cause.kind() == io::ErrorKind::WouldBlock
        || Errno::from_io_error(cause) == Some(Errno::INPROGRESS)
}

fn is_connected(socket: &TcpStream) -> io::Result<bool> {
    if let Some(cause) = socket.take_error()? {
        return Err(cause);
    }
    match socket.peer_addr() {
        // Dialling a closed local port can pick that very port, and TCP then connects it to itself.
        Ok(peer) if peer == socket.local_addr()? => Err(io::ErrorKind::ConnectionRefused.into()),
        Ok(_) => Ok(true),
        Err(cause) if cause.kind() == io::ErrorKind::NotConnected => Ok(false),
        Err(cause) => Err(cause),
    }
}

fn all_failed(mut failures: Vec<(SocketAddr, io::Error)>) -> Error {
    let describe = |cause: &io::Error| match cause.kind() {
        io::ErrorKind::ConnectionRefused => "connection refused, so nothing listens there".into(),
        _ => cause.to_string(),
    };
    let causes: Vec<String> = match &failures[..] {
        [] => vec!["the host name has no address".into()],
        [(_, cause)] => vec![describe(cause)],
        several => several
            .iter()
            .map(|(address, cause)| format!("{}: {}", address.ip(), describe(cause)))
            .collect(),
    };
    let error = unreachable(format!("cannot connect: {}", causes.join("; ")));
    match failures.pop() {
        Some((_, last)) => error.with_source(last),
        None => error,
    }
}

fn unreachable(message: String) -> Error {
    Error::new(ErrorKind::Unreachable, message)
}

#[cfg(test)]
mod tests {
    use std::net::TcpListener;

    use super::*;

    fn dial(addresses: &[SocketAddr]) -> Result<SocketAddr> {
        let mut waiter = SetupWaiter::new(Instant::now() + Duration::from_secs(30)).unwrap();
        let socket = connect(addresses, &Config::new("127.0.0.1:1").unwrap(), &mut waiter)?;
        assert!(socket.nodelay().unwrap());
        Ok(socket.peer_addr().unwrap())
    }

    /// A port of our own that is not listened on.
    fn bound() -> (Socket, SocketAddr) {
        let socket = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
        socket
            .bind(&SocketAddr::from(([127, 0, 0, 1], 0)).into())
            .unwrap();
        let address = socket.local_addr().unwrap().as_socket().unwrap();
        (socket, address)
    }

    #[test]
    fn every_address_is_tried() {
        let (_held, refusing) = bound();
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let open = listener.local_addr().unwrap();
        assert_eq!(dial(&[refusing, refusing, open]), Ok(open));
        let error = dial(&[refusing, refusing]).unwrap_err();
        assert_eq!(error.message().matches("refused").count(), 2, "{error}");
    }

    /// Linux drops a connection request in silence when the backlog is full.
    #[cfg(target_os = "linux")]
    #[test]
    fn a_silent_address_does_not_hold_up_the_next() {
        let (full, silent) = bound();
        full.listen(0).unwrap();
        let _filler = std::net::TcpStream::connect(silent).unwrap();
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let open = listener.local_addr().unwrap();
        assert_eq!(dial(&[silent, open]), Ok(open));
    }
}
