//! Failures of records that nobody waits for still surface.

use std::sync::mpsc;

use super::*;

fn fail_records(broker: &Broker, producer: &Producer, count: usize) {
    broker.with(|state| state.error_code = POLICY_VIOLATION);
    for value in numbers(count) {
        producer.enqueue("t", Record::new(&value)).unwrap();
    }
    wait_until(|| producer.metrics().records_queued == 0);
    broker.with(|state| state.error_code = 0);
}

#[test]
fn one_clones_flush_hides_nothing_from_another() {
    let broker = broker(1);
    let first = start(config(&broker));
    let second = first.clone();
    fail_records(&broker, &first, 3);
    let made_after_the_failure = first.clone();
    for handle in [&first, &second, &made_after_the_failure] {
        let undelivered = handle.flush().unwrap_err();
        let [cause] = &undelivered.report().failures[..] else {
            panic!("{undelivered}")
        };
        assert_eq!(
            (
                cause.records,
                cause.error.broker_code(),
                cause.error.may_be_written()
            ),
            (3, Some(POLICY_VIOLATION), false)
        );
        assert!(handle.flush().is_ok(), "a handle reports a failure once");
    }
    assert!(
        first.clone().flush().is_ok(),
        "a new clone starts after what has been reported"
    );

    fail_records(&broker, &first, 2);
    assert_error(
        &second.close(PATIENCE).unwrap_err().into(),
        ErrorKind::Broker,
        "2 records were not delivered",
    );
}

#[test]
fn the_handler_sees_every_batch_and_the_records_of_a_failed_one() {
    let broker = broker(1);
    let (outcomes, seen) = mpsc::channel();
    let producer = Producer::builder(config(&broker).build().unwrap())
        .on_batch(move |batch| {
            for record in batch.records().unwrap().iter() {
                let value = String::from_utf8_lossy(record.value.unwrap());
                outcomes
                    .send(format!(
                        "{}-{} {value} {}",
                        batch.topic(),
                        batch.partition().unwrap(),
                        batch.result().is_ok()
                    ))
                    .unwrap();
            }
        })
        .build()
        .unwrap();
    fail_records(&broker, &producer, 2);
    producer
        .send("t", Record::new("fine"))
        .unwrap()
        .wait()
        .unwrap();
    assert_eq!(
        Vec::from_iter(seen.try_iter()),
        ["t-0 0 false", "t-0 1 false", "t-0 fine true"]
    );
    assert_eq!(producer.metrics().records_failed, 2);
}

#[test]
fn dropping_a_producer_with_unreported_failures_says_so_with_no_logger() {
    const IN_CHILD: &str = "BATCHWRIGHT_TEST_IN_CHILD";
    if std::env::var_os(IN_CHILD).is_some() {
        let broker = broker(1);
        return fail_records(&broker, &start(config(&broker)), 2);
    }
    let this_test = std::thread::current().name().unwrap().to_owned();
    let child = std::process::Command::new(std::env::current_exe().unwrap())
        .args(["--exact", &this_test])
        .env(IN_CHILD, "1")
        .output()
        .unwrap();
    let said = String::from_utf8_lossy(&child.stderr);
    assert!(
        said.contains("a producer was dropped, and 2 records were not delivered"),
        "{said}"
    );
}

#[tokio::test]
async fn flushes_that_overlap_on_one_handle_both_hear_of_a_failure() {
    let broker = broker(1);
    let producer = start(config(&broker));
    broker.with(|state| (state.hold, state.error_code) = (true, POLICY_VIOLATION));
    producer.enqueue("t", Record::new("x")).unwrap();
    let release = async { broker.with(|state| state.hold = false) };
    let (first, second, ()) =
        tokio::join!(biased; producer.flush_async(), producer.flush_async(), release);
    assert!(first.is_err() && second.is_err());
}
