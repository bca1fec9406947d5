//! Streams look after themselves: appends by name, forgetting, limits and quotas.

use std::pin::pin;
use std::sync::Mutex;
use std::task::{Context, Waker};
use std::time::{Duration, Instant};

use batchwright::ErrorKind;
use batchwright::accumulator::framed::{Batcher, Limits, Lines, Policy, Reply};
use batchwright::accumulator::{Accumulator, CasAccumulator, SealReason};
use batchwright::pool::BufferPool;

use crate::framed_rig::{Sink, limits};
use crate::rig::{MIB, PATIENCE, assert_error};

on_all!([
    a_stream_is_forgotten_once_it_has_no_item_writer_or_quota,
    at_the_limit_only_an_idle_stream_makes_way,
    appends_by_name_outlive_a_retirement,
    appends_by_name_keep_order_across_threads,
    a_waiting_append_keeps_its_stream_and_its_turn,
    a_quota_binds_only_its_stream,
    an_append_does_not_wait_for_its_own_streams_linger,
    a_failing_stream_has_room_as_soon_as_another_recovers,
    a_cached_append_allocates_nothing,
]);

fn forgetful<A: Accumulator>(streams: usize, idle_streams: usize) -> Sink<Lines, A> {
    let limits = Limits {
        streams,
        idle_streams,
        ..limits(1024, u32::MAX)
    };
    Sink::with(Lines, limits, MIB)
}

fn a_stream_is_forgotten_once_it_has_no_item_writer_or_quota<A: Accumulator>() {
    let mut sink = forgetful::<A>(100, 0);
    sink.batcher.try_append("by name", "x").unwrap();
    sink.batcher.set_quota("with a quota", 4096).unwrap();
    sink.batcher.try_append("refused", "a\nb").unwrap_err();
    assert_eq!(sink.batcher.stats().streams, 3);

    let batch = sink.flushed().remove(0);
    assert_eq!(sink.batcher.stats().streams, 3);
    batch.complete(());
    sink.batcher.set_quota("with a quota", None).unwrap();
    let clone = sink.writer.clone();
    drop(sink.writer);
    assert_eq!(sink.batcher.stats().streams, 1);
    drop(clone);
    assert_eq!(sink.batcher.stats().streams, 0);
}

fn at_the_limit_only_an_idle_stream_makes_way<A: Accumulator>() {
    let mut sink = forgetful::<A>(500, usize::MAX);
    for number in 1..500 {
        sink.batcher.try_append(&number.to_string(), "x").unwrap();
    }
    assert_error(
        sink.batcher.append("new", "x", PATIENCE),
        ErrorKind::TooManyStreams,
        "500 have items or writers",
    );
    sink.batcher.try_append("7", "known").unwrap();
    let mut batches = sink.flushed();
    batches.remove(250).complete(());
    sink.batcher.try_append("new", "x").unwrap();
    assert_error(
        sink.batcher.writer("newer"),
        ErrorKind::TooManyStreams,
        "\"newer\"",
    );

    drop(batches);
    sink.batcher.try_append(&"n".repeat(1024), "x").unwrap();
    let error = sink.batcher.try_append(&"n".repeat(MIB), "x").unwrap_err();
    assert!(error.kind() == ErrorKind::InvalidTopic && error.message().len() < 200);
    assert!(error.message().contains("the limit is 1024"));
}

fn appends_by_name_outlive_a_retirement<A: Accumulator>() {
    let mut sink = forgetful::<A>(100, 0);
    for round in 0..6 {
        let first = sink.batcher.try_append("s", "a").unwrap();
        // While that one has the thread's cached writer.
        let second = sink.batcher.try_append("s", "b").unwrap().delivery();
        let deliveries = [first.delivery(), second];
        drop(first);
        let mut batch = sink.flushed().remove(0);
        assert_eq!(batch.bytes(), "a\nb\n");
        batch.complete(());
        assert_eq!(deliveries.map(|it| it.wait()), [Ok(()), Ok(())]);
        assert!(round % 2 == 0 || sink.drainer.retire_topic("s"));
        assert_eq!(sink.batcher.stats().streams, 1);
    }
    assert!(sink.drainer.retire_topic("user:events"));
    assert_error(
        sink.writer.try_append("x"),
        ErrorKind::UnknownTopic,
        "stream \"user:events\" was retired",
    );
}

