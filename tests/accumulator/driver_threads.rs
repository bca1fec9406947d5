//! The driver on its own threads. What it shares with the async one is tested in `driver.rs`.

use std::sync::{Arc, Barrier, Mutex, mpsc};
use std::time::Duration;

use batchwright::ErrorKind;
use batchwright::accumulator::Drainer;
use batchwright::accumulator::framed::{
    Batcher, Envelope, Frame, Framing, Limits, Lines, Policy, Reply,
};
use batchwright::pool::BufferPool;

use crate::rig::{MIB, PATIENCE, assert_error};

fn batcher<F: Framing>(framing: F) -> (Batcher<F>, Drainer<Batcher<F>>) {
    Batcher::new(framing, Limits::default(), BufferPool::new(MIB))
}

#[test]
fn streams_are_sent_side_by_side() {
    let ((batcher, drainer), all_in) = (batcher(Lines), Barrier::new(3));
    let driver = drainer.spawn(
        Policy {
            in_flight: 3,
            ..Policy::default()
        },
        move |_| {
            all_in.wait();
            Ok(Reply::Done(()))
        },
    );
    for _ in 0..10 {
        let deliveries = ["a", "b", "c"].map(|it| batcher.try_append(it, "x").unwrap().delivery());
        assert_eq!(
            deliveries.map(|mut it| it.wait_timeout(PATIENCE)),
            [const { Some(Ok(())) }; 3]
        );
    }
    driver.unwrap().close().unwrap();
}

#[test]
fn a_hung_call_is_given_up_and_nothing_of_its_stream_passes_it() {
    let ((batcher, drainer), (release, released), (store, stored)) =
        (batcher(Lines), mpsc::channel(), mpsc::channel());
    let (released, limit) = (Mutex::new(released), Duration::from_millis(300));
    let policy = Policy {
        in_flight: 1,
        send_timeout: limit,
        backoff: Duration::ZERO,
        ..Policy::default()
    };
    let driver = drainer.spawn(policy, move |request| {
        if request.bytes() == "hangs\n" {
            released.lock().unwrap().recv()?
        }
        assert_eq!(request.attempt(), 1);
        store.send(request.bytes().clone())?;
        Ok(Reply::Done(()))
    });
    let put = |stream, item| batcher.try_append(stream, item).unwrap().delivery();
    let error = put("a", "hangs").wait().unwrap_err();
    assert!(error.kind() == ErrorKind::TimedOut && error.may_be_written());
    let behind = put("a", "behind");
    put("b", "other").wait().unwrap();
    release.send(()).unwrap();
    behind.wait().unwrap();
    assert_error(
        driver.unwrap().close(),
        ErrorKind::TimedOut,
        "0 not written and 1 in doubt",
    );
    assert_eq!(Vec::from_iter(stored), ["other\n", "hangs\n", "behind\n"]);
}

#[test]
fn what_waits_too_long_behind_a_hung_call_was_never_sent() {
    let ((batcher, drainer), release) = (batcher(Lines), Arc::new(Barrier::new(2)));
    let policy = Policy {
        send_timeout: Duration::from_millis(20),
        retry_for: Duration::ZERO,
        ..Policy::default()
    };
    let released = release.clone();
    let _driver = drainer.spawn(policy, move |_| {
        released.wait();
        Ok(Reply::Done(()))
    });
    let fail = || {
        batcher
            .try_append("a", "x")
            .unwrap()
            .delivery()
            .wait()
            .unwrap_err()
    };
    assert!(fail().may_be_written());
    assert_eq!(
        fail().to_string(),
        "never sent: an earlier call of the sink has not returned"
    );
    assert_eq!(batcher.stats().retries, 0);
    release.wait();
}

#[test]
fn close_does_not_wait_for_a_hung_call() {
    let ((batcher, drainer), steps) = (batcher(Lines), Arc::new(Barrier::new(2)));
    let policy = Policy {
        in_flight: 1,
        send_timeout: Duration::MAX,
        close_timeout: Duration::from_millis(20),
        ..Policy::default()
    };
    let sinks_steps = steps.clone();
    let driver = drainer.spawn(policy, move |_| {
        sinks_steps.wait();
        sinks_steps.wait();
        Ok(Reply::Done(()))
    });
    let sent = batcher.try_append("a", "x").unwrap().delivery();
    steps.wait();
    let unsent = batcher.try_append("b", "x").unwrap().delivery();
    assert_error(
        driver.unwrap().close(),
        ErrorKind::TimedOut,
        "1 not written and 1 in doubt",
    );
    steps.wait();
    assert_eq!(
        [sent, unsent].map(|it| it.wait().unwrap_err().may_be_written()),
        [true, false]
    );
}

#[test]
fn a_panic_fails_only_its_batch() {
    struct Touchy;

    impl Framing for Touchy {
        fn frame(&self, _: &[u8], _: &mut Frame) -> Result<(), batchwright::accumulator::Refusal> {
            Ok(())
        }

        fn wrap(&self, batch: &mut Envelope<'_>) {
            assert_ne!(batch.body, b"framing");
        }
    }

    let (batcher, drainer) = batcher(Touchy);
    let _driver = drainer.spawn(
        Policy {
            retry_in_doubt: true,
            ..Policy::default()
        },
        |request| {
            assert_ne!(request.bytes(), "sink");
            Ok(Reply::Done(()))
        },
    );
    let send = |item| batcher.try_append("a", item).unwrap().delivery().wait();
    assert_eq!(
        send("sink").unwrap_err().to_string(),
        "the sink panicked (it may have been written)"
    );
    assert_eq!(
        send("framing").unwrap_err().to_string(),
        "the framing panicked"
    );
    send("fine").unwrap();
}

#[test]
fn dropping_the_driver_sends_the_rest_and_drops_the_sink() {
    let limits = Limits {
        linger: 100 * PATIENCE,
        ..Limits::default()
    };
    let ((batcher, drainer), (store, stored)) = (
        Batcher::new(Lines, limits, BufferPool::new(MIB)),
        mpsc::channel(),
    );
    let driver = drainer.spawn(Policy::default(), move |request| {
        Ok(Reply::Done(store.send(request.bytes().clone())?))
    });
    batcher.try_append("a", "last words").unwrap();
    drop(driver);
    assert_eq!(stored.try_recv().unwrap(), "last words\n");
    assert_eq!(stored.try_recv(), Err(mpsc::TryRecvError::Disconnected));
}
