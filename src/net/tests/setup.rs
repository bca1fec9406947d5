//! Connecting to things that are, and are not, Kafka.

use std::io::{BufRead, BufReader};
use std::net::SocketAddr;
use std::sync::mpsc;

use kafka_protocol::messages::{
    ApiVersionsRequest, ApiVersionsResponse, SaslHandshakeRequest, SaslHandshakeResponse,
};
use socket2::{Domain, Socket, Type};

use super::peer::{framed, offer, serve};
use super::*;

#[test]
fn nobody_listening() {
    // Bound, so that nobody else can listen there either.
    let socket = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
    socket
        .bind(&SocketAddr::from(([127, 0, 0, 1], 0)).into())
        .unwrap();
    let port = socket.local_addr().unwrap().as_socket().unwrap().port();
    Client::plaintext()
        .dial(port, PATIENCE)
        .fails_with(ErrorKind::Unreachable, "refused");
}

#[test]
fn kafka_2_1_is_asked_again_in_version_0() {
    let (port, server) = serve(1, |_, mut peer| {
        let refusal = ApiVersionsResponse::default().with_error_code(35);
        peer.answer::<ApiVersionsRequest>(|_, _| (refusal, 0));
        peer.answer::<ApiVersionsRequest>(|_, version| {
            assert_eq!(version, 0);
            (offer(7, 7), 0)
        });
    });
    let event = Client::plaintext().dial(port, PATIENCE).event();
    let Event::Connected {
        versions,
        renew_at: None,
        ..
    } = event
    else {
        panic!("{event:?}");
    };
    assert_eq!((versions.produce, versions.metadata), (7, 7));
    server.join().unwrap();
}

#[test]
fn a_web_server_that_waits_for_a_whole_line_is_named() {
    let (port, server) = serve(1, |_, mut peer| {
        let mut line = Vec::new();
        BufReader::new(&peer.0)
            .read_until(b'\n', &mut line)
            .unwrap();
        peer.send(b"HTTP/1.1 400 Bad Request\r\nConnection: close\r\n\r\n");
    });
    Client::plaintext()
        .dial(port, PATIENCE)
        .fails_with(ErrorKind::Protocol, "HTTP");
    server.join().unwrap();
}

#[test]
fn a_first_reply_that_is_not_kafkas_is_explained() {
    for (reply, kind, cause) in [
        (
            &b"\x15\x03\x03\x00\x02\x02\x50"[..],
            ErrorKind::Tls,
            "answered in TLS",
        ),
        (b"\x00\x10\x00\x01", ErrorKind::Protocol, "oversized"),
        (b"\x00\x00\x00\x20abcd", ErrorKind::Unreachable, "truncated"),
        (
            b"\x00\x00\x00\x05\r\n\r\n\x00",
            ErrorKind::Protocol,
            "truncated",
        ),
        (b"\x00\x00\x00\x04abcd", ErrorKind::Protocol, "not Kafka"),
        (b"", ErrorKind::Unreachable, "without answering"),
    ] {
        let (port, server) = serve(1, move |_, mut peer| {
            peer.frame();
            peer.send(reply);
        });
        Client::plaintext()
            .dial(port, PATIENCE)
            .fails_with(kind, cause);
        server.join().unwrap();
    }
}

#[test]
fn a_silent_peer_times_out_and_is_hung_up_on() {
    let (port, server) = serve(1, |_, mut peer| drop(peer.until_closed()));
    Client::plaintext()
        .dial(port, Duration::from_secs(1))
        .fails_with(ErrorKind::TimedOut, "waiting for a first reply");
    server.join().unwrap();
}

#[test]
fn an_attempt_ends_when_it_is_closed_or_the_network_is_dropped() {
    let (asked, has_asked) = mpsc::channel();
    let (port, server) = serve(2, move |_, mut peer| {
        peer.frame();
        asked.send(()).unwrap();
        peer.until_closed();
    });
    let mut client = Client::plaintext();
    client.dial(port, 10 * PATIENCE);
    has_asked.recv().unwrap();
    client.close();
    client.dial(port, 10 * PATIENCE);
    has_asked.recv().unwrap();
    client.network.wait(Some(Instant::now()));
    assert!(client.network.next_event().is_none());
    drop(client);
    server.join().unwrap();
}

#[test]
fn after_a_hang_up_on_the_first_request_the_listener_is_asked_about_sasl() {
    for needs_login in [true, false] {
        let (port, server) = serve(2, move |index, mut peer| {
            peer.greet();
            if index == 0 {
                return drop(peer.frame());
            }
            let reply = SaslHandshakeResponse::default();
            let reply = match needs_login {
                true => reply
                    .with_error_code(33)
                    .with_mechanisms(vec!["PLAIN".into()]),
                false => reply.with_error_code(34),
            };
            peer.answer::<SaslHandshakeRequest>(|_, version| (reply, version));
        });
        let mut client = Client::connected_to(port);
        client
            .write([framed(b"metadata")])
            .fails_with(ErrorKind::Unreachable, "closed");
        client.dial(port, PATIENCE);
        if needs_login {
            client.fails_with(ErrorKind::Authentication, "needs a SASL login (PLAIN)");
        } else {
            assert!(matches!(client.event(), Event::Connected { .. }));
        }
        server.join().unwrap();
    }
}
