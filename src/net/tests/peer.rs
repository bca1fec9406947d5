//! A server that follows a script.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::thread::{self, JoinHandle};

use bytes::Bytes;
use kafka_protocol::messages::api_versions_response::ApiVersion;
use kafka_protocol::messages::{ApiVersionsRequest, ApiVersionsResponse, ResponseHeader};
use kafka_protocol::protocol::{
    Encodable, HeaderVersion, Request, decode_request_header_from_buffer,
};

/// The server's end of one connection.
pub struct Peer(pub TcpStream);

/// Runs `script` on each of `connections` connections in turn. Returns the port.
pub fn serve(
    connections: usize,
    mut script: impl FnMut(usize, Peer) + Send + 'static,
) -> (u16, JoinHandle<()>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    let server = thread::spawn(move || {
        for index in 0..connections {
            let (stream, _) = listener.accept().unwrap();
            stream.set_read_timeout(Some(super::PATIENCE)).unwrap();
            script(index, Peer(stream));
        }
    });
    (port, server)
}

pub fn framed(body: &[u8]) -> Bytes {
    [&(body.len() as u32).to_be_bytes(), body].concat().into()
}

/// What a broker with these newest versions of Produce and Metadata offers.
pub fn offer(produce: i16, metadata: i16) -> ApiVersionsResponse {
    let newest = [(0, produce), (3, metadata), (17, 1), (22, 1), (36, 2)];
    let keys = newest.map(|(key, max)| {
        ApiVersion::default()
            .with_api_key(key)
            .with_max_version(max)
    });
    ApiVersionsResponse::default().with_api_keys(keys.into())
}

impl Peer {
    pub fn send(&mut self, bytes: &[u8]) {
        self.0.write_all(bytes).unwrap();
    }

    pub fn frame(&mut self) -> Vec<u8> {
        let mut len = [0; 4];
        self.0.read_exact(&mut len).unwrap();
        let mut frame = vec![0; u32::from_be_bytes(len) as usize];
        self.0.read_exact(&mut frame).unwrap();
        frame
    }

    /// Reads a request. `reply` is given it and its version, and returns the same for the reply.
    pub fn answer<R: Request>(&mut self, reply: impl FnOnce(R, i16) -> (R::Response, i16)) {
        let mut frame = Bytes::from(self.frame());
        let header = decode_request_header_from_buffer(&mut frame).unwrap();
        assert_eq!(header.request_api_key, R::KEY);
        let version = header.request_api_version;
        let (reply, version) = reply(R::decode(&mut frame, version).unwrap(), version);
        let mut body = Vec::new();
        ResponseHeader::default()
            .with_correlation_id(header.correlation_id)
            .encode(&mut body, R::Response::header_version(version))
            .unwrap();
        reply.encode(&mut body, version).unwrap();
        self.send(&framed(&body));
    }

    pub fn greet(&mut self) {
        self.answer::<ApiVersionsRequest>(|_, version| (offer(13, 13), version));
    }

    /// Returns what the client sends until it closes the connection.
    pub fn until_closed(&mut self) -> Vec<u8> {
        let mut rest = Vec::new();
        if let Err(cause) = self.0.read_to_end(&mut rest) {
            assert_eq!(cause.kind(), std::io::ErrorKind::ConnectionReset);
        }
        rest
    }
}
