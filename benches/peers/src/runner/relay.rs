//! Makes a broker seem far away.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

/// All of it is spent on the replies, which are small, so that the relay buffers little.
const ROUND_TRIP: Duration = Duration::from_millis(20);

/// Passes the listener's connections on to `broker`, until this process ends.
pub fn start(listener: TcpListener, broker: String) {
    thread::spawn(move || {
        for client in listener.incoming().flatten() {
            // The client sees a failure as a connection that ends.
            drop(TcpStream::connect(&broker).and_then(|broker| relay(client, broker)));
        }
    });
}

fn relay(client: TcpStream, broker: TcpStream) -> io::Result<()> {
    client.set_nodelay(true)?;
    broker.set_nodelay(true)?;
    let (requests, mut to_broker) = (client.try_clone()?, broker.try_clone()?);
    thread::spawn(move || {
        drop(chunks(requests, |bytes| to_broker.write_all(bytes)));
        to_broker.shutdown(Shutdown::Both)
    });
    let (hold, held) = mpsc::channel();
    thread::spawn(move || {
        chunks(broker, |bytes| {
            (hold.send((Instant::now() + ROUND_TRIP, bytes.to_vec()))).map_err(io::Error::other)
        })
    });
    thread::spawn(move || {
        for (due, bytes) in held {
            thread::sleep(due.saturating_duration_since(Instant::now()));
            (&client).write_all(&bytes)?;
        }
        client.shutdown(Shutdown::Both)
    });
    Ok(())
}

fn chunks(mut from: TcpStream, mut take: impl FnMut(&[u8]) -> io::Result<()>) -> io::Result<()> {
    let mut buffer = vec![0; 256 << 10];
    loop {
        match from.read(&mut buffer)? {
            0 => return Ok(()),
            length => take(&buffer[..length])?,
        }
    }
}
