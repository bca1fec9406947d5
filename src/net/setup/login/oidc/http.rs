//! One HTTP/1.1 request, on a connection of its own.
//!
//! A general client would log the secret with the rest of the wire at its trace level, and would
//! not judge certificates as the brokers' connections do.

use std::fmt;
use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::time::{Duration, Instant, SystemTime};

use httparse::Status;
use rustls::ClientConnection;

use super::proxy::Proxy;
use crate::config::BrokerAddress;

/// Twice the largest login that a broker takes by default.
const MAX_REPLY_LEN: u64 = 1 << 20;
const MAX_HEADERS: usize = 256;

pub(super) struct Reply {
    pub status: u16,
    pub retry_after: Option<Duration>,
    pub body: Vec<u8>,
}

/// The status with which a proxy has refused to connect.
#[derive(Debug)]
pub(super) struct NoTunnel(pub u16);

impl fmt::Display for NoTunnel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the proxy answered with HTTP status {}", self.0)
    }
}

impl std::error::Error for NoTunnel {}

pub(super) fn send(
    address: &BrokerAddress,
    proxy: Option<&Proxy>,
    tls: Option<Box<ClientConnection>>,
    request: &str,
    deadline: Instant,
) -> io::Result<Reply> {
    let mut socket = connect(proxy.map_or(address, |proxy| &proxy.address), deadline)?;
    if let (Some(proxy), Some(_)) = (proxy, &tls) {
        tunnel(&mut socket, address, proxy)?;
    }
    match tls {
        Some(session) => ask(rustls::StreamOwned::new(*session, socket), request),
        None => ask(socket, request),
    }
}

fn tunnel(socket: &mut Timed, to: &BrokerAddress, proxy: &Proxy) -> io::Result<()> {
    let request = format!(
        "CONNECT {to} HTTP/1.1\r\nHost: {to}\r\n{}\r\n",
        proxy.header()
    );
    socket.write_all(request.as_bytes())?;
    // In TLS the client speaks first, so the buffer can take nothing from behind the head.
    let (reply, _) = read_head(&mut BufReader::new(socket.take(MAX_REPLY_LEN)))?;
    match reply.status {
        200..300 => Ok(()),
        status => Err(io::Error::other(NoTunnel(status))),
    }
}

fn ask(mut stream: impl Read + Write, request: &str) -> io::Result<Reply> {
    stream.write_all(request.as_bytes())?;
    stream.flush()?;
    read_reply(stream)
}

/// A reply that is not HTTP, or is too large, is `InvalidData`. One cut short is `UnexpectedEof`.
pub(super) fn read_reply(stream: impl Read) -> io::Result<Reply> {
    let mut input = BufReader::new(stream.take(MAX_REPLY_LEN + 1));
    let reply = read_message(&mut input);
    match input.get_ref().limit() {
        0 => Err(too_large()),
        _ => reply,
    }
}

enum Length {
    Known(u64),
    Chunked,
    UntilClosed,
}

fn read_message(input: &mut impl BufRead) -> io::Result<Reply> {
    let (head, length) = loop {
        match read_head(input)? {
            (
                Reply {
                    status: 100..200, ..
                },
                _,
            ) => {}
            head => break head,
        }
    };
    let mut body = Vec::new();
    match length {
        Length::Known(len) => read_exactly(input, len, &mut body)?,
        Length::Chunked => loop {
            let Ok(Status::Complete((_, len))) = httparse::parse_chunk_size(&read_line(input)?)
            else {
                return Err(not_http());
            };
            if len == 0 {
                break;
            }
            read_exactly(input, len, &mut body)?;
            read_line(input)?;
        },
        // Many servers close with no word in TLS. JSON shows by itself whether it is whole.
        Length::UntilClosed => match input.read_to_end(&mut body) {
            Err(cause) if cause.kind() != ErrorKind::UnexpectedEof => return Err(cause),
            _ => {}
        },
    }
    Ok(Reply { body, ..head })
}

