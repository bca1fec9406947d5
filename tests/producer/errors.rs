//! What a caller learns from an error without reading its text.

use std::error::Error as _;
use std::io;

use super::*;

const _: () = {
    const fn crosses_panics<T: std::panic::UnwindSafe + std::panic::RefUnwindSafe + Eq + Sync>() {}
    crosses_panics::<Error>();
};

fn system_cause(error: &(dyn std::error::Error + 'static)) -> Option<io::ErrorKind> {
    let mut chain = std::iter::successors(Some(error), |it| (*it).source());
    chain.find_map(|it| Some(it.downcast_ref::<io::Error>()?.kind()))
}

#[test]
fn an_outage_is_retriable_and_has_the_systems_error_as_its_source() {
    let broker = broker(1);
    let limit = Duration::from_secs(1);
    let producer = start(config(&broker).delivery_timeout(limit).max_block(limit));
    producer.partitions_for("t", PATIENCE).unwrap();
    broker.stop_broker(0);
    let accepted = producer.send("t", Record::new("x")).unwrap();
    let refused = producer
        .send_many("cold", &[Record::new("x")], None)
        .unwrap_err();
    let (failed, undelivered) = (accepted.wait().unwrap_err(), producer.flush().unwrap_err());

    let expected = Some(io::ErrorKind::ConnectionRefused);
    assert_eq!(system_cause(&refused), expected, "{refused}");
    assert_eq!(system_cause(&undelivered), expected, "{undelivered}");
    for error in [failed, refused.into()] {
        assert!(error.is_retriable(), "{error}");
        assert_eq!(system_cause(&error), expected, "{error}");
    }
    assert_eq!(system_cause(&Error::from(undelivered)), expected);
}

#[test]
fn a_brokers_answer_is_retriable_if_the_producer_itself_would_have_retried_it() {
    // With one attempt to spare, only an answer that is worth a retry lets the record through.
    let broker = broker(1);
    let producer = start(config(&broker).set("retries", "1"));
    let send = || producer.send("t", Record::new("x")).unwrap().wait();
    let named = (-1..130)
        .map(ErrorCode)
        .filter(|code| code.name().is_some());
    // Two are no errors. Corruption that outlasts the retries is in the record. A new producer id cures the last.
    for code in named.filter(|code| ![0, 46, 2, 49].contains(&code.0)) {
        broker.inject("t", 0, Fault::Refuse(code), 1);
        let is_retried = send().is_ok();
        broker.inject("t", 0, Fault::Refuse(code), usize::MAX);
        let error = send().unwrap_err();
        assert_eq!(error.is_retriable(), is_retried, "{code}: {error}");
        broker.clear_faults();
    }
}

#[test]
fn a_failed_flush_is_not_retriable_as_a_second_one_would_hide_the_loss() {
    let broker = broker(1);
    let producer = start(config(&broker).set("retries", "1"));
    let fault = Fault::Refuse(ErrorCode::NOT_ENOUGH_REPLICAS);
    broker.inject("t", 0, fault, usize::MAX);
    producer.enqueue("t", Record::new("x")).unwrap();
    let undelivered = producer.flush().unwrap_err();
    assert!(undelivered.report().failures[0].error.is_retriable());
    assert!(!Error::from(undelivered).is_retriable());
    producer.flush().unwrap();
}

#[test]
fn a_bulk_send_is_not_retriable_once_it_has_accepted_a_record() {
    let broker = broker(1);
    let config = config(&broker).max_block(Duration::from_millis(50));
    let producer = start(cramped(config));
    // A topic that is slow to come would be refused with nothing accepted.
    producer.partitions_for("t", PATIENCE).unwrap();
    broker.hold_writes(true);
    let send = || producer.send_many("t", &[Record::new(&LARGE); 20], None);
    let [some, none] = [(); 2].map(|()| send().unwrap_err());
    broker.hold_writes(false);
    assert!(some.accepted > 0 && some.error.is_retriable() && none.accepted == 0);
    let classes = [some, none]
        .map(Error::from)
        .map(|it| (it.is_retriable(), it.may_be_written()));
    assert_eq!(classes, [(false, true), (true, false)]);
}

#[test]
fn a_stopped_partition_is_not_retriable_as_no_wait_lifts_the_stop() {
    let broker = broker(1);
    let producer = start(config(&broker).stop_on_failure(true));
    let send = |record| producer.enqueue("t", record).unwrap_err();
    send(Record::new("x").timestamp(-1));
    let error = send(Record::new("x"));
    assert!(error.kind() == ErrorKind::Stopped && !error.is_retriable());
}

#[test]
fn an_error_that_shows_another_does_not_give_it_as_its_source_too() {
    let broker = broker(1);
    let producer = start(config(&broker));
    let (bad, (mut sender, _results)) = (Record::new("x").timestamp(-1), producer.tracked(1));
    refuse_all(&broker, "t");
    producer.enqueue("t", Record::new("x")).unwrap();
    let errors: [(&dyn std::error::Error, _); 3] = [
        (&sender.enqueue("t", bad, ()).unwrap_err(), "timestamp"),
        (
            &producer.send_many("t", &[bad], None).unwrap_err(),
            "timestamp",
        ),
        (&producer.flush().unwrap_err(), "POLICY_VIOLATION"),
    ];
    for (error, cause) in errors {
        assert!(error.to_string().contains(cause), "{error}");
        assert!(error.source().is_none(), "{error}");
    }
}

#[test]
fn a_full_pool_is_retriable_and_a_bad_record_is_not() {
    let broker = broker(1);
    let (producer, _) = with_full_pool(&broker, config(&broker));
    let refusal = |topic, record| producer.try_enqueue(topic, record).unwrap_err();
    assert!(refusal("t", Record::new(&LARGE)).is_retriable());
    for error in [
        refusal("t", Record::new(&[0; 64 << 10])),
        refusal("t", Record::new("x").timestamp(-1)),
        refusal("no spaces", Record::new("x")),
    ] {
        assert!(!error.is_retriable() && error.source().is_none(), "{error}");
    }
    broker.hold_writes(false);
}
