//! One broker's port on loopback, and a thread for each connection to it.

use std::io;
use std::net::{Ipv4Addr, Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use mio::{Events, Interest, Poll, Token, Waker};
use socket2::{Domain, Socket, Type};

use super::server::Server;

const STOP: Token = Token(0);
const CLIENT: Token = Token(1);

/// A port that is ours, and refuses connections.
pub struct Reserved(Socket);

impl Reserved {
    /// Port 0 is any free one.
    pub fn bind(port: u16) -> io::Result<Self> {
        let socket = Socket::new(Domain::IPV4, Type::STREAM, None)?;
        socket.set_reuse_address(true)?;
        let address = SocketAddr::from((Ipv4Addr::LOCALHOST, port)).into();
        // A process that is being spawned holds a copy of the old listener for a moment.
        let deadline = Instant::now() + Duration::from_secs(5);
        loop {
            match socket.bind(&address) {
                Err(it) if it.kind() == io::ErrorKind::AddrInUse && Instant::now() < deadline => {
                    thread::sleep(Duration::from_millis(1));
                }
                bound => return bound.map(|()| Self(socket)),
            }
        }
    }

    pub fn listen(self, server: Arc<Server>, broker: usize) -> io::Result<Listener> {
        self.0.listen(1024)?;
        self.0.set_nonblocking(true)?;
        let mut socket = mio::net::TcpListener::from_std(TcpListener::from(self.0));
        let (port, poll) = (socket.local_addr()?.port(), Poll::new()?);
        (poll.registry()).register(&mut socket, CLIENT, Interest::READABLE)?;
        let stop = Waker::new(poll.registry(), STOP)?;
        let thread = spawn(broker, move || accept(poll, &socket, &server, broker))?;
        Ok(Listener {
            port,
            stop,
            thread: Some(thread),
        })
    }
}

/// Dropping it closes the port and every connection, and waits for their threads. Mark the broker
/// as down first, which ends the waits of held and delayed requests.
pub struct Listener {
    pub port: u16,
    stop: Waker,
    thread: Option<JoinHandle<()>>,
}

impl Drop for Listener {
    fn drop(&mut self) {
        if let (Ok(()), Some(thread)) = (self.stop.wake(), self.thread.take()) {
            let _ = thread.join();
        }
    }
}

fn spawn(broker: usize, work: impl FnOnce() + Send + 'static) -> io::Result<JoinHandle<()>> {
    let name = format!("fake-broker-{broker}");
    thread::Builder::new().name(name).spawn(work)
}

fn accept(mut poll: Poll, socket: &mio::net::TcpListener, server: &Arc<Server>, broker: usize) {
    let mut events = Events::with_capacity(2);
    let mut connections = Vec::new();
    while !events.iter().any(|event| event.token() == STOP) {
        while let Ok((client, _)) = socket.accept() {
            // One that cannot be served is closed, and its client tries again.
            connections.extend(Connection::serve(client.into(), server.clone(), broker));
        }
        connections.retain(|it| !it.thread.is_finished());
        // Only a signal makes it fail.
        let _ = poll.poll(&mut events, None);
    }
    for connection in connections {
        if let Some(socket) = connection.socket.upgrade() {
            let _ = socket.shutdown(Shutdown::Both);
        }
        let _ = connection.thread.join();
    }
}

struct Connection {
    /// Weak, so that the socket closes when its thread ends.
    socket: std::sync::Weak<TcpStream>,
    thread: JoinHandle<()>,
}

impl Connection {
    fn serve(socket: TcpStream, server: Arc<Server>, broker: usize) -> io::Result<Self> {
        socket.set_nonblocking(false)?;
        let socket = Arc::new(socket);
        Ok(Self {
            socket: Arc::downgrade(&socket),
            thread: spawn(broker, move || drop(server.converse(broker, &socket)))?,
        })
    }
}
