//! Failures of records that nobody waits for still surface.

use std::sync::mpsc;

use batchwright::producer::BatchOutcome;

use super::*;

fn fail_records(broker: &FakeCluster, producer: &Producer, count: usize) {
    refuse_all(broker, "t");
    for value in numbers(count) {
        producer.enqueue("t", Record::new(&value)).unwrap();
    }
    wait_until(|| producer.metrics().records_queued == 0);
    broker.clear_faults();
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
            (3, Some(ErrorCode::POLICY_VIOLATION.0), false)
        );
        assert!(handle.flush().is_ok(), "a handle reports a failure once");
    }
    assert!(
        first.clone().flush().is_err(),
        "they were sent through its parent"
    );
    assert!(
        second.clone().flush().is_ok(),
        "its parent has sent nothing"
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

/// Runs `scene` in a process of its own, with no logger, and returns its standard error.
fn stderr_of(scene: fn()) -> Option<String> {
    const IN_CHILD: &str = "BATCHWRIGHT_TEST_IN_CHILD";
    if std::env::var_os(IN_CHILD).is_some() {
        scene();
        return None;
    }
    let this_test = std::thread::current().name().unwrap().to_owned();
    let child = std::process::Command::new(std::env::current_exe().unwrap())
        .args(["--exact", &this_test])
        .env(IN_CHILD, "1")
        .output()
        .unwrap();
    assert!(child.status.success(), "{child:?}");
    Some(String::from_utf8_lossy(&child.stderr).into())
}

#[test]
fn dropping_a_producer_prints_the_failures_that_nobody_has_heard_of_even_with_a_handler() {
    let said = stderr_of(|| {
        let broker = broker(1);
        refuse_all(&broker, "t");
        let builder = Producer::builder(config(&broker).build().unwrap());
        let producer = builder.on_batch(|_| ()).build().unwrap();
        // The first two are parked, and so get their results by way of others.
        let [read, _unread] = [(); 2].map(|()| producer.try_send("t", Record::new("x")).unwrap());
        wait_until(|| read.try_result().is_some());
        read.wait().unwrap_err();
        (producer.send("t", Record::new("x")).unwrap()).on_result(drop);
        fail_records(&broker, &producer, 2);
    });
    for said in said.iter() {
        assert!(
            said.contains("a producer was dropped, and 3 records were not delivered"),
            "{said}"
        );
    }
}

#[test]
fn a_failure_that_was_read_from_its_delivery_is_not_printed() {
    let said = stderr_of(|| {
        let broker = broker(1);
        refuse_all(&broker, "t");
        let producer = start(config(&broker));
        producer
            .send("t", Record::new("x"))
            .unwrap()
            .wait()
            .unwrap_err();
    });
    assert_eq!(said.unwrap_or_default(), "");
}

#[test]
fn nor_are_those_of_a_batch_whose_records_failed_for_different_causes() {
    let said = stderr_of(|| {
        let broker = broker(1);
        broker.set_compacted("t", true);
        let producer = start(config(&broker).stop_on_failure(true).linger(PATIENCE));
        let records = [Record::new("no key"), Record::new("behind it").key("k")];
        let sent = records.map(|record| producer.send("t", record).unwrap());
        producer.resume("t").unwrap();
        let kinds = sent.map(|it| it.wait().unwrap_err().kind());
        assert_eq!(kinds, [ErrorKind::InvalidRecord, ErrorKind::Stopped]);
    });
    assert_eq!(said.unwrap_or_default(), "");
}

#[test]
fn every_handler_runs_and_none_silences_the_log() {
    let said = stderr_of(|| {
        tracing_subscriber::fmt()
            .with_writer(std::io::stderr)
            .init();
        let (broker, (seen, has_seen)) = (broker(1), mpsc::channel());
        let handler = |name| {
            let seen = seen.clone();
            move |_: &BatchOutcome<'_>| seen.send(name).unwrap()
        };
        let builder = Producer::builder(config(&broker).build().unwrap());
        let builder = builder
            .on_batch(handler("first"))
            .on_batch(handler("second"));
        fail_records(&broker, &builder.build().unwrap(), 1);
        assert_eq!(Vec::from_iter(has_seen.try_iter()), ["first", "second"]);
    });
    for said in said.iter() {
        assert!(said.contains("records were not delivered"), "{said}");
    }
}

/// The other thread's flush comes between this one's failure and its flush, every time.
#[test]
fn threads_that_share_a_handle_each_hear_of_their_own_failures() {
    let broker = broker(1);
    let producer = start(config(&broker));
    let flush_elsewhere =
        || std::thread::scope(|scope| scope.spawn(|| producer.flush()).join().unwrap());
    let mut writer = producer.writer("t");
    refuse_all(&broker, "t");
    for round in 0..4 {
        match round % 2 {
            0 => producer.enqueue("t", Record::new("x")).unwrap(),
            _ => writer.enqueue(Record::new("x")).unwrap(),
        }
        flush_elsewhere().unwrap_err();
        assert_eq!(producer.flush().unwrap_err().report().failed(), 1);
        producer.flush().unwrap();
    }
    // A thread that comes later is not told of them for ever.
    broker.clear_faults();
    std::thread::scope(|scope| {
        scope.spawn(|| {
            producer.enqueue("t", Record::new("x")).unwrap();
            producer.flush().unwrap();
        });
    });
}

#[test]
fn a_task_that_closes_a_shared_handle_hears_what_a_thread_has_been_told() {
    let broker = broker(1);
    let producer = start(config(&broker));
    fail_records(&broker, &producer, 2);
    producer.flush().unwrap_err();
    let undelivered = futures_executor::block_on(producer.close_async(PATIENCE)).unwrap_err();
    assert_eq!(undelivered.report().failed(), 2);
}

#[tokio::test]
async fn tasks_that_flush_their_own_clones_each_hear_of_a_failure_once() {
    let broker = broker(1);
    let mut first = start(config(&broker));
    let mut second = first.clone();
    fail_records(&broker, &first, 1);
    for handle in [&mut first, &mut second] {
        handle.flush_async().await.unwrap_err();
        handle.flush_async().await.unwrap();
    }
}

#[test]
fn a_report_counts_each_topic_apart() {
    let broker = broker(1);
    broker.create_topic("u", 1);
    refuse_all(&broker, "u");
    refuse_all(&broker, "t");
    let producer = start(config(&broker));
    for topic in ["t", "u", "t"] {
        producer.enqueue(topic, Record::new("x")).unwrap();
    }
    let undelivered = producer.flush().unwrap_err();
    let failures = undelivered.report().failures.iter();
    let mut counts = Vec::from_iter(failures.map(|cause| (cause.topic().unwrap(), cause.records)));
    counts.sort();
    assert_eq!(counts, [("t", 2), ("u", 1)]);
    assert!(
        undelivered.to_string().contains("2 for t because"),
        "{undelivered}"
    );
}

#[test]
fn half_a_choice_of_lanes_draws_one_warning() {
    let said = stderr_of(|| {
        tracing_subscriber::fmt()
            .with_writer(std::io::stderr)
            .init();
        for (design, uses_lane) in [
            ("lanes", false),
            ("lanes", true),
            ("cas", true),
            ("cas", false),
        ] {
            let broker = broker(1);
            let producer = start(config(&broker).set("accumulator", design));
            for _ in 0..2 {
                match uses_lane {
                    true => producer.lane("t").enqueue(Record::new("x")).unwrap(),
                    false => producer.writer("t").enqueue(Record::new("x")).unwrap(),
                }
            }
        }
    });
    for said in said.iter() {
        let warnings = ["accumulator=lanes gains nothing", "lane() gains nothing"];
        assert_eq!(
            warnings.map(|it| said.matches(it).count()),
            [1, 1],
            "{said}"
        );
    }
}
