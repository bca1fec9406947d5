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
    for error in [failed, refused.into(), undelivered.into()] {
        assert!(error.is_retriable(), "{error}");
        assert_eq!(system_cause(&error), expected, "{error}");
    }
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
fn a_flush_is_retriable_only_if_every_failure_is() {
    let broker = broker(2);
    let producer = start(config(&broker).set("retries", "1"));
    broker.inject(
        "t",
        1,
        Fault::Refuse(ErrorCode::NOT_ENOUGH_REPLICAS),
        usize::MAX,
    );
    refuse_all(&broker, "t");
    for (partitions, expected) in [(&[1][..], true), (&[1, 0], false), (&[0, 1], false)] {
        for partition in partitions {
            let record = Record::new("x").partition(*partition);
            producer.send("t", record).unwrap().wait().unwrap_err();
        }
        let error = Error::from(producer.flush().unwrap_err());
        assert_eq!(error.is_retriable(), expected, "{error}");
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
