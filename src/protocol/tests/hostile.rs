//! Bytes that no broker would send.

use super::samples;
use crate::error::{ErrorKind, Result};
use crate::protocol::*;

/// Decodes a frame, and returns how many elements the result has room for.
type Decode = fn(&[u8], i16) -> Result<usize>;

/// A valid frame for each version of each reply.
fn valid_replies() -> Vec<(Vec<u8>, i16, Decode)> {
    let mut all = Vec::new();
    let mut add = |api: api::Api, sample: fn(i16) -> Vec<u8>, decode: Decode| {
        all.extend(
            api.versions
                .map(|version| (sample(version), version, decode)),
        );
    };
    add(
        api::API_VERSIONS,
        |version| samples::api_versions(version, 0, &[(0, 0, 9), (3, 0, 9)]),
        |frame, version| Negotiation::decode(frame, version).map(|_| 0),
    );
    add(
        api::METADATA,
        |version| samples::metadata(version, &[0, 1]),
        |frame, version| {
            let reply = MetadataResponse::decode(frame, version)?;
            let partitions = reply.topics.iter().map(|topic| topic.partitions.capacity());
            Ok(reply.brokers.capacity() + reply.topics.capacity() + partitions.sum::<usize>())
        },
    );
    add(api::PRODUCE, samples::produce, |frame, version| {
        let reply = ProduceResponse::decode(frame, version)?;
        let errors = reply.partitions.iter().map(|p| p.record_errors.capacity());
        Ok(reply.brokers.capacity() + reply.partitions.capacity() + errors.sum::<usize>())
    });
    add(
        api::INIT_PRODUCER_ID,
        samples::init_producer_id,
        |frame, version| InitProducerIdResponse::decode(frame, version).map(|_| 0),
    );
    add(
        api::LIST_OFFSETS,
        samples::list_offsets,
        |frame, version| Ok(LogResponse::of_list_offsets(frame, version)?.answers.len()),
    );
    add(api::FETCH, samples::fetch, |frame, version| {
        let answers = LogResponse::of_fetch(frame, version)?.answers.into_values();
        let rooms = answers.map(|it| match it {
            LogAnswer::Batches { batches, .. } => 1 + batches.capacity(),
            _ => 1,
        });
        Ok(rooms.sum())
    });
    macro_rules! add_of_transactions {
        ($($versions:ident $api:ident),*) => {$(add(
            api::$versions,
            |version| super::transactions::reply(TransactionApi::$api, version, &[0, 29]),
            |frame, version| {
                TransactionResponse::decode(TransactionApi::$api, frame, version).map(|_| 0)
            },
        );)*};
    }
    add_of_transactions!(
        FIND_COORDINATOR FindCoordinator, ADD_PARTITIONS_TO_TXN AddPartitions,
        ADD_OFFSETS_TO_TXN AddOffsets, TXN_OFFSET_COMMIT CommitOffsets, END_TXN End
    );
    #[cfg(feature = "sasl")]
    {
        add(
            api::SASL_HANDSHAKE,
            samples::sasl_handshake,
            |frame, version| {
                Ok(sasl::HandshakeResponse::decode(frame, version)?
                    .mechanisms
                    .capacity())
            },
        );
        add(
            api::SASL_AUTHENTICATE,
            samples::sasl_authenticate,
            |frame, version| sasl::AuthenticateResponse::decode(frame, version).map(|_| 0),
        );
    }
    all
}

#[test]
fn every_truncation_of_every_reply_says_so() {
    for (frame, version, decode) in valid_replies() {
        decode(&frame, version).unwrap();
        for len in 0..frame.len() {
            let error = decode(&frame[..len], version).unwrap_err();
            assert!(error.message().contains("truncated"), "{error}");
        }
    }
}

#[test]
fn arbitrary_and_mutated_bytes_never_panic_or_size_an_allocation() {
    let huge_counts: [&[u8]; 4] = [
        &[0x7f, 0xff, 0xff, 0xff],
        &[0xff, 0xff, 0xff, 0xff, 0x0f],
        &[0xff; 6],
        &[0x80, 0, 0, 0],
    ];
    let mut rng = fastrand::Rng::with_seed(1);
    for (valid, version, decode) in valid_replies() {
        let mut inputs = Vec::new();
        for at in 0..valid.len() {
            for count in huge_counts {
                let after = valid.get(at + count.len()..).unwrap_or_default();
                inputs.push([&valid[..at], count, after].concat());
            }
        }
        for _ in 0..500 {
            let mut mutated = valid.clone();
            for _ in 0..rng.usize(1..5) {
                mutated[rng.usize(..valid.len())] = rng.u8(..);
            }
            // Small bytes make plausible lengths, so decoding gets further.
            let largest = if rng.bool() { 3 } else { 255 };
            let arbitrary = (0..rng.usize(..200)).map(|_| rng.u8(..=largest));
            inputs.extend([mutated, arbitrary.collect()]);
        }
        for input in inputs {
            match decode(&input, version) {
                Ok(elements) => assert!(elements <= input.len()),
                Err(error) => assert_eq!(error.kind(), ErrorKind::Protocol),
            }
        }
    }
}

#[test]
fn frames_survive_any_cutting_of_the_stream() {
    let mut rng = fastrand::Rng::with_seed(2);
    for _ in 0..200 {
        let frames: Vec<_> = (0..8).map(|byte| vec![byte; rng.usize(4..=100)]).collect();
        let framed = |frame: &Vec<u8>| [&(frame.len() as u32).to_be_bytes(), &frame[..]].concat();
        let stream: Vec<u8> = frames.iter().flat_map(framed).collect();

        let (mut splitter, mut found) = (FrameSplitter::new(100), Vec::new());
        for piece in stream.chunks(rng.usize(1..300)) {
            splitter.push(piece);
            found.extend(std::iter::from_fn(|| splitter.next_frame().unwrap()));
        }
        assert_eq!(found, frames);
        assert_eq!(splitter.finish(), Ok(()));
    }
}

#[test]
fn a_peer_that_is_not_kafka_is_named() {
    for (stream, kind, expected) in [
        (
            &b"HTTP/1.1 400 Bad Request"[..],
            ErrorKind::Protocol,
            "in HTTP",
        ),
        (b"\x15\x03\x03\x00\x02\x02\x50", ErrorKind::Tls, "in TLS"),
        (b"SSH-2.0-OpenSSH", ErrorKind::Protocol, "starts \"SSH-\""),
        (b"\x04\x00\x00\x01", ErrorKind::Protocol, "oversized"),
        (b"\xff\xff\xff\xff", ErrorKind::Protocol, "oversized"),
        (b"\x00\x00\x00\x03abc", ErrorKind::Protocol, "truncated"),
    ] {
        let mut splitter = FrameSplitter::new(MAX_REPLY_LEN);
        splitter.push(stream);
        let error = splitter.next_frame().unwrap_err();
        assert_eq!(error.kind(), kind);
        assert!(error.message().contains(expected), "{error}");
    }
}

#[test]
fn a_stream_that_ends_inside_a_reply_says_how_far_it_got() {
    for (stream, expected) in [
        (&b"\x00\x00"[..], "inside its length"),
        (b"\x04\x00\x00\x00abc", "after 3 of 67108864 bytes"),
    ] {
        let mut splitter = FrameSplitter::new(MAX_REPLY_LEN);
        splitter.push(stream);
        assert_eq!(splitter.next_frame(), Ok(None));
        assert!(splitter.finish().unwrap_err().message().contains(expected));
    }
}
