//! A panic on the I/O thread, which no input is known to cause, leaves nobody waiting.

use std::time::Duration;

use crate::accumulator::Accumulator;
use crate::{Config, ErrorKind, Producer, Record};

#[test]
fn every_record_flush_and_send_fails_with_the_panic() {
    let silent_broker = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let config = Config::new(silent_broker.local_addr().unwrap().to_string()).unwrap();
    let producer = Producer::new(config).unwrap();
    let record = Record::new("x");
    let parked = producer.try_send("unknown", record).unwrap();

    let errors = std::thread::scope(|scope| {
        let waiting = scope.spawn(|| producer.send("unknown", record).unwrap_err());
        let flushing = scope.spawn(|| producer.flush().unwrap_err());
        // The sender panics at a batch for a topic that was added behind its back.
        producer
            .shared()
            .accumulator
            .add_topic("smuggled", 1)
            .unwrap();
        let queued = producer.send("smuggled", record).unwrap();
        assert_eq!(queued.wait().unwrap_err().kind(), ErrorKind::Abandoned);
        [
            parked.wait().unwrap_err(),
            waiting.join().unwrap(),
            flushing.join().unwrap().into(),
            producer.try_send("later", record).unwrap_err(),
            producer.close(Duration::MAX).unwrap_err().into(),
        ]
    });
    for error in errors {
        assert_eq!(error.kind(), ErrorKind::Abandoned);
        assert!(error.message().contains("I/O thread panicked"), "{error}");
    }
}
