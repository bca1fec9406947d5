//! The codec, its level and its workers.

use crate::config::given::{Given, Value};
use crate::config::invalid;
use crate::error::{Error, Result};
use crate::record::{Codec, Compression, Compressor};

/// Java's setting for the codec's level.
pub(in crate::config) fn level_key(codec: Codec) -> Option<&'static str> {
    match codec {
        Codec::Gzip => Some("compression.gzip.level"),
        Codec::Lz4 => Some("compression.lz4.level"),
        Codec::Zstd => Some("compression.zstd.level"),
        Codec::None | Codec::Snappy => None,
    }
}

pub(super) fn compression(given: &Given) -> Result<Compression> {
    let Some(chosen) = given
        .get("compression.type")
        .filter(|value| !value.is("inherit"))
    else {
        return Ok(Codec::None.into());
    };
    let codec = chosen.choice(&[
        ("none", Codec::None),
        ("gzip", Codec::Gzip),
        ("snappy", Codec::Snappy),
        ("lz4", Codec::Lz4),
        ("zstd", Codec::Zstd),
    ])?;
    let blame = |value: &Value, error: Error| invalid(format!("{value}: {error}"));
    Compressor::new(codec).map_err(|error| blame(chosen, error))?;

    // -1 is the codec's default to librdkafka, and to Java for gzip. It is a real zstd level.
    let Some(own_key) = level_key(codec) else {
        return Ok(codec.into());
    };
    let value = given.get(own_key).or(given.get("compression.level"));
    let Some(value) =
        value.filter(|value| value.key == "compression.zstd.level" || !value.is("-1"))
    else {
        return Ok(codec.into());
    };
    let level = Some(value.integer(i32::MIN.into()..=i32::MAX.into())? as i32);
    let compression = Compression { codec, level };
    Compressor::new(compression).map_err(|error| blame(value, error))?;
    Ok(compression)
}

pub(super) fn compression_threads(given: &Given) -> Result<usize> {
    let threads = given.read("compression.threads", |value| value.integer(1..=256))?;
    let cores = || std::thread::available_parallelism().map_or(1, usize::from);
    Ok(threads.map_or_else(|| cores().min(4), |threads| threads as usize))
}
