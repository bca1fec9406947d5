//! `batchwright produce`.

use std::fs;
use std::path::Path;

use testbed::wait_until;

use crate::cli::{Running, batchwright, file_with, produce, run, values};

const KEYED: &str = "--reader-property parse.key=true";

fn text_under(dir: &Path) -> String {
    let mut paths: Vec<_> = fs::read_dir(dir)
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .collect();
    paths.sort();
    let text = |path: &Path| {
        if path.is_dir() {
            text_under(path)
        } else {
            fs::read_to_string(path).unwrap()
        }
    };
    paths.iter().map(|path| text(path)).collect()
}

/// The text is this crate's own source, repeated and numbered, with each line keyed by its first word.
#[test]
fn a_large_keyed_file_arrives_in_order_in_the_partitions_that_java_chooses() {
    let kafka = testbed::shared();
    let source = text_under(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src"));
    let lines = source.lines().cycle().take(120_000).enumerate();
    let (keys, texts): (Vec<_>, Vec<_>) = lines
        .map(|(number, line)| {
            (
                line.split_whitespace().next().unwrap_or(""),
                format!("{number} {line}"),
            )
        })
        .unzip();
    let input: String = keys
        .iter()
        .zip(&texts)
        .map(|(key, text)| format!("{key}\t{text}\n"))
        .collect();

    let partitions = kafka.java_partitions(&keys, 7);
    let mut expected: Vec<_> = (0..keys.len())
        .map(|at| (partitions[at], keys[at].as_bytes(), texts[at].as_bytes()))
        .collect();
    expected.sort_by_key(|(partition, ..)| *partition);

    for accumulator in ["cas", "segmented", "lanes", "merge"] {
        let topic = kafka.new_topic("cli-file", 7, &[]);
        let flags = format!("{KEYED} --accumulator {accumulator}");
        let done = run(&mut produce(kafka, &topic, &flags), &input).ended(0, &[]);
        assert_eq!(done.stderr, "120000 records acknowledged\n");
        let records = kafka.read(&topic);
        assert_eq!(records.len(), expected.len());
        for (record, expected) in records.iter().zip(&expected) {
            let found = (
                record.partition,
                record.key.as_deref().unwrap(),
                record.value.as_deref().unwrap(),
            );
            assert_eq!(found, *expected);
        }
    }
}

#[test]
fn raw_bytes_are_unchanged_but_for_the_line_ending() {
    let kafka = testbed::shared();
    let topic = kafka.new_topic("cli-bytes", 1, &[]);
    run(&mut produce(kafka, &topic, ""), "").ended(0, &["0 records acknowledged"]);
    let input = b"\xef\xbb\xbfmark\r\n\n \xff\0\rraw\t \nno ending";
    run(&mut produce(kafka, &topic, "--raw"), input).ended(0, &["4 records acknowledged"]);
    let found: Vec<_> = kafka
        .read(&topic)
        .into_iter()
        .map(|record| (record.key, record.value.unwrap()))
        .collect();
    let expected = [
        &b"\xef\xbb\xbfmark"[..],
        b"",
        b" \xff\0\rraw\t ",
        b"no ending",
    ];
    assert_eq!(found, expected.map(|value| (None, value.to_vec())));
}

#[test]
fn reader_properties_mean_what_they_do_in_kafkas_console_producer() {
    let kafka = testbed::shared();
    let properties = "parse.key=true key.separator=:: parse.headers=true headers.delimiter=| null.marker=NULL ignore.error=true";
    let flags: String = properties
        .split(' ')
        .map(|property| format!(" --property {property}"))
        .collect();
    let input = "a:1,b:NULL,c:,a:x:y|key::va::l|ue\nNULL|NULL::NULL\nh:1,|::\nbare,h:1|no key\nk::no headers\n\nh:é|ключ::値\n";

    let [ours, javas] = ["cli-ours", "cli-javas"].map(|name| kafka.new_topic(name, 1, &[]));
    run(&mut produce(kafka, &ours, &flags), input).ended(0, &[]);
    let mut java = kafka.tool("org.apache.kafka.tools.ConsoleProducer");
    java.args(["--bootstrap-server", &kafka.bootstrap(), "--topic", &javas])
        .args(flags.split_whitespace());
    assert!(
        java.stdin(file_with(input))
            .output()
            .unwrap()
            .status
            .success()
    );

    let [ours, javas] = [ours, javas].map(|topic| {
        let records = kafka.read(&topic).into_iter();
        records
            .map(|record| (record.headers, record.key, record.value))
            .collect::<Vec<_>>()
    });
    assert_eq!(ours.len(), 7);
    assert_eq!(ours, javas);
}

#[test]
fn a_line_that_fails_is_reported_by_number_and_the_rest_go_on() {
    let kafka = testbed::shared();
    let topic = kafka.new_topic(
        "cli-bad",
        1,
        &[("cleanup.policy", "compact"), ("max.message.bytes", "2000")],
    );
    let large = |len| format!("k\t{}", "x".repeat(len));
    let lines = [
        "a\t1",
        "no separator",
        "b\t3",
        &large(20_000),
        "NULL\tno key",
        "c\t6",
        &large(3000),
        &large(9990),
        "d\t9",
    ];
    let flags = format!("{KEYED} null.marker=NULL --command-property max.request.size=10000");
    let done = run(&mut produce(kafka, &topic, &flags), lines.join("\n"))
        .ended(1, &["4 records acknowledged, 5 failed"]);
    for (number, cause) in [
        (2, "key.separator"),
        (4, "max.request.size"),
        (5, "key"),
        (7, "max.message.bytes"),
        (8, "max.request.size"),
    ] {
        let reported =
            |line: &str| line.starts_with(&format!("line {number}: ")) && line.contains(cause);
        assert!(
            done.stderr.lines().any(reported),
            "line {number}: {}",
            done.stderr
        );
    }
    // Each failure once, and the counts.
    assert_eq!(done.stderr.lines().count(), 6, "{}", done.stderr);
    assert_eq!(values(kafka, &topic), ["1", "3", "6", "9"]);
}

#[test]
fn a_small_pool_slows_the_input_and_refuses_only_what_can_never_fit() {
    let kafka = testbed::shared();
    let topic = kafka.new_topic("cli-pool", 1, &[]);
    let lines: Vec<_> = (0..3000).map(|number| format!("{number:050}")).collect();
    let input = format!(
        "{}\n{}\n{}",
        "x".repeat(4090),
        "x".repeat(5000),
        lines.join("\n")
    );
    let done = run(
        &mut produce(kafka, &topic, "--command-property buffer.memory=4096"),
        input,
    );
    let done = done.ended(
        1,
        &[
            "line 1: ",
            "line 2: ",
            "3000 records acknowledged, 2 failed",
        ],
    );
    assert_eq!(
        done.stderr
            .lines()
            .filter(|line| line.contains("buffer.memory"))
            .count(),
        2,
        "{}",
        done.stderr
    );
    assert_eq!(values(kafka, &topic), lines);
}

#[test]
fn a_topic_that_does_not_exist_is_given_up_on() {
    let kafka = testbed::shared();
    let mut command = produce(kafka, "cli-absent", "--command-property max.block.ms=3000");
    Running::start(&mut command)
        .wait()
        .ended(1, &["cli-absent", "max.block.ms"]);
}

#[test]
fn slow_input_is_sent_and_reported_as_it_comes() {
    let kafka = testbed::shared();
    let topic = kafka.new_topic("cli-slow", 1, &[("max.message.bytes", "1000")]);
    let mut running = Running::start(&mut produce(kafka, &topic, ""));
    for (count, text) in [(1, "one\ntw"), (2, "o\n")] {
        running.write(text);
        wait_until("the line arrives", || kafka.end_offsets(&topic) == [count]);
    }
    running.write("x".repeat(2000) + "\n");
    running.wait_for("line 3: ");
    // Refused before it ends, and never held whole.
    running.write(vec![b'x'; 64 << 20]);
    running.wait_for("line 4: ");
    #[cfg(target_os = "linux")]
    {
        let status = fs::read_to_string(format!("/proc/{}/status", running.id())).unwrap();
        let peak = status
            .lines()
            .find_map(|line| line.strip_prefix("VmHWM:"))
            .unwrap();
        let peak_kib: u32 = peak.trim_end_matches("kB").trim().parse().unwrap();
        assert!(peak_kib < 48 << 10, "{peak}");
    }
    running.write("\nfive\n");
    running
        .end_input()
        .ended(1, &["3 records acknowledged, 2 failed"]);
    assert_eq!(values(kafka, &topic), ["one", "two", "five"]);
}

#[test]
fn a_command_line_for_kafkas_console_producer_works_unchanged() {
    let kafka = testbed::shared();
    let config = kafka.dir().join("reader.properties");
    let properties = "# Keys\r\nparse.key=true\r\nkey.separator=\\t \r\nnull.marker=none\r\n";
    fs::write(&config, properties).unwrap();
    let flags = format!(
        "--sync --batch-size 200 --max-partition-memory-bytes 4096 --max-memory-bytes 2000000 \
         --timeout 0 --max-block-ms 90000 --metadata-expiry-ms 60000 --request-required-acks -1 \
         --request-timeout-ms 30000 --message-send-max-retries 9 --retry-backoff-ms 50 \
         --socket-buffer-size 65536 --line-reader org.apache.kafka.tools.LineMessageReader \
         --reader-config {} --property null.marker=NULL",
        config.display()
    );
    let input = "a\tb\t none\nNULL\t NULL\n";

    let [ours, javas] = ["cli-flags", "cli-java-flags"].map(|name| kafka.new_topic(name, 1, &[]));
    run(
        produce(kafka, &ours, &flags).args(["--broker-list", "ignored"]),
        input,
    )
    .ended(0, &[]);
    let mut java = kafka.tool("org.apache.kafka.tools.ConsoleProducer");
    java.args(["--bootstrap-server", &kafka.bootstrap(), "--topic", &javas]);
    run(java.args(flags.split_whitespace()), input).ended(0, &[]);
    for topic in [ours, javas] {
        let records = kafka.read(&topic).into_iter();
        let found: Vec<_> = records.map(|record| (record.key, record.value)).collect();
        assert_eq!(
            found,
            [(Some("a\tb".into()), Some("none".into())), (None, None)]
        );
    }
}

#[test]
fn every_flag_that_kafkas_console_producer_lists_is_known() {
    let kafka = testbed::shared();
    let help = run(
        kafka
            .tool("org.apache.kafka.tools.ConsoleProducer")
            .arg("--help"),
        "",
    );
    let help = help.stdout + &help.stderr;
    let listed = help
        .lines()
        .filter(|line| line.starts_with("--") && !line.starts_with("---"));
    let flags: Vec<_> = listed.map(|line| line.split(' ').next().unwrap()).collect();
    assert!(flags.len() > 20, "{help}");
    for flag in flags {
        let said = run(&mut batchwright(kafka, &format!("produce {flag}")), "").stderr;
        assert!(!said.contains("unexpected argument"), "{said}");
    }
}

#[test]
fn sync_sends_one_record_at_a_time_and_none_after_a_failure() {
    let kafka = testbed::shared();
    let topic = kafka.new_topic("cli-sync", 1, &[("max.message.bytes", "1000")]);
    let input = format!("one\ntwo\nthree\n{}\nfive\n", "x".repeat(2000));
    run(
        &mut produce(kafka, &topic, "--sync --timeout 600000"),
        input,
    )
    .ended(
        1,
        &["line 4: ", "gave up after line 4", "3 records acknowledged"],
    );
    assert_eq!(values(kafka, &topic), ["one", "two", "three"]);
    assert_eq!(kafka.dump_log(&topic, 0).matches(" count: 1 ").count(), 3);
}

#[test]
fn the_codec_flag_reaches_the_log() {
    let kafka = testbed::shared();
    let topic = kafka.new_topic("cli-codec", 1, &[]);
    let line = "squeeze ".repeat(100);
    for flags in [
        "--compression-codec",
        "--compression-codec ZSTD --command-property compression.type=lz4",
    ] {
        run(&mut produce(kafka, &topic, flags), &line).ended(0, &[]);
    }
    let log = kafka.dump_log(&topic, 0);
    assert!(
        log.contains("compresscodec: gzip") && log.contains("compresscodec: zstd"),
        "{log}"
    );
    assert_eq!(values(kafka, &topic), [line.clone(), line]);
}
