//! Requests and replies on an open connection.

use std::sync::mpsc;

use bytes::Bytes;

use super::peer::{framed, serve};
use super::*;

/// More than loopback's socket buffers hold.
fn large_body() -> Vec<u8> {
    let mut body = vec![0; 24 << 20];
    fastrand::Rng::with_seed(1).fill(&mut body[..100_003]);
    for start in (100_003..body.len() - 100_003).step_by(100_003) {
        body.copy_within(..100_003, start);
    }
    body
}

#[test]
fn a_request_survives_partial_writes_and_a_reply_many_reads() {
    let (go, may_read) = mpsc::channel();
    let (port, server) = serve(1, move |_, mut peer| {
        peer.greet();
        may_read.recv().unwrap();
        let request = peer.frame();
        peer.send(&framed(&request));
        peer.until_closed();
    });
    let body = large_body();
    let (mut rest, mut chunks) = (framed(&body), Vec::new());
    // More empty and tiny chunks than one system call takes, and then large ones.
    chunks.extend((0..3000).map(|index| rest.split_to(index / 1500)));
    while !rest.is_empty() {
        chunks.push(rest.split_to(rest.len().min(777_777)));
    }
    chunks.push(Bytes::new());

    let mut client = Client::connected_to(port);
    client.write(chunks);
    assert!(
        client.network.next_event().is_none(),
        "the socket cannot have taken it all"
    );
    go.send(()).unwrap();
    assert!(matches!(client.event(), Event::Written { .. }));
    assert!(matches!(client.event(), Event::Reply { frame, .. } if frame == body));
    client.close();
    server.join().unwrap();
}

#[test]
fn closing_releases_what_is_unwritten_and_later_writes_are_ignored() {
    let (go, may_read) = mpsc::channel();
    let (port, server) = serve(1, move |_, mut peer| {
        peer.greet();
        may_read.recv().unwrap();
        let received = peer.until_closed();
        assert!(framed(&large_body()).starts_with(&received));
    });
    let request = framed(&large_body());
    let mut client = Client::connected_to(port);
    client.write([request.clone()]);
    assert!(!request.is_unique());
    client.close();
    client.write([request.clone()]);
    assert!(request.is_unique());
    assert!(client.network.next_event().is_none());
    go.send(()).unwrap();
    server.join().unwrap();
}

#[test]
fn replies_that_arrive_with_the_close_come_before_it() {
    let (port, server) = serve(1, |_, mut peer| {
        peer.greet();
        let replies = [framed(&peer.frame()), framed(&peer.frame())];
        peer.send(&replies.concat());
    });
    let mut client = Client::connected_to(port);
    for request in [b"first", b"again"] {
        assert!(matches!(
            client.write([framed(request)]).event(),
            Event::Written { .. }
        ));
    }
    server.join().unwrap();
    for reply in [b"first", b"again"] {
        assert!(matches!(client.event(), Event::Reply { frame, .. } if frame == reply[..]));
    }
    client.fails_with(ErrorKind::Unreachable, "closed the connection");
}

#[test]
fn a_truncated_or_oversized_reply_says_so() {
    for (reply, kind, cause) in [
        (
            &b"\x00\x00\x01\x00half"[..],
            ErrorKind::Unreachable,
            "after 4 of 256 bytes",
        ),
        (b"\x7f\xff\xff\xff", ErrorKind::Protocol, "oversized"),
    ] {
        let (port, server) = serve(1, move |_, mut peer| {
            peer.greet();
            peer.frame();
            peer.send(reply);
        });
        Client::connected_to(port)
            .write([framed(b"request")])
            .fails_with(kind, cause);
        server.join().unwrap();
    }
}