/// Threads pass each stream's counter on under a lock, while streams are forgotten at every chance.
fn appends_by_name_keep_order_across_threads<A: Accumulator>() {
    const STREAMS: usize = 20;
    let limits = Limits {
        idle_streams: 0,
        linger: Duration::ZERO,
        ..Limits::default()
    };
    let (batcher, drainer) = Batcher::over::<A>(Lines, limits, BufferPool::new(8 << 10));
    let seen = [const { Mutex::new(0) }; STREAMS];
    let driver = drainer.spawn(Policy::default(), move |request| {
        let mut next = seen[request.stream().parse::<usize>()?].try_lock().unwrap();
        for item in request.items() {
            assert_eq!(item, next.to_string().as_bytes());
            *next += 1;
        }
        Ok(Reply::Done(()))
    });
    let counters = [const { Mutex::new(0) }; STREAMS];
    std::thread::scope(|scope| {
        for seed in 0..4 {
            let (batcher, counters, mut rng) =
                (&batcher, &counters, fastrand::Rng::with_seed(seed));
            scope.spawn(move || {
                for stream in (0..3000).map(|_| rng.usize(..STREAMS)) {
                    let mut next = counters[stream].lock().unwrap();
                    batcher
                        .append(&stream.to_string(), next.to_string(), PATIENCE)
                        .unwrap();
                    *next += 1;
                }
            });
        }
    });
    driver.unwrap().close().unwrap();
    assert_eq!(
        (batcher.stats().delivered_items, batcher.stats().streams),
        (12_000, 0)
    );
}

fn a_waiting_append_keeps_its_stream_and_its_turn<A: Accumulator>() {
    let mut sink = forgetful::<A>(100, 0);
    let (batcher, cx) = (
        sink.batcher.clone(),
        &mut Context::from_waker(Waker::noop()),
    );
    let all = batcher.pool().try_take(MIB).unwrap();
    let mut first = pin!(batcher.append_async("s", "first", PATIENCE));
    assert!(first.as_mut().poll(cx).is_pending());
    assert_eq!(batcher.stats().streams, 2);
    let mut second = pin!(batcher.append_async("s", "second", PATIENCE));
    assert!(second.as_mut().poll(cx).is_pending());
    let mut cancelled = Box::pin(batcher.append_async("other", "never", PATIENCE));
    assert!(cancelled.as_mut().poll(cx).is_pending());
    drop((cancelled, all));
    assert_eq!(batcher.stats().streams, 2);
    assert!(second.as_mut().poll(cx).is_pending());
    assert!(first.poll(cx).is_ready() && second.poll(cx).is_ready());
    assert_eq!(sink.rest(), ["first\nsecond\n"]);
}

fn a_quota_binds_only_its_stream<A: Accumulator>() {
    let limits = Limits {
        stream_bytes: 64 << 10,
        ..limits(64 << 10, u32::MAX)
    };
    let mut sink = Sink::<_, A>::with(Lines, limits, 8 * MIB);
    let batcher = sink.batcher.clone();
    let fill = |stream| {
        let before = batcher.pool().stats().in_use;
        let refusal = std::iter::repeat_with(|| batcher.try_append(stream, [b'x'; 99]).map(drop))
            .find(Result::is_err);
        assert_error(
            refusal.unwrap(),
            ErrorKind::PoolFull,
            "fill its quota, and this call does not wait",
        );
        batcher.pool().stats().in_use - before
    };
    batcher.set_quota("small", 8 << 10).unwrap();
    sink.put(&["lingers"]);
    assert!((7 << 10..=8 << 10).contains(&fill("small")));
    assert!((60 << 10..=64 << 10).contains(&fill("usual")));
    assert_error(
        batcher.append("small", [0; 99], Duration::ZERO),
        ErrorKind::PoolFull,
        "quota, and no room came",
    );

    let (mut waiting, cx) = (
        pin!(batcher.append_async("small", [0; 99], PATIENCE)),
        &mut Context::from_waker(Waker::noop()),
    );
    assert!(waiting.as_mut().poll(cx).is_pending());
    let is_lingering =
        |(stream, _, is_ready): (&batchwright::accumulator::TopicPartition, _, bool)| {
            stream.topic() == "user:events" && !is_ready
        };
    assert!(sink.drainer.pending(Instant::now()).any(is_lingering));
    batcher.set_quota("small", 16 << 10).unwrap();
    assert!(waiting.poll(cx).is_ready());
    assert!(
        sink.ready()
            .iter()
            .all(|batch| batch.seal_reason() == SealReason::Memory)
    );

    batcher.set_quota("tiny", 1).unwrap();
    batcher.try_append("tiny", [0; 5000]).unwrap();
}

