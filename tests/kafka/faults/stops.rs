//! `stop.on.failure`: Kafka's own consumer finds no record behind one that has failed.

use std::time::Duration;

use batchwright::record::Codec;
use batchwright::{Config, ErrorKind, Producer, Record};

#[test]
fn a_relay_that_resumes_after_each_refusal_leaves_a_log_in_order_with_no_gap() {
    let kafka = testbed::shared();
    let mut rng = fastrand::Rng::with_seed(1);
    // Random, so that no codec brings them under the limits.
    let noise = Vec::from_iter((0..2 << 20).map(|_| rng.u8(..)));
    let rows = Vec::from_iter((0..1200).map(|row| format!("row {row}")));
    let poison = |row| match row {
        300 => Some((Record::new("no key"), ErrorKind::InvalidRecord)),
        600 => Some((
            Record::new(&noise[..6000]).key("k"),
            ErrorKind::RecordTooLarge,
        )),
        900 => Some((Record::new(&noise).key("k"), ErrorKind::RecordTooLarge)),
        _ => None,
    };
    for codec in [Codec::None, Codec::Zstd] {
        let limits = [("cleanup.policy", "compact"), ("max.message.bytes", "4096")];
        let topic = kafka.new_topic("stops", 1, &limits);
        let config = Config::builder()
            .bootstrap_servers(kafka.bootstrap())
            .stop_on_failure(true)
            .compression(codec)
            .batch_size(2000)
            .linger(Duration::from_millis(5));
        let producer = Producer::new(config.build().unwrap()).unwrap();
        let mut done = 0;
        for round in 0..4 {
            // The row that failed last time has been mended.
            let poison = |row| poison(row).filter(|_| row > done);
            let send = |row: usize| {
                let sound = Record::new(&rows[row]).key(&rows[row]);
                producer.send(&topic, poison(row).map_or(sound, |it| it.0))
            };
            let sent = Vec::from_iter((done..rows.len()).map(send));
            let results = sent.into_iter().map(|it| it?.wait());
            let mut errors = (done..)
                .zip(results)
                .filter_map(|(row, it)| Some((row, it.err()?)));
            let first = errors.next();
            let end = first.as_ref().map_or(rows.len(), |it| it.0);
            assert_eq!(end, 300 * (round + 1));
            assert_eq!(first.map(|it| it.1.kind()), poison(end).map(|it| it.1));
            let later = errors.inspect(|(row, error)| {
                let is_expected = error.kind() == ErrorKind::Stopped || poison(*row).is_some();
                assert!(is_expected && !error.may_be_written(), "{error:?}");
            });
            assert_eq!(later.count(), (rows.len() - end).saturating_sub(1));

            let stored = kafka.read(&topic).into_iter().map(|it| it.value.unwrap());
            assert!(stored.eq(rows[..end].iter().map(String::as_bytes)));
            producer.resume(&topic).unwrap();
            done = end;
        }
    }
}