#[test]
fn a_peer_cannot_flood_us_with_replies() {
    let (port, server) = serve(1, |_, mut peer| {
        peer.greet();
        let request = peer.frame();
        peer.send(&framed(&request).repeat(100));
    });
    let mut client = Client::connected_to(port);
    assert!(matches!(
        client.write([framed(b"once")]).event(),
        Event::Written { .. }
    ));
    assert!(matches!(client.event(), Event::Reply { .. }));
    client.fails_with(ErrorKind::Protocol, "to no request");
    server.join().unwrap();
}

#[test]
fn an_idle_connection_does_not_wake_the_thread() {
    let (port, server) = serve(1, |_, mut peer| {
        peer.greet();
        peer.until_closed();
    });
    let mut client = Client::connected_to(port);
    let (until, mut waits) = (Instant::now() + Duration::from_millis(200), 0);
    while Instant::now() < until {
        client.network.wait(Some(until));
        waits += 1;
    }
    assert!(waits <= 4, "woke {waits} times");
    drop(client);
    server.join().unwrap();
}

#[cfg(target_os = "linux")]
#[test]
fn file_ranges_go_out_in_place_and_a_file_cut_short_ends_the_connection() {
    use std::io::Write;

    let body = large_body();
    let file = std::sync::Arc::new(tempfile::tempfile().unwrap());
    (&*file).write_all(&body).unwrap();
    let range = |position: usize, len| {
        Chunk::File(crate::spool::FileRange {
            file: file.clone(),
            position: position as u64,
            len,
        })
    };
    let bytes = |bytes: &[u8]| Chunk::Bytes(bytes.to_vec().into());
    let expected = [&body[7..], b"between", &body[3..9], b"end"].concat();
    let request = [
        bytes(&(expected.len() as u32).to_be_bytes()),
        range(7, body.len() - 7),
        bytes(b"between"),
        range(3, 6),
        bytes(b"end"),
    ];
    let (port, server) = serve(1, move |_, mut peer| {
        peer.greet();
        assert!(peer.frame() == expected);
        assert_eq!(peer.until_closed().len(), 2);
    });

    let mut client = Client::connected_to(port);
    assert!(matches!(
        client.write(request).event(),
        Event::Written { .. }
    ));
    assert_eq!(std::sync::Arc::strong_count(&file), 1);
    client
        .write([range(body.len() - 2, 10)])
        .fails_with(ErrorKind::Unreachable, "spool file");
    server.join().unwrap();
}

#[test]
fn an_id_that_no_token_could_hold_gets_its_replies() {
    let (port, server) = serve(1, |_, mut peer| {
        peer.greet();
        let frame = peer.frame();
        peer.send(&framed(&frame));
    });
    let mut client = Client::plaintext();
    client.connection.0 = u64::MAX - 1;
    client.dial(port, PATIENCE).event();
    client.write([framed(b"ping")]).event();
    let event = client.event();
    assert!(matches!(event, Event::Reply { connection, .. } if connection.0 == u64::MAX));
    server.join().unwrap();
}

#[cfg(target_os = "linux")]
#[test]
fn bytes_that_only_our_own_system_has_taken_are_not_delivered() {
    let (resume, resumed) = std::sync::mpsc::channel();
    let (port, server) = serve(1, move |_, mut peer| {
        peer.greet();
        resumed.recv().unwrap();
        peer.frame();
        peer.send(&framed(b"done"));
        peer.until_closed();
    });
    let mut client = Client::connected_to(port);
    let request = framed(&vec![0; 32 << 20]);
    client.write([request.clone()]);
    let delivered = |client: &mut Client| {
        let connection = client.connection;
        (client.network).perform(crate::sender::Action::Gauge { connection });
        match client.event() {
            Event::Gauged { traffic, .. } => traffic.delivered as usize,
            other => panic!("{other:?}"),
        }
    };
    // A peer that does not read has its first buffer and no more, and ours takes megabytes.
    assert!(delivered(&mut client) < 1 << 20);
    resume.send(()).unwrap();
    while !matches!(client.event(), Event::Reply { .. }) {}
    assert_eq!(delivered(&mut client), request.len());
    client.close();
    server.join().unwrap();
}
