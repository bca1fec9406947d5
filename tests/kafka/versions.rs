//! Older brokers.

use std::fs::{self, File};

use testbed::{Cluster, KAFKA_3};

/// What the other tests rely on: the testbed reads back exactly what Java's producer wrote.
#[test]
fn the_testbed_reads_what_java_wrote_to_a_3_x_broker_before_a_crash() {
    let kafka = Cluster::builder().version(KAFKA_3).start();
    let topic = kafka.new_topic("java", 3, &[]);
    let input = kafka.dir().join("input");
    fs::write(&input, "a:1,b:NULL,c:\tkafka\t\nNULL\tkafka\tNULL\n").unwrap();
    let mut producer = kafka.tool("org.apache.kafka.tools.ConsoleProducer");
    producer.args(["--bootstrap-server", &kafka.bootstrap(), "--topic", &topic]);
    for property in ["parse.key=true", "parse.headers=true", "null.marker=NULL"] {
        producer.args(["--reader-property", property]);
    }
    assert!(
        producer
            .stdin(File::open(input).unwrap())
            .status()
            .unwrap()
            .success()
    );
    kafka.node(1).kill();
    kafka.node(1).start();

    let records = kafka.read(&topic);
    let values: Vec<_> = records
        .iter()
        .map(|r| (r.offset, r.value.as_deref()))
        .collect();
    assert_eq!(values, [(0, Some(&b""[..])), (1, None)]);
    let headers = [
        ("a".into(), Some(b"1".into())),
        ("b".into(), None),
        ("c".into(), Some(vec![])),
    ];
    assert_eq!(records[0].headers, headers);
    assert_eq!(kafka.java_partitions(&["kafka"], 3), [records[0].partition]);
    assert!(
        kafka
            .dump_log(&topic, records[0].partition)
            .contains("compresscodec: none")
    );
}