/// A reply without its body.
fn read_head(input: &mut impl BufRead) -> io::Result<(Reply, Length)> {
    // Another protocol may never send a line end.
    if input.fill_buf()?.first().is_some_and(|&byte| byte != b'H') {
        return Err(not_http());
    }
    let mut head = Vec::new();
    while !head.ends_with(b"\n\r\n") && !head.ends_with(b"\n\n") {
        head.extend(read_line(input)?);
    }
    let mut headers = [httparse::EMPTY_HEADER; MAX_HEADERS];
    let mut parsed = httparse::Response::new(&mut headers);
    let (Ok(Status::Complete(_)), Some(status)) = (parsed.parse(&head), parsed.code) else {
        return Err(not_http());
    };
    let header = |name: &str| {
        let found = (parsed.headers.iter()).find(|header| header.name.eq_ignore_ascii_case(name));
        found.map(|header| String::from_utf8_lossy(header.value))
    };
    let length = match (header("transfer-encoding"), header("content-length")) {
        (Some(coding), _) if coding.eq_ignore_ascii_case("chunked") => Length::Chunked,
        (_, Some(len)) => Length::Known(len.parse().map_err(|_| not_http())?),
        _ => Length::UntilClosed,
    };
    let retry_after = header("retry-after").and_then(|text| {
        let until = || {
            httpdate::parse_http_date(&text)
                .ok()?
                .duration_since(SystemTime::now())
                .ok()
        };
        text.parse().ok().map(Duration::from_secs).or_else(until)
    });
    let body = Vec::new();
    Ok((
        Reply {
            status,
            retry_after,
            body,
        },
        length,
    ))
}

fn read_line(input: &mut impl BufRead) -> io::Result<Vec<u8>> {
    let mut line = Vec::new();
    input.read_until(b'\n', &mut line)?;
    match line.last() {
        Some(b'\n') => Ok(line),
        _ => Err(cut_short()),
    }
}

fn read_exactly(input: &mut impl Read, len: u64, body: &mut Vec<u8>) -> io::Result<()> {
    if len > MAX_REPLY_LEN {
        return Err(too_large());
    }
    match input.take(len).read_to_end(body)? as u64 == len {
        true => Ok(()),
        false => Err(cut_short()),
    }
}

fn not_http() -> io::Error {
    io::Error::new(
        ErrorKind::InvalidData,
        "did not answer in HTTP; check its URL",
    )
}

fn too_large() -> io::Error {
    io::Error::new(ErrorKind::InvalidData, "answered with more than 1 MiB")
}

fn cut_short() -> io::Error {
    io::Error::new(
        ErrorKind::UnexpectedEof,
        "it hung up before its reply was whole",
    )
}

fn connect(address: &BrokerAddress, deadline: Instant) -> io::Result<Timed> {
    let found: Vec<_> = (address.host.as_str(), address.port)
        .to_socket_addrs()?
        .collect();
    let mut failure = io::Error::other("its name has no address");
    for (index, address) in found.iter().enumerate() {
        // A silent address must leave time for the others.
        let share = time_left(deadline)? / (found.len() - index) as u32;
        match TcpStream::connect_timeout(address, share) {
            Ok(socket) => return Ok(Timed { socket, deadline }),
            Err(cause) => failure = cause,
        }
    }
    Err(failure)
}

fn time_left(deadline: Instant) -> io::Result<Duration> {
    let left = deadline.saturating_duration_since(Instant::now());
    (!left.is_zero()).then_some(left).ok_or_else(timed_out)
}

fn timed_out() -> io::Error {
    io::Error::new(ErrorKind::TimedOut, "it did not answer in time")
}

/// A socket whose reads and writes all end by one deadline, however slowly the peer drips.
struct Timed {
    socket: TcpStream,
    deadline: Instant,
}

impl Read for Timed {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        (self.socket).set_read_timeout(Some(time_left(self.deadline)?))?;
        self.socket.read(buffer).map_err(name_timeout)
    }
}

impl Write for Timed {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        (self.socket).set_write_timeout(Some(time_left(self.deadline)?))?;
        self.socket.write(bytes).map_err(name_timeout)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.socket.flush()
    }
}

fn name_timeout(cause: io::Error) -> io::Error {
    match cause.kind() {
        ErrorKind::WouldBlock => timed_out(),
        _ => cause,
    }
}
