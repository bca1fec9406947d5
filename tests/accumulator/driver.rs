//! The async driver, on Tokio's paused clock.

use std::collections::BTreeMap;
use std::future::pending;
use std::sync::{Arc, Mutex};
use std::task::Waker;
use std::time::Duration;

use batchwright::accumulator::Refusal;
use batchwright::accumulator::framed::{
    Batcher, Delivery, Framing, Limits, Lines, Policy, Reply, Request, Verbatim,
};
use batchwright::pool::{BufferPool, Timer};
use batchwright::{ErrorKind, Result};
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep};

use crate::rig::{MIB, assert_error};

const MS: Duration = Duration::from_millis(1);
const SECOND: Duration = Duration::from_secs(1);

struct Tokio;

impl Timer for Tokio {
    fn now(&self) -> std::time::Instant {
        Instant::now().into_std()
    }

    fn wake_at(&self, at: std::time::Instant, waker: Waker) {
        tokio::spawn(async move {
            tokio::time::sleep_until(at.into()).await;
            waker.wake();
        });
    }
}

/// When each send began, in milliseconds, and its stream and bytes.
type Sends = Arc<Mutex<Vec<(u128, String)>>>;

struct Rig<F> {
    batcher: Batcher<F, usize>,
    driver: JoinHandle<Result<()>>,
    sends: Sends,
}

fn start<F: Framing, S>(
    framing: F,
    policy: Policy,
    mut sink: impl FnMut(Request<F>) -> S + Send + 'static,
) -> Rig<F>
where
    S: Future<Output = Result<Reply<usize>, Refusal>> + Send + 'static,
{
    let limits = Limits {
        batch_bytes: 16 << 10,
        ..Limits::default()
    };
    let (batcher, drainer) = Batcher::new(framing, limits, BufferPool::with_timer(MIB, Tokio));
    let (sends, started) = (Sends::default(), Instant::now());
    let log = sends.clone();
    let driver = tokio::spawn(drainer.run(policy, move |request| {
        let text = String::from_utf8_lossy(request.bytes()).replace('\n', "");
        log.lock().unwrap().push((
            started.elapsed().as_millis(),
            format!("{}:{text}", request.stream()),
        ));
        sink(request)
    }));
    Rig {
        batcher,
        driver,
        sends,
    }
}

impl<F: Framing> Rig<F> {
    /// Each letter is an item.
    fn put(&self, stream: &str, letters: &str) -> Vec<Delivery<usize>> {
        let put = |letter| {
            self.batcher
                .try_append(stream, [letter])
                .unwrap()
                .delivery()
        };
        letters.bytes().map(put).collect()
    }

    fn sent(&self) -> Vec<String> {
        self.sends
            .lock()
            .unwrap()
            .iter()
            .map(|it| it.1.clone())
            .collect()
    }

    fn times(&self) -> Vec<u128> {
        self.sends.lock().unwrap().iter().map(|it| it.0).collect()
    }

    async fn close(&mut self) -> Result<()> {
        self.batcher.close();
        let result = (&mut self.driver).await.unwrap();
        let stats = self.batcher.stats();
        assert_eq!(
            (
                self.batcher.pool().stats().in_use,
                stats.in_flight,
                stats.failing_streams
            ),
            (0, 0, 0)
        );
        result
    }
}

/// Each result, with a failure as its kind and whether it may be written.
async fn results(deliveries: Vec<Delivery<usize>>) -> Vec<Result<usize, (ErrorKind, bool)>> {
    let all = futures_util::future::join_all(deliveries).await.into_iter();
    all.map(|it| it.map_err(|error| (error.kind(), error.may_be_written())))
        .collect()
}

#[tokio::test(start_paused = true)]
async fn a_streams_next_batch_fills_while_its_last_is_sent() {
    let policy = Policy {
        in_flight: 2,
        ..Policy::default()
    };
    let mut rig = start(Lines, policy, |_| async {
        sleep(SECOND).await;
        Ok(Reply::Done(0))
    });
    // The paused clock is now far from the real one.
    sleep(100 * SECOND).await;
    for (stream, letter) in [
        ("a", "1"),
        ("a", "2"),
        ("b", "3"),
        ("c", "4"),
        ("c", "5"),
        ("a", "6"),
    ] {
        rig.put(stream, letter);
        sleep(100 * MS).await;
    }
    assert_eq!(rig.batcher.stats().in_flight, 2);
    rig.close().await.unwrap();
    assert_eq!(rig.sent(), ["a:1", "b:3", "c:45", "a:26"]);
    assert_eq!(rig.times(), [100_005, 100_205, 101_005, 101_205]);
}

