//! Arbitrary bytes into the record decoder and the codecs: an error, never a panic or a huge
//! allocation. The other parsers have such tests beside their code.

use batchwright::ErrorKind;
use batchwright::record::{BatchHeader, Codec, Compressor, DecodedBatch, HEADER_LEN, Stamp};
use proptest::prelude::*;
use proptest::sample::Index;

use crate::encoding::{build, canonical_size, inputs, with_records};

/// An LZ4 frame may ask for blocks of 4 MiB, and its decoder keeps a few.
const CODEC_ALLOWANCE: u64 = 20 << 20;

fn codecs() -> impl Strategy<Value = Codec> {
    let all = [
        Codec::None,
        Codec::Gzip,
        Codec::Snappy,
        Codec::Lz4,
        Codec::Zstd,
    ];
    let built_in = all
        .into_iter()
        .filter(|codec| Compressor::new(*codec).is_ok());
    prop::sample::select(Vec::from_iter(built_in))
}

/// Puts a true header and checksum on `body`, so that the damage reaches the parsers behind them.
fn framed(codec: Codec, record_count: u32, body: &[u8]) -> Vec<u8> {
    let header = BatchHeader {
        codec,
        record_count,
        base_timestamp: 1 << 40,
        max_timestamp: 1 << 40,
        stamp: Stamp::NONE,
        body_len: body.len(),
    };
    [&header.encode(body)[..], body].concat()
}

/// Reads all there is to read, and returns whether the batch was accepted.
fn is_accepted(batch: &[u8], allowance: u64) -> bool {
    let mut accepted = false;
    let allocated = allocation_counter::measure(|| match DecodedBatch::parse(batch) {
        Ok(decoded) => {
            let stated = BatchHeader::verify(batch).unwrap().record_count;
            let read = decoded.iter().map(|record| record.headers().count());
            assert_eq!(read.count(), stated as usize);
            accepted = true;
        }
        Err(error) => assert!(matches!(
            error.kind(),
            ErrorKind::Corrupt | ErrorKind::Config
        )),
    });
    assert!(allocated.bytes_max <= allowance, "{allocated:?}");
    accepted
}

fn allowance(codec: Codec) -> u64 {
    match codec {
        Codec::None => 1024,
        _ => CODEC_ALLOWANCE,
    }
}

#[derive(Clone, Debug)]
enum Damage {
    Overwrite(Index, Vec<u8>),
    Insert(Index, Vec<u8>),
    Cut(Index),
}

fn damages() -> impl Strategy<Value = Vec<Damage>> {
    // Runs of these read as huge or endless lengths.
    let byte = prop_oneof![any::<u8>(), Just(0xff), Just(0xfe), Just(0x7f), Just(0)];
    let patch = (any::<Index>(), prop::collection::vec(byte, 1..12));
    let damage = prop_oneof![
        3 => patch.clone().prop_map(|(at, bytes)| Damage::Overwrite(at, bytes)),
        1 => patch.prop_map(|(at, bytes)| Damage::Insert(at, bytes)),
        1 => any::<Index>().prop_map(Damage::Cut),
    ];
    prop::collection::vec(damage, 1..3)
}

fn damaged(bytes: &[u8], damages: &[Damage]) -> Vec<u8> {
    let mut bytes = bytes.to_vec();
    for damage in damages {
        let place = |at: &Index| at.index(bytes.len() + 1);
        match damage {
            Damage::Overwrite(at, patch) => {
                let at = place(at);
                (bytes[at..].iter_mut().zip(patch)).for_each(|(byte, new)| *byte = *new);
            }
            Damage::Insert(at, patch) => {
                let at = place(at);
                bytes.splice(at..at, patch.iter().copied());
            }
            Damage::Cut(at) => {
                let at = place(at);
                bytes.truncate(at);
            }
        }
    }
    bytes
}

/// A whole valid batch, and its record count.
fn batches() -> impl Strategy<Value = (Vec<u8>, u32)> {
    inputs(20).prop_map(|inputs| {
        with_records(&inputs[..inputs.len().min(4)], |records| {
            let records = Vec::from_iter(records.iter().map(|record| record.timestamp(1 << 40)));
            let (count, bytes) = build(&records, canonical_size(&records), Stamp::NONE);
            (bytes.unwrap().to_vec(), count as u32)
        })
    })
}

proptest! {
    #![proptest_config(crate::seeded(1500))]

    #[test]
    fn noise_is_refused(noise in prop::collection::vec(any::<u8>(), 0..200)) {
        prop_assert!(!is_accepted(&noise, allowance(Codec::None)));
    }

    #[test]
    fn noise_under_a_true_header_does_no_harm(
        codec in codecs(),
        count in prop_oneof![0..4u32, any::<u32>()],
        noise in prop::collection::vec(any::<u8>(), 0..60),
    ) {
        is_accepted(&framed(codec, count, &noise), allowance(codec));
    }

    #[test]
    fn the_checksum_catches_any_damage((batch, _) in batches(), damages in damages()) {
        let damaged = damaged(&batch, &damages);
        // Only the base offset and the leader epoch, which are the broker's, go unchecked.
        let is_intact = damaged.get(8..12) == batch.get(8..12) && damaged.get(16..) == batch.get(16..);
        prop_assert_eq!(is_accepted(&damaged, allowance(Codec::None)), is_intact);
    }

    #[test]
    fn damage_under_a_true_checksum_does_no_harm(
        codec in codecs(),
        (batch, count) in batches(),
        damages in damages(),
    ) {
        let mut compressor = Compressor::new(codec).unwrap();
        let body = &batch[HEADER_LEN..];
        let stream = compressor.compress(body).unwrap();
        prop_assert!(is_accepted(&framed(codec, count, stream), allowance(codec)));
        is_accepted(&framed(codec, count, &damaged(stream, &damages)), allowance(codec));
        let of_damaged_records = compressor.compress(&damaged(body, &damages)).unwrap();
        is_accepted(&framed(codec, count, of_damaged_records), allowance(codec));
    }
}
