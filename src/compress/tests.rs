use std::sync::mpsc;

use super::*;
use crate::accumulator::{Accumulator, CasAccumulator, Settings};
use crate::pool::BufferPool;
use crate::{Now, Record};

/// Even partitions get a value that compresses, and odd ones noise.
fn value(partition: u32) -> Vec<u8> {
    let mut value = vec![partition as u8; 4000];
    if partition % 2 == 1 {
        fastrand::Rng::with_seed(partition.into()).fill(&mut value);
    }
    value
}

#[test]
fn every_job_comes_back_and_a_batch_that_would_grow_is_left_alone() {
    let codecs = [
        Codec::None,
        Codec::Gzip,
        Codec::Snappy,
        Codec::Lz4,
        Codec::Zstd,
    ];
    for codec in codecs
        .into_iter()
        .filter(|&codec| Compressor::new(codec).is_ok())
    {
        let (accumulator, mut drainer) =
            CasAccumulator::new(Settings::default(), BufferPool::new(32 << 20));
        let mut writer = accumulator.add_topic("t", 40).unwrap();
        let (done, finished) = mpsc::channel();
        let report = move |group| done.send((group, thread::current().id())).unwrap();
        let mut workers = Workers::start(codec.into(), 3, |batch| batch, report).unwrap();
        for partition in writer.partitions() {
            let value = value(partition.index());
            writer
                .try_append(partition.index(), &Record::new(&value), &Now::read())
                .unwrap();
            workers.queue(drainer.take(&partition).unwrap());
        }
        workers.submit();
        drop(workers);

        let groups: Vec<(Vec<SealedBatch>, _)> = finished.try_iter().collect();
        let is_slow = matches!(codec, Codec::Gzip | Codec::Zstd);
        assert_eq!(groups.len(), if is_slow { 3 } else { 1 });
        let each = |(group, worker): (Vec<_>, _)| group.into_iter().map(move |it| (it, worker));
        let finished: Vec<_> = groups.into_iter().flat_map(each).collect();
        assert_eq!(finished.len(), 40);
        for (batch, worker) in finished {
            let partition = batch.partition().index();
            let shrinks = partition % 2 == 0 && codec != Codec::None;
            assert_ne!(worker, thread::current().id());
            assert_eq!(batch.codec(), if shrinks { codec } else { Codec::None });
            assert_eq!(batch.size() < batch.uncompressed_size(), shrinks);
            let records = batch.records().unwrap();
            assert!(
                records
                    .iter()
                    .map(|record| record.value)
                    .eq([Some(&value(partition)[..])])
            );
        }
    }
}
