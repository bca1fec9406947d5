//! A proxy on loopback that holds, drops and edits whole frames between a producer and real brokers.

use std::io::{self, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex, MutexGuard, mpsc};
use std::thread;
use std::time::Duration;

pub const PRODUCE: i16 = 0;
pub const FETCH: i16 = 1;
pub const API_VERSIONS: i16 = 18;
pub const INIT_PRODUCER_ID: i16 = 22;

/// What it does, and what it has seen.
#[derive(Default)]
pub struct Rules {
    /// How many more Produce requests may pass. The others wait, in order.
    pub allowance: Option<usize>,
    pub drops_produce_replies: bool,
    /// How fast each connection's requests pass. They are taken from the client at once.
    pub bytes_per_second: Option<u32>,
    /// New connections that are meant for the first broker go to the second.
    pub misroute: Option<(SocketAddr, SocketAddr)>,
    /// The next request with this API key ends its connection, and is kept as `cut_off`.
    pub cuts_off: Option<i16>,
    pub cut_off: Vec<u8>,
    /// Gets each reply, without its length, and the API key of its request. Dropped once it returns `true`.
    pub edit: Option<fn(i16, &mut [u8]) -> bool>,
    pub produce_requests: usize,
    pub produce_replies: usize,
    pub largest_request: usize,
    /// The API key and version of every request.
    pub requests: Vec<(i16, i16)>,
    connections: Vec<TcpStream>,
    is_stopped: bool,
}

impl Rules {
    /// How many requests have had this API key.
    pub fn count(&self, key: i16) -> usize {
        self.requests.iter().filter(|it| it.0 == key).count()
    }

    fn take_allowance(&mut self) -> bool {
        let may_pass = self.allowance != Some(0) || self.is_stopped;
        self.allowance = self.allowance.map(|it| it.saturating_sub(1));
        may_pass
    }
}

pub struct Proxy {
    rules: Arc<Mutex<Rules>>,
    /// Each broker's address, and the one that stands for it.
    routes: Arc<[(SocketAddr, SocketAddr)]>,
}

impl Proxy {
    /// For brokers' addresses, separated by commas.
    pub fn start(brokers: &str) -> Self {
        let bind = |broker: &str| {
            (
                broker.parse().unwrap(),
                TcpListener::bind("127.0.0.1:0").unwrap(),
            )
        };
        let listeners: Vec<(SocketAddr, _)> = brokers.split(',').map(bind).collect();
        let routes = listeners
            .iter()
            .map(|(broker, it)| (*broker, it.local_addr().unwrap()));
        let proxy = Self {
            rules: Arc::default(),
            routes: routes.collect(),
        };
        for (broker, listener) in listeners {
            let (rules, routes) = (proxy.rules.clone(), proxy.routes.clone());
            thread::spawn(move || {
                let clients = listener.incoming().flatten();
                for client in clients.take_while(|_| !rules.lock().unwrap().is_stopped) {
                    // A broker that is down shows as a connection that ends at once.
                    drop(relay(client, broker, rules.clone(), routes.clone()));
                }
            });
        }
        proxy
    }

    pub fn bootstrap(&self) -> String {
        Vec::from_iter(self.routes.iter().map(|it| it.1.to_string())).join(",")
    }

    pub fn rules(&self) -> MutexGuard<'_, Rules> {
        self.rules
            .lock()
            .unwrap_or_else(std::sync::PoisonError::into_inner)
    }

    /// Ends every connection, and loses what is held.
    pub fn cut(&self) {
        let connections = std::mem::take(&mut self.rules().connections);
        (connections.iter()).for_each(|it| drop(it.shutdown(Shutdown::Both)));
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.rules().is_stopped = true;
        self.cut();
        (self.routes.iter()).for_each(|it| drop(TcpStream::connect(it.1)));
    }
}

fn read_frame(mut stream: &TcpStream) -> io::Result<Vec<u8>> {
    let mut len = [0; 4];
    stream.read_exact(&mut len)?;
    let mut frame = vec![0; u32::from_be_bytes(len) as usize];
    stream.read_exact(&mut frame).map(|()| frame)
}