#[tokio::test(start_paused = true)]
async fn retries_back_off_and_keep_the_streams_order() {
    let policy = Policy {
        max_backoff: 400 * MS,
        ..Policy::default()
    };
    let mut rig = start(Lines, policy, |request| async move {
        Ok(match (request.bytes()[0], request.attempt()) {
            (b'1', ..5) => Reply::Retry("busy".into()),
            (b'1', 5) => Reply::RetryAfter(7 * SECOND),
            (_, attempt) => Reply::Done(attempt as usize),
        })
    });
    let mut deliveries = rig.put("a", "1");
    sleep(10 * MS).await;
    deliveries.extend(rig.put("a", "2"));
    assert_eq!(rig.batcher.stats().failing_streams, 1);
    assert_eq!(results(deliveries).await, [Ok(6), Ok(1)]);
    assert_eq!(rig.sent()[5..], ["a:1", "a:2"]);
    for (pair, full) in rig.times().windows(2).zip([100, 200, 400, 400]) {
        assert!(
            (full / 2..=full + 1).contains(&(pair[1] - pair[0])),
            "{pair:?}"
        );
    }
    assert_eq!(rig.times()[5] - rig.times()[4], 7000);
    assert_eq!(rig.batcher.stats().retries, 5);
    rig.close().await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn what_may_be_written_is_retried_only_if_allowed() {
    for (retry_in_doubt, sends) in [(false, 1), (true, 2)] {
        let mut rig = start(
            Lines,
            Policy {
                retry_in_doubt,
                ..Policy::default()
            },
            |request| async move {
                match request.attempt() {
                    1 => Err("reset".into()),
                    _ => Ok(Reply::Reject("no".into())),
                }
            },
        );
        // A later refusal does not undo the doubt.
        assert_eq!(
            results(rig.put("a", "1")).await,
            [Err((ErrorKind::Sink, true))]
        );
        assert_eq!(rig.sent().len(), sends);
        assert_error(
            rig.close().await,
            ErrorKind::Sink,
            "0 not written and 1 in doubt",
        );
    }
}

#[tokio::test(start_paused = true)]
async fn retries_end_with_their_last_cause() {
    let mut rig = start(Lines, Policy::default(), |_| async {
        Ok(Reply::Retry("busy".into()))
    });
    let error = rig.put("a", "1").remove(0).await.unwrap_err();
    assert!(
        error.kind() == ErrorKind::TimedOut
            && !error.may_be_written()
            && error.message().ends_with("busy")
    );
    assert!((110_000..120_010).contains(rig.times().last().unwrap()));
    rig.close().await.unwrap_err();
}

#[tokio::test(start_paused = true)]
async fn a_batch_that_is_too_large_is_halved_in_order() {
    let mut rig = start(Lines, Policy::default(), |request| async move {
        let is_too_large = request.item_count() > 2 || request.items().any(|it| it == b"X");
        Ok(if is_too_large {
            Reply::TooLarge
        } else {
            Reply::Done(0)
        })
    });
    let too_large = Err((ErrorKind::RecordTooLarge, false));
    assert_eq!(
        results(rig.put("a", "12X45")).await,
        [Ok(0), Ok(0), too_large, Ok(0), Ok(0)]
    );
    assert_eq!(rig.sent(), ["a:12X45", "a:12", "a:X45", "a:X", "a:45"]);
    rig.close().await.unwrap_err();

    let mut rig = start(Verbatim, Policy::default(), |_| async {
        Ok(Reply::TooLarge)
    });
    assert_eq!(results(rig.put("a", "12")).await, [too_large; 2]);
    assert_error(rig.close().await, ErrorKind::RecordTooLarge, "KEEPS_ITEMS");
}

#[tokio::test(start_paused = true)]
async fn some_items_are_retried_and_others_fail() {
    let policy = Policy {
        retry_for: SECOND,
        max_backoff: 100 * MS,
        ..Policy::default()
    };
    let mut rig = start(Lines, policy, |request| async move {
        let judge = |item: &[u8]| match (item[0], request.attempt() as usize) {
            (b'x', _) => Reply::Reject("no".into()),
            (b'r', ..3) | (b'R', _) => Reply::Retry("busy".into()),
            (_, attempt) => Reply::Done(attempt),
        };
        Ok(Reply::Each(request.items().map(judge).collect()))
    });
    let mut deliveries = rig.put("a", "1rxR2");
    sleep(10 * MS).await;
    deliveries.extend(rig.put("a", "3"));
    let (refused, given_up) = (
        Err((ErrorKind::Sink, false)),
        Err((ErrorKind::TimedOut, false)),
    );
    assert_eq!(
        results(deliveries).await,
        [Ok(1), Ok(3), refused, given_up, Ok(1), Ok(1)]
    );
    let mut sent = rig.sent();
    sent.dedup();
    assert_eq!(sent, ["a:1rxR2", "a:rR", "a:R", "a:3"]);
    assert_error(
        rig.close().await,
        ErrorKind::TimedOut,
        "2 not written and 0 in doubt",
    );
}

#[tokio::test(start_paused = true)]
async fn a_sink_that_goes_wrong_holds_up_no_other_stream() {
    let mut rig = start(Lines, Policy::default(), |request| {
        assert_ne!(request.stream(), "panics at once");
        async move {
            Ok(match request.stream() {
                "panics" => panic!(),
                "hangs" => pending().await,
                "too few" => Reply::Each(vec![Reply::Done(0)]),
                "too many" => Reply::Each(vec![Reply::Done(0); 3]),
                "nested" => Reply::Each(vec![Reply::Each(Vec::new()); 2]),
                _ => Reply::Done(0),
            })
        }
    });
    use ErrorKind::*;
    let kinds = [
        ("hangs", TimedOut),
        ("panics at once", Abandoned),
        ("panics", Abandoned),
        ("too few", Sink),
        ("too many", Sink),
        ("nested", Sink),
    ];
    let (failing, started) = (
        kinds.map(|(stream, kind)| (rig.put(stream, "12"), kind)),
        Instant::now(),
    );
    assert_eq!(results(rig.put("healthy", "1")).await, [Ok(0)]);
    assert_eq!(started.elapsed(), 5 * MS);
    for (deliveries, kind) in failing {
        assert_eq!(results(deliveries).await, [Err((kind, true)); 2]);
    }
    assert_eq!(started.elapsed(), 30 * SECOND + 5 * MS);
    assert_error(rig.close().await, TimedOut, "0 not written and 12 in doubt");
}

/// One batch is in flight, one is behind it, and one waits to be retried.
async fn stuck() -> (Rig<Lines>, Vec<Delivery<usize>>) {
    let policy = Policy {
        close_timeout: 3 * SECOND,
        ..Policy::default()
    };
    let rig = start(Lines, policy, |request| async move {
        Ok(if request.stream() == "hangs" {
            pending().await
        } else {
            Reply::Retry("busy".into())
        })
    });
    let mut deliveries = rig.put("hangs", "1");
    sleep(10 * MS).await;
    deliveries.extend(
        rig.put("hangs", "2")
            .into_iter()
            .chain(rig.put("busy", "3")),
    );
    sleep(10 * MS).await;
    (rig, deliveries)
}

#[tokio::test(start_paused = true)]
async fn the_deadline_at_close_tells_never_sent_from_may_be_written() {
    let ((mut rig, deliveries), started) = (stuck().await, Instant::now());
    assert_error(
        rig.close().await,
        ErrorKind::TimedOut,
        "2 not written and 1 in doubt",
    );
    assert_eq!(started.elapsed(), 3 * SECOND);
    assert_eq!(
        Vec::from_iter(
            deliveries
                .into_iter()
                .map(|it| it.wait().unwrap_err().to_string())
        ),
        [
            "3s had passed since the close (it may have been written)",
            "never sent: 3s had passed since the close",
            "3s had passed since the close; its last send had failed: busy",
        ]
    );
}

#[tokio::test(start_paused = true)]
async fn so_does_dropping_the_driver() {
    let (rig, deliveries) = stuck().await;
    rig.driver.abort();
    assert_eq!(
        results(deliveries).await,
        [true, false, false].map(|it| Err((ErrorKind::Abandoned, it)))
    );
    assert_error(
        rig.batcher.try_append("a", "x"),
        ErrorKind::Closed,
        "closed",
    );
}

#[tokio::test(start_paused = true)]
async fn nothing_follows_a_failure_if_the_policy_stops() {
    let mut rig = start(
        Lines,
        Policy {
            stop_on_failure: true,
            ..Policy::default()
        },
        |_| async {
            sleep(SECOND).await;
            Err("disk full".into())
        },
    );
    let mut deliveries = rig.put("a", "1");
    sleep(10 * MS).await;
    deliveries.extend(rig.put("a", "2"));
    assert_eq!(
        results(deliveries).await,
        [
            Err((ErrorKind::Sink, true)),
            Err((ErrorKind::Stopped, false))
        ]
    );
    assert_error(
        rig.batcher.try_append("b", "x"),
        ErrorKind::Closed,
        "closed",
    );
    assert_error(
        rig.close().await,
        ErrorKind::Sink,
        "1 not written and 1 in doubt; the last cause: disk full",
    );
}

#[tokio::test(start_paused = true)]
async fn failing_streams_get_half_of_the_pool_and_of_the_sends() {
    let mut rig = start(Lines, Policy::default(), |request| async move {
        if request.stream() == "healthy" {
            return Ok(Reply::Done(0));
        }
        sleep(SECOND * u32::from(request.attempt() > 1)).await;
        Ok(Reply::Retry("busy".into()))
    });
    let failing = Vec::from_iter((0..20).map(|number| number.to_string()));
    failing.iter().for_each(|stream| drop(rig.put(stream, "1")));
    sleep(SECOND / 2).await;
    let mut appends = failing
        .iter()
        .cycle()
        .map(|it| rig.batcher.try_append(it, [0; 999]).map(drop));
    assert_error(
        appends.find(Result::is_err).unwrap(),
        ErrorKind::PoolFull,
        "failing streams hold half",
    );
    appends.take(10_000).for_each(drop);
    assert!((MIB * 49 / 100..=MIB / 2).contains(&rig.batcher.pool().stats().in_use));

    let (stats, started) = (rig.batcher.stats(), Instant::now());
    assert_eq!((stats.failing_streams, stats.in_flight), (20, 4));
    assert_eq!(
        results(rig.put("healthy", &"x".repeat(5000))).await.len(),
        5000
    );
    assert_eq!(started.elapsed(), 5 * MS);
    rig.close().await.unwrap_err();
}

#[tokio::test(start_paused = true)]
async fn a_policy_that_can_send_nothing_is_named() {
    let mut rig = start(
        Lines,
        Policy {
            in_flight: 0,
            ..Policy::default()
        },
        |_| async { Ok(Reply::Done(0)) },
    );
    assert_error(rig.close().await, ErrorKind::Config, "in_flight is 0");
}

/// The pool is small, so appends wait and batches are cut short, and the sink does all that it may.
#[tokio::test(start_paused = true)]
async fn every_stream_is_stored_once_and_in_order() {
    let (stored, mut rng) = (
        Arc::new(Mutex::new(BTreeMap::<_, Vec<u32>>::new())),
        fastrand::Rng::with_seed(1),
    );
    let limits = Limits {
        idle_streams: 2,
        ..Limits::default()
    };
    let (batcher, drainer) = Batcher::new(Lines, limits, BufferPool::with_timer(8 << 10, Tokio));
    let (store, policy) = (
        stored.clone(),
        Policy {
            backoff: MS,
            ..Policy::default()
        },
    );
    let driver = tokio::spawn(drainer.run(policy, move |request| {
        let (store, latency, luck) = (store.clone(), rng.u32(..20) * MS, rng.usize(..8));
        async move {
            sleep(latency).await;
            let count = request.item_count() as usize;
            let taken = match luck {
                0 => return Ok(Reply::Retry("busy".into())),
                1 if count > 1 => return Ok(Reply::TooLarge),
                2 => count / 2,
                _ => count,
            };
            let numbers = request
                .items()
                .take(taken)
                .map(|it| str::from_utf8(it).unwrap().parse::<u32>().unwrap());
            store
                .lock()
                .unwrap()
                .entry(request.stream().to_string())
                .or_default()
                .extend(numbers);
            let reply = |at| {
                if at < taken {
                    Reply::Done(())
                } else {
                    Reply::Retry("full".into())
                }
            };
            Ok(Reply::Each((0..count).map(reply).collect()))
        }
    }));
    let append = async |stream: u32| {
        for number in 0..1000 {
            (batcher
                .append_async(&stream.to_string(), number.to_string(), 100 * SECOND)
                .await)
                .unwrap();
        }
    };
    futures_util::future::join_all((0..30).map(append)).await;
    batcher.close();
    driver.await.unwrap().unwrap();
    let stored = stored.lock().unwrap();
    assert!(stored.len() == 30 && stored.values().all(|it| it.iter().copied().eq(0..1000)));
}

#[tokio::test(start_paused = true)]
async fn the_limit_on_retries_holds_however_many_streams_wait_for_a_turn() {
    let mut rig = start(Lines, Policy::default(), |_| async {
        sleep(10 * SECOND).await;
        Ok(Reply::Retry("busy".into()))
    });
    let deliveries = Vec::from_iter((0..200).flat_map(|it| rig.put(&it.to_string(), "x")));
    let all = results(deliveries).await;
    assert!(
        all.iter()
            .all(|it| *it == Err((ErrorKind::TimedOut, false)))
    );
    let mut first_sends = BTreeMap::new();
    for (at, send) in rig.sends.lock().unwrap().iter() {
        assert!(at - *first_sends.entry(send.clone()).or_insert(*at) <= 120_000);
    }
    rig.close().await.unwrap_err();
}

#[tokio::test(start_paused = true)]
async fn the_limit_on_a_close_holds_for_a_sink_that_never_waits() {
    let policy = Policy {
        backoff: Duration::ZERO,
        close_timeout: Duration::ZERO,
        ..Policy::default()
    };
    let mut rig = start(Lines, policy, |request| async move {
        assert!(request.attempt() < 10);
        Ok(Reply::Retry("busy".into()))
    });
    rig.put("a", "x");
    assert_error(
        rig.close().await,
        ErrorKind::TimedOut,
        "1 not written and 0 in doubt",
    );
}
