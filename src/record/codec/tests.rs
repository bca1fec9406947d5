use super::*;

const CODECS: [(Codec, bool); 5] = [
    (Codec::None, true),
    (Codec::Gzip, cfg!(feature = "gzip")),
    (Codec::Snappy, cfg!(feature = "snappy")),
    (Codec::Lz4, cfg!(feature = "lz4")),
    (Codec::Zstd, cfg!(feature = "zstd")),
];

fn built_in() -> impl Iterator<Item = Codec> {
    CODECS.into_iter().filter(|c| c.1).map(|c| c.0)
}

fn text(len: usize) -> Vec<u8> {
    let mut rng = fastrand::Rng::with_seed(len as u64);
    let words = ["order", "\"price\":", "customer ", "{", "2031", "shipped, "];
    let words = std::iter::repeat_with(|| words[rng.usize(..words.len())]);
    words.flat_map(str::bytes).take(len).collect()
}

fn noise(len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    fastrand::Rng::with_seed(len as u64).fill(&mut bytes);
    bytes
}

/// Compressible and random, on both sides of each codec's block size, growing and shrinking.
fn bodies() -> impl Iterator<Item = Vec<u8>> {
    const KIB: usize = 1024;
    let around = |len| [len - 2, len - 1, len, len + 1];
    [1, 300 * KIB, 100]
        .into_iter()
        .chain(around(32 * KIB))
        .chain(around(64 * KIB))
        .flat_map(|len| [text(len), noise(len)])
}

fn compress(compression: impl Into<Compression>, body: &[u8]) -> Vec<u8> {
    let mut compressor = Compressor::new(compression).unwrap();
    compressor.compress(body).unwrap().to_vec()
}

fn at_level(codec: Codec, level: i32) -> Compression {
    let level = Some(level);
    Compression { codec, level }
}

#[test]
fn a_reused_compressor_round_trips_and_writes_what_a_fresh_one_does() {
    for codec in built_in() {
        let mut reused = Compressor::new(codec).unwrap();
        for body in bodies() {
            let stream = reused.compress(&body).unwrap();
            assert!(
                decompress(codec, stream, body.len()).unwrap() == body,
                "{codec}"
            );
            assert!(stream == compress(codec, &body), "{codec}, {}", body.len());
        }
    }
}

#[test]
fn noise_fits_the_stated_bound_at_every_level() {
    for codec in built_in() {
        let levels = codec.levels().into_iter().flatten();
        for level in levels
            .filter(|level| (-2..=10).contains(level))
            .map(Some)
            .chain([None])
        {
            let Some(mut encoder) = Compressor::new(Compression { codec, level })
                .unwrap()
                .encoder
            else {
                continue;
            };
            for len in [0, 1, 100, 70_000] {
                // Bytes from 144 up have deflate's longest fixed codes.
                let body: Vec<u8> = noise(len).iter().map(|byte| 144 + byte % 112).collect();
                let mut output = vec![0; encoder.bound(len)];
                let written = encoder.encode(&body, &mut output).unwrap();
                assert!(decompress(codec, &output[..written], len).unwrap() == body);
            }
        }
    }
}

#[test]
fn levels_change_gzip_and_zstd_but_not_lz4() {
    let body = text(100_000);
    for codec in built_in().filter(|codec| codec.levels().is_some()) {
        let [fast, small] = [1, 9].map(|level| compress(at_level(codec, level), &body));
        match codec {
            Codec::Lz4 => assert!(fast == small),
            _ => assert!(small.len() < fast.len(), "{codec}"),
        }
    }
}

#[test]
fn a_bad_level_names_the_setting_and_its_range() {
    for (codec, level, expected) in [
        (
            Codec::Gzip,
            10,
            "compression.gzip.level must be from -1 to 9",
        ),
        (Codec::Lz4, -1, "compression.lz4.level must be from 0 to 17"),
        (Codec::Zstd, 23, "from -131072 to 22, not 23"),
        (Codec::Snappy, 1, "snappy has no levels"),
    ] {
        let error = Compressor::new(at_level(codec, level)).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Config);
        assert!(error.message().contains(expected), "{error}");
    }
}

#[test]
fn a_codec_works_or_names_its_feature() {
    for (codec, is_built_in) in CODECS {
        match Compressor::new(codec) {
            Ok(compressor) => assert!(is_built_in && compressor.codec() == codec),
            Err(error) => {
                assert!(!is_built_in);
                assert!(error.message().contains(&format!("`{codec}` feature")));
                assert_eq!(decompress(codec, b"x", 1), Err(error));
            }
        }
    }
}