pub fn write_frame(mut stream: &TcpStream, frame: &[u8]) -> io::Result<()> {
    stream.write_all(&[&(frame.len() as u32).to_be_bytes(), frame].concat())
}

/// Replaces each `old` in `frame` with `new`, which is as long.
pub fn replace(frame: &mut [u8], old: &[u8], new: &[u8]) {
    for at in 0..frame.len().saturating_sub(old.len()) {
        if frame[at..].starts_with(old) {
            frame[at..at + new.len()].copy_from_slice(new);
        }
    }
}

/// Moves frames between a client's stream and a broker's, until either ends.
type Pump = Box<dyn FnOnce(&[TcpStream; 2]) -> Option<()> + Send>;

fn relay(
    client: TcpStream,
    broker: SocketAddr,
    rules: Arc<Mutex<Rules>>,
    routes: Arc<[(SocketAddr, SocketAddr)]>,
) -> io::Result<()> {
    let misroute = rules.lock().unwrap().misroute;
    let broker = misroute
        .filter(|it| it.0 == broker)
        .map_or(broker, |it| it.1);
    let streams = Arc::new([client, TcpStream::connect(broker)?]);
    for stream in streams.iter() {
        stream.set_nodelay(true)?;
        rules.lock().unwrap().connections.push(stream.try_clone()?);
    }
    let spawn = |work: Pump| {
        let streams = streams.clone();
        thread::spawn(move || {
            work(&streams);
            (streams.iter()).for_each(|it| drop(it.shutdown(Shutdown::Both)));
        })
    };
    let ((to_forward, held), (to_match, awaited)) = (mpsc::channel(), mpsc::channel());
    let [reader, forwarder] = [rules.clone(), rules.clone()];
    spawn(Box::new(move |[client, _]| {
        loop {
            let frame = read_frame(client).ok()?;
            let [key, version] = [0, 2].map(|at| i16::from_be_bytes([frame[at], frame[at + 1]]));
            let mut rules = reader.lock().unwrap();
            if rules.cuts_off.take_if(|it| *it == key).is_some() {
                rules.cut_off = frame;
                return None;
            }
            rules.requests.push((key, version));
            rules.produce_requests += usize::from(key == PRODUCE);
            rules.largest_request = rules.largest_request.max(4 + frame.len());
            to_match.send((key, frame[4..8].to_vec())).ok()?;
            to_forward.send((key, frame)).ok()?;
        }
    }));
    spawn(Box::new(move |[_, broker]| {
        for (key, frame) in held {
            let may_pass = || key != PRODUCE || forwarder.lock().unwrap().take_allowance();
            while !may_pass() {
                thread::sleep(Duration::from_millis(5));
            }
            let rate = forwarder.lock().unwrap().bytes_per_second;
            thread::sleep(rate.map_or(Duration::ZERO, |it| {
                Duration::from_secs(frame.len() as u64) / it
            }));
            write_frame(broker, &frame).ok()?;
        }
        None
    }));
    spawn(Box::new(move |[client, broker]| {
        let mut is_silenced = false;
        loop {
            let mut frame = read_frame(broker).ok()?;
            // With `acks=0` some requests get no reply.
            let (key, _) = awaited.iter().find(|(_, id)| frame.starts_with(id))?;
            // A host and its port stand together wherever a reply names a broker.
            let named = |at: SocketAddr| {
                [
                    at.ip().to_string().as_bytes(),
                    &u32::from(at.port()).to_be_bytes(),
                ]
                .concat()
            };
            (routes.iter()).for_each(|route| replace(&mut frame, &named(route.0), &named(route.1)));
            let mut rules = rules.lock().unwrap();
            rules.edit.take_if(|edit| edit(key, &mut frame));
            rules.produce_replies += usize::from(key == PRODUCE);
            is_silenced |= key == PRODUCE && rules.drops_produce_replies;
            drop(rules);
            if !is_silenced {
                write_frame(client, &frame).ok()?;
            }
        }
    }));
    Ok(())
}
