//! Sends whose value a serialiser writes.

use std::io::Write;

use batchwright::accumulator::{AccumulatorKind, Scratch};
use futures_executor::block_on;

use super::*;

fn number(number: usize) -> impl FnOnce(&mut Scratch) -> std::io::Result<()> {
    move |out| write!(out, "{number}")
}

#[test]
fn every_form_sends_what_was_written_in_every_design() {
    for kind in AccumulatorKind::ALL {
        let broker = broker(1);
        let producer = start(config(&broker).accumulator(*kind));
        let (mut writer, record) = (producer.writer("t"), Record::new("replaced").key("k"));
        // The first is parked, as the topic is not known yet.
        let first = writer.try_send_with(record, number(0)).unwrap();
        writer.enqueue_with(record, number(1)).unwrap();
        let third = writer.send_with(record, number(2)).unwrap();
        let fourth = block_on(writer.send_with_async(record, number(3))).unwrap();
        let offsets = [first, third, fourth].map(|it| it.wait().unwrap().offset().unwrap());
        assert_eq!((offsets, values(&broker, "t", 0)), ([0, 2, 3], numbers(4)));
        assert!(
            broker
                .records("t")
                .iter()
                .all(|it| it.key.as_deref() == Some(b"k"))
        );
    }
}

#[test]
fn a_serialiser_that_goes_wrong_has_its_record_refused() {
    let broker = broker(1);
    let producer = start(config(&broker).max_request_size(1000));
    let (mut writer, record) = (producer.writer("t"), Record::default());
    let failed = writer.enqueue_with(record, |_| Err("tired")).unwrap_err();
    assert_error(&failed, ErrorKind::InvalidRecord, "tired");
    let too_much = writer.enqueue_with(record, |out| out.write_all(&[0; 1001]));
    assert_error(
        &too_much.unwrap_err(),
        ErrorKind::RecordTooLarge,
        "1000 bytes",
    );
    writer.send_with(record, number(0)).unwrap().wait().unwrap();
    assert_eq!(values(&broker, "t", 0), numbers(1));
}

#[test]
fn a_failed_serialiser_leaves_no_gap_if_gaps_are_forbidden() {
    let broker = broker(1);
    let mut writer = start(config(&broker).stop_on_failure(true)).writer("t");
    writer
        .enqueue_with(Record::default(), |_| Err("tired"))
        .unwrap_err();
    let later = writer.enqueue(Record::new("later"));
    assert_error(&later.unwrap_err(), ErrorKind::Stopped, "tired");
}

#[test]
fn serialising_allocates_nothing() {
    let broker = broker(1);
    let producer = start(config(&broker).linger(PATIENCE));
    let mut writer = producer.writer("t");
    let mut send = |count| {
        for _ in 0..count {
            drop(writer.send_with(Record::default(), number(7)).unwrap());
        }
    };
    send(5);
    assert_eq!(allocation_counter::measure(|| send(1000)).count_total, 0);
}