fn an_append_does_not_wait_for_its_own_streams_linger<A: Accumulator>() {
    let mut sink = Sink::<_, A>::new(Lines);
    let (batcher, large) = (sink.batcher.clone(), vec![b'x'; 64 << 10]);
    batcher.set_quota("a", large.len()).unwrap();
    batcher.try_append("a", "small").unwrap();
    sink.put(&["lingers"]);
    assert!(sink.ready().is_empty());
    let mut waiting = pin!(batcher.append_async("a", &large, PATIENCE));
    let cx = &mut Context::from_waker(Waker::noop());
    assert!(waiting.as_mut().poll(cx).is_pending());
    let [batch] = sink.ready().try_into().unwrap();
    batch.complete(());
    assert!(waiting.poll(cx).is_ready());
}

fn a_failing_stream_has_room_as_soon_as_another_recovers<A: Accumulator>() {
    let mut sink = Sink::<_, A>::with(Lines, limits(64 << 10, 1), 2 * MIB);
    let (batcher, item) = (sink.batcher.clone(), vec![b'x'; 60 << 10]);
    let [_, b] = ["a", "b"].map(|name| {
        batcher.try_append(name, &item).unwrap();
        let mut pending = sink.drainer.pending(Instant::now());
        let (stream, ..) = pending.find(|it| it.0.topic() == name).unwrap();
        stream.set_stalled(true);
        stream.clone()
    });
    while batcher.try_append("a", &item).is_ok() {}
    let mut waiting = pin!(batcher.append_async("a", &item, PATIENCE));
    let cx = &mut Context::from_waker(Waker::noop());
    assert!(waiting.as_mut().poll(cx).is_pending());
    // So the pool has less free than when the wait began.
    (0..3).for_each(|_| _ = batcher.try_append("healthy", &item).unwrap());
    b.set_stalled(false);
    assert!(waiting.poll(cx).is_ready());
}

fn a_cached_append_allocates_nothing<A: Accumulator>() {
    let mut sink = Sink::<_, A>::new(Lines);
    let append = |batcher: &Batcher<_, _, A>, count| {
        for stream in ["a", "b", "c"].into_iter().cycle().take(count) {
            drop(batcher.try_append(stream, "x").unwrap().delivery());
        }
    };
    append(&sink.batcher, 9);
    assert_eq!(
        allocation_counter::measure(|| append(&sink.batcher, 300)).count_total,
        0
    );
    assert_eq!(sink.flushed().len(), 3);
}

#[test]
fn passing_streams_take_no_more_memory_as_they_go() {
    let (batcher, mut drainer) =
        Batcher::over::<CasAccumulator>(Lines, limits(MIB, 1), BufferPool::new(MIB));
    let mut pass = |numbers: std::ops::Range<u32>| {
        for number in numbers {
            batcher
                .try_append(&format!("tenant-{number:08}"), "x")
                .unwrap();
            drainer.take_ready(Instant::now()).unwrap().complete(());
        }
    };
    pass(0..10_000);
    let growth = allocation_counter::measure(|| pass(10_000..60_000)).bytes_current;
    assert!(growth < 200_000, "{growth}");
    assert_eq!(batcher.stats().streams, Limits::default().idle_streams);
}
