//! What a worker does to a sealed batch, against the codec's library on the same bytes.

use std::hint::black_box;
use std::time::{Duration, Instant};

use batchwright::accumulator::{Accumulator, CasAccumulator, SealedBatch, Settings};
use batchwright::pool::BufferPool;
use batchwright::record::{Codec, Compressor, HEADER_LEN, Stamp};
use batchwright::{Now, Record};

use crate::Speeds;

pub struct Measured {
    /// In uncompressed bytes a second.
    pub speeds: Speeds,
    pub shrinkage: f64,
}

pub fn measure(codec: Codec, batch_size: usize, events: &[String], rounds: usize) -> Measured {
    let settings = Settings {
        batch_size,
        min_batch_size: batch_size,
        ..Settings::default()
    };
    // Each side gets newly filled batches, so that both find the same in the caches.
    let source = || {
        let (accumulator, mut drainer) = CasAccumulator::new(settings, BufferPool::new(32 << 20));
        let mut writer = accumulator.add_topic("orders", 1).unwrap();
        move || -> Vec<SealedBatch> {
            let now = Now::read();
            for event in events {
                writer.try_append(0, &Record::new(event), &now).unwrap();
            }
            let partition = &writer.partitions()[0];
            std::iter::from_fn(|| drainer.take(partition)).collect()
        }
    };
    let speed = |batches: Vec<SealedBatch>, time: Duration| {
        let bytes: usize = batches.iter().map(SealedBatch::uncompressed_size).sum();
        batches
            .into_iter()
            .for_each(|batch| batch.complete(None, None));
        bytes as f64 / time.as_secs_f64()
    };

    let (mut fill, mut bare, mut output) = (source(), bare(codec), vec![0; 2 * batch_size]);
    let baseline = || {
        let mut batches = fill();
        let bodies = batches.iter_mut().map(|batch| batch.stamp(Stamp::NONE));
        let bodies: Vec<_> = bodies.collect();
        let start = Instant::now();
        for body in &bodies {
            black_box(bare(&body[HEADER_LEN..], &mut output));
        }
        speed(batches, start.elapsed())
    };

    let (mut fill, mut compressor) = (source(), Compressor::new(codec).unwrap());
    let mut shrinkage = 0.0;
    let subject = || {
        let mut batches = fill();
        let start = Instant::now();
        for batch in &mut batches {
            batch.compress(&mut compressor).unwrap();
        }
        let time = start.elapsed();
        let total =
            |size: fn(&SealedBatch) -> usize| batches.iter().map(size).sum::<usize>() as f64;
        shrinkage = total(SealedBatch::uncompressed_size) / total(SealedBatch::size);
        speed(batches, time)
    };
    let speeds = Speeds::compare(rounds, baseline, subject);
    Measured { speeds, shrinkage }
}

type Bare = Box<dyn FnMut(&[u8], &mut [u8]) -> usize>;

/// One call on the whole body, with a reused context and output, and no framing of Kafka's.
fn bare(codec: Codec) -> Bare {
    match codec {
        Codec::None => unreachable!("not a codec to measure"),
        Codec::Gzip => {
            let mut context = libdeflater::Compressor::default();
            Box::new(move |body, output| context.gzip_compress(body, output).unwrap())
        }
        Codec::Snappy => {
            let mut context = snap::raw::Encoder::new();
            Box::new(move |body, output| context.compress(body, output).unwrap())
        }
        Codec::Lz4 => {
            let mut table = lz4_flex::block::CompressTable::small();
            Box::new(move |body, output| {
                lz4_flex::block::compress_into_with_table(body, output, &mut table).unwrap()
            })
        }
        Codec::Zstd => {
            let mut context = zstd::bulk::Compressor::new(3).unwrap();
            Box::new(move |body, output| context.compress_to_buffer(body, output).unwrap())
        }
    }
}
