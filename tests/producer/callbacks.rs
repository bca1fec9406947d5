//! Nothing that a callback does stops other deliveries.

use std::sync::mpsc;

use super::*;

/// Runs `action` in a callback on the I/O thread, with a full pool and other records under way.
fn in_callback<T: Send + 'static>(
    action: impl FnOnce(Producer) -> T + Send + 'static,
) -> Option<T> {
    let broker = broker(1);
    let producer = start(config(&broker).buffer_memory(32 << 10));
    producer.partitions_for("t", PATIENCE).unwrap();
    broker.hold_writes(true);
    let mut deliveries: Vec<_> = (0..)
        .map_while(|_| producer.try_send("t", Record::new(&LARGE)).ok())
        .collect();
    let (answer, answered) = mpsc::channel();
    deliveries
        .remove(0)
        .on_result(move |_| answer.send(action(producer)).unwrap());
    broker.hold_writes(false);
    for mut other in deliveries {
        other
            .wait_timeout(PATIENCE)
            .expect("the others were held up")
            .unwrap();
    }
    answered.recv().ok()
}

#[test]
fn a_flush_in_a_callback_is_refused() {
    let refused = in_callback(|producer| producer.flush())
        .unwrap()
        .unwrap_err();
    assert_eq!(refused.kind(), ErrorKind::WouldDeadlock);
}

#[test]
fn a_close_in_a_callback_begins_and_does_not_wait() {
    let (close, send) = in_callback(|producer| {
        (
            producer.close(PATIENCE),
            producer.enqueue("t", Record::new("x")),
        )
    })
    .unwrap();
    assert_eq!(
        (close.unwrap_err().kind(), send.unwrap_err().kind()),
        (ErrorKind::WouldDeadlock, ErrorKind::Closed)
    );
}

#[test]
fn a_send_into_a_full_pool_in_a_callback_is_refused() {
    let refused = in_callback(|producer| producer.send("t", Record::new(&[0; 20_000])))
        .unwrap()
        .unwrap_err();
    assert_eq!(refused.kind(), ErrorKind::WouldDeadlock);
}

#[test]
fn the_last_handle_can_be_dropped_in_a_callback() {
    assert_eq!(in_callback(drop), Some(()));
}

#[test]
fn a_panic_in_a_callback_is_contained() {
    assert_eq!(
        in_callback(|_| -> u8 { panic!("a callback's own fault") }),
        None
    );
}

#[test]
fn a_callback_can_send_to_a_topic_that_is_not_known_yet() {
    let broker = broker(1);
    broker.create_topic("dead-letters", 1);
    let producer = start(config(&broker).linger(PATIENCE));
    let again = producer.clone();
    producer
        .send("t", Record::new("x"))
        .unwrap()
        .on_result(move |_| again.enqueue("dead-letters", Record::new("y")).unwrap());
    producer.flush().unwrap();
    producer.flush().unwrap();
    assert_eq!(values(&broker, "dead-letters", 0), ["y"]);
}