#[test]
fn decompression_stops_at_the_limit() {
    let body = vec![0; 1 << 20];
    for codec in built_in() {
        let stream = compress(codec, &body);
        for limit in [1000, body.len() - 1] {
            let error = decompress(codec, &stream, limit).unwrap_err();
            assert_eq!(error.kind(), ErrorKind::Corrupt);
            assert!(
                error
                    .message()
                    .contains(&format!("more than {limit} bytes"))
            );
        }
    }
}

#[test]
fn damaged_streams_never_panic_or_pass_the_limit() {
    let mut rng = fastrand::Rng::with_seed(7);
    for codec in built_in().filter(|&codec| codec != Codec::None) {
        let stream = compress(codec, &text(2000));
        assert!(
            decompress(codec, &stream[..stream.len() / 2], 4000).is_err(),
            "{codec}"
        );
        for _ in 0..500 {
            let mut damaged = stream.clone();
            let reach = if rng.bool() { 24 } else { stream.len() };
            damaged[rng.usize(..reach)] = rng.u8(..);
            match decompress(codec, &damaged, 4000) {
                Ok(decoded) => assert!(decoded.len() <= 4000),
                Err(error) => assert_eq!(error.kind(), ErrorKind::Corrupt),
            }
        }
    }
}

#[test]
fn one_huge_body_does_not_pin_its_output_buffer() {
    for codec in built_in() {
        let mut compressor = Compressor::new(codec).unwrap();
        compressor.compress(&vec![0; KEPT_OUTPUT_LEN + 1]).unwrap();
        compressor.compress(b"small").unwrap();
        assert!(compressor.output.capacity() <= KEPT_OUTPUT_LEN, "{codec}");
    }
}

/// The frame is written by this crate and read by `lz4_flex`, which checks the header's hash.
#[cfg(feature = "lz4")]
#[test]
fn lz4_is_a_frame_of_independent_blocks() {
    for body in bodies() {
        let frame = compress(Codec::Lz4, &body);
        assert_eq!(frame[..4], 0x184d_2204_u32.to_le_bytes());
        assert_eq!(
            frame[4], 0b0110_0000,
            "version 1, independent, nothing else"
        );
        assert_eq!(frame[5] >> 4, 4, "blocks of 64 KiB");

        let mut whole = Vec::new();
        let mut decoder = lz4_flex::frame::FrameDecoder::new(&frame[..]);
        decoder.read_to_end(&mut whole).unwrap();
        assert!(whole == body);

        let (mut rest, mut by_block) = (&frame[7..], Vec::new());
        while rest != [0; 4] {
            let word = u32::from_le_bytes(rest.split_off(..4).unwrap().try_into().unwrap());
            let block = rest.split_off(..(word & 0x7fff_ffff) as usize).unwrap();
            assert!(block.len() <= 64 << 10);
            by_block.extend(match word >> 31 {
                0 => lz4_flex::block::decompress(block, 64 << 10).unwrap(),
                _ => block.to_vec(),
            });
        }
        assert!(by_block == body);
    }
}

#[cfg(feature = "snappy")]
#[test]
fn snappy_passes_a_strict_xerial_reader() {
    for body in bodies() {
        let stream = compress(Codec::Snappy, &body);
        let mut rest = &stream[..];
        assert_eq!(
            rest.split_off(..8).unwrap(),
            [0x82, b'S', b'N', b'A', b'P', b'P', b'Y', 0]
        );
        assert_eq!(rest.split_off(..8).unwrap(), [0, 0, 0, 1, 0, 0, 0, 1]);
        for expected in body.chunks(32 << 10) {
            let len = u32::from_be_bytes(rest.split_off(..4).unwrap().try_into().unwrap());
            let block = rest.split_off(..len as usize).unwrap();
            assert!(snap::raw::Decoder::new().decompress_vec(block).unwrap() == expected);
        }
        assert!(rest.is_empty());
    }
}

#[cfg(feature = "snappy")]
#[test]
fn a_bare_snappy_block_is_read_unless_its_length_is_a_lie() {
    for body in [text(50_000), vec![0; 200_000]] {
        let block = snap::raw::Encoder::new().compress_vec(&body).unwrap();
        assert!(decompress(Codec::Snappy, &block, body.len()).unwrap() == body);
    }
    let claims_128_mib = [0x80, 0x80, 0x80, 0x40, 0x00, b'x'];
    let error = decompress(Codec::Snappy, &claims_128_mib, 1 << 28).unwrap_err();
    assert!(error.message().contains("claims more"), "{error}");
}
