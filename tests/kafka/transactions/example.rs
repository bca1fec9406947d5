//! `examples/exactly_once`, killed again and again.

use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use batchwright::{Header, Record};
use testbed::{ConsumedRecord, shared, wait_until};

use super::{config, start};

const ROUNDS: u32 = 4;
const RECORDS_IN_EACH: u32 = 3000;

fn build() -> PathBuf {
    let target = Path::new(env!("CARGO_TARGET_TMPDIR")).join("exactly_once");
    let manifest = concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/examples/exactly_once/Cargo.toml"
    );
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args([
        "build",
        "--quiet",
        "--manifest-path",
        manifest,
        "--target-dir",
    ]);
    assert!(cargo.arg(&target).status().unwrap().success());
    target.join("debug/exactly_once")
}

#[test]
fn the_copy_has_each_committed_record_once_and_in_order() {
    let (program, kafka) = (build(), shared());
    let [source, target] = ["original", "copy"].map(|name| kafka.new_topic(name, 3, &[]));
    let (producer, mut rng) = (start(config(kafka, &source)), fastrand::Rng::with_seed(1));
    let run = || {
        let mut command = kafka.command(&program);
        command.args([&kafka.bootstrap(), &source, &target]);
        command.stdout(Stdio::piped()).spawn().unwrap()
    };
    for round in 0..ROUNDS {
        for commits in [false, true] {
            let (transaction, headers) = (producer.begin().unwrap(), [Header::new("h", "v")]);
            let mut last = None;
            for number in 0..RECORDS_IN_EACH {
                let (key, value) = (
                    (number % 50).to_string(),
                    format!("{round} {commits} {number}"),
                );
                let record = Record::new(&value).key(&key).headers(&headers);
                last = Some(transaction.send(&source, record).unwrap());
            }
            last.unwrap().wait().unwrap();
            if commits {
                transaction.commit().unwrap();
            }
        }
        // Somewhere in the transactions that follow its first.
        let mut copier = run();
        let mut lines = BufReader::new(copier.stdout.take().unwrap()).lines();
        assert!(lines.next().unwrap().unwrap().starts_with("copied"));
        std::thread::sleep(Duration::from_millis(rng.u64(..40)));
        copier.kill().unwrap();
        copier.wait().unwrap();
    }

    let without_offsets = |records: Vec<ConsumedRecord>| {
        Vec::from_iter(
            records
                .into_iter()
                .map(|it| ConsumedRecord { offset: 0, ..it }),
        )
    };
    let originals = without_offsets(kafka.read_committed(&source));
    assert_eq!(originals.len(), (ROUNDS * RECORDS_IN_EACH) as usize);
    let mut copier = run();
    wait_until("the copy is complete", || {
        assert_eq!(copier.try_wait().unwrap(), None);
        kafka.read_committed(&target).len() >= originals.len()
    });
    copier.kill().unwrap();
    copier.wait().unwrap();
    assert!(without_offsets(kafka.read_committed(&target)) == originals);
    println!(
        "{} copies were aborted",
        kafka.read(&target).len() - originals.len()
    );
}
