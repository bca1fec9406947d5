//! A panic on the I/O thread, which no input is known to cause, leaves nobody waiting.

use std::sync::atomic::Ordering;
use std::time::Duration;

use crate::{Config, ErrorKind, Producer, Record};

#[test]
fn every_record_flush_and_send_fails_with_the_panic() {
    let silent_broker = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let config = Config::new(silent_broker.local_addr().unwrap().to_string()).unwrap();
    let producer = Producer::new(config).unwrap();
    let shared = producer.shared();
    crate::accumulator::Accumulator::add_topic(&shared.accumulator, "known", 1).unwrap();
    let queued = producer.send("known", Record::new("x")).unwrap();
    let parked = producer.try_send("unknown", Record::new("x")).unwrap();

    let errors = std::thread::scope(|scope| {
        let waiting = scope.spawn(|| producer.send("unknown", Record::new("x")).unwrap_err());
        let flushing = scope.spawn(|| producer.flush().unwrap_err());
        shared.panic_requested.store(true, Ordering::Relaxed);
        shared
            .topics
            .ask(&"wake-up".into(), 1, std::time::Instant::now());
        [
            queued.wait().unwrap_err(),
            parked.wait().unwrap_err(),
            waiting.join().unwrap(),
            flushing.join().unwrap().into(),
            producer.send("known", Record::new("x")).unwrap_err(),
            producer.close(Duration::MAX).unwrap_err().into(),
        ]
    });
    for error in errors {
        assert_eq!(error.kind(), ErrorKind::Abandoned);
        assert!(
            error
                .message()
                .contains("I/O thread panicked: as the test asked"),
            "{error}"
        );
    }
}
