//! The spool against a plain file, each sync mode, replay with and without `sendfile`, and recovery.
//!
//! `cargo bench --features spool,testing --bench spool`. It writes under `target/tmp`. Replay goes to the
//! fake cluster in another process, so that the CPU time is the producer's alone.

#[path = "harness/cluster_process.rs"]
mod cluster_process;

use std::fs::File;
use std::io::Write;
use std::net::SocketAddr;
use std::path::Path;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use batchwright::{Config, Producer, Record};
use cpu_time::ProcessTime;
use socket2::{Domain, Socket, Type};
use tempfile::TempDir;

use cluster_process::ClusterProcess;

const MIB: usize = 1 << 20;
const VOLUME: usize = 128 * MIB;
const VALUE_LEN: usize = 1000;
const PARTITIONS: u32 = 4;
const ROUNDS: usize = 5;
/// The least that spooling may manage, over a plain sequential write of as many bytes.
const TARGET: f64 = 0.7;
const PATIENCE: Duration = Duration::from_secs(60);

const SYNC_MODES: [&str; 3] = ["spool.sync=100", "spool.sync=1000", "spool.sync=always"];
/// Each replays what the sync mode at its index has spooled.
const REPLAYS: [&str; 3] = [
    "spool.sendfile=true",
    "spool.sendfile=false",
    "spool.sync=always",
];

#[derive(Clone, Copy)]
struct Cost {
    megabytes_a_second: f64,
    cpu_nanos_a_byte: f64,
}

/// `work` returns how many bytes it moved.
fn measure(work: impl FnOnce() -> u64) -> (u64, Cost) {
    let (start, cpu) = (Instant::now(), ProcessTime::now());
    let bytes = work();
    let cost = Cost {
        megabytes_a_second: bytes as f64 / 1e6 / start.elapsed().as_secs_f64(),
        cpu_nanos_a_byte: cpu.elapsed().as_nanos() as f64 / bytes as f64,
    };
    (bytes, cost)
}

/// An address that refuses connections: this process holds the port, and does not listen on it.
fn nowhere() -> String {
    static SOCKET: LazyLock<Socket> = LazyLock::new(|| {
        let socket = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
        socket
            .bind(&SocketAddr::from(([127, 0, 0, 1], 0)).into())
            .unwrap();
        socket
    });
    SOCKET
        .local_addr()
        .unwrap()
        .as_socket()
        .unwrap()
        .to_string()
}

fn scratch() -> TempDir {
    TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap()
}

fn start(address: &str, dir: &Path, setting: &str) -> Producer {
    let (name, value) = setting.split_once('=').unwrap();
    let config = Config::builder()
        .bootstrap_servers(address)
        .spool_dir(dir)
        .set(name, value);
    Producer::new(config.build().unwrap()).unwrap()
}

/// From the first send, with the cluster down, to the end of the flush.
fn spool(broker: &str, setting: &str, value: &[u8], volume: usize) -> (TempDir, u64, Cost) {
    let dir = scratch();
    start(broker, dir.path(), setting)
        .partitions_for("t", PATIENCE)
        .unwrap();
    let producer = start(&nowhere(), dir.path(), setting);
    producer.partitions_for("t", PATIENCE).unwrap();
    let (mut writer, records) = (producer.writer("t"), [Record::new(value); 64]);
    let sends = volume / value.len() / records.len();
    let (bytes, cost) = measure(|| {
        (0..sends).for_each(|_| writer.send_many(&records, None).unwrap());
        assert_eq!(
            producer.flush().unwrap().spooled,
            (sends * records.len()) as u64
        );
        producer.spool_status().unwrap().disk_bytes
    });
    (dir, bytes, cost)
}

/// One file, a mebibyte a call, and one sync at the end.
fn write_plainly(value: &[u8], bytes: u64) -> Cost {
    let (dir, block) = (scratch(), value.repeat(MIB / value.len()));
    let work = || {
        let mut file = File::create(dir.path().join("plain")).unwrap();
        for start in (0..bytes as usize).step_by(block.len()) {
            file.write_all(&block[..block.len().min(bytes as usize - start)])
                .unwrap();
        }
        file.sync_data().unwrap();
        bytes
    };
    measure(work).1
}

/// From the start of a producer until nothing is waiting. The segments are in the page cache.
fn replay(broker: &str, dir: &Path, setting: &str, bytes: u64) -> Cost {
    let work = || {
        let (producer, start) = (start(broker, dir, setting), Instant::now());
        while producer.spool_status().unwrap().waiting_records > 0 {
            assert!(start.elapsed() < PATIENCE, "{:?}", producer.spool_status());
            std::thread::sleep(Duration::from_millis(1));
        }
        assert_eq!(producer.spool_status().unwrap().set_aside_count, 0);
        bytes
    };
    measure(work).1
}

fn median(values: impl Iterator<Item = f64>) -> f64 {
    let mut values: Vec<_> = values.collect();
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

/// Returns the median of the rounds' ratios of `costs` to `base`.
fn print_row(name: &str, costs: &[Cost], base: &[Cost]) -> f64 {
    let rate = median(costs.iter().map(|it| it.megabytes_a_second));
    let cpu = median(costs.iter().map(|it| it.cpu_nanos_a_byte));
    let pairs = costs.iter().zip(base);
    let ratio = median(pairs.map(|(it, base)| it.megabytes_a_second / base.megabytes_a_second));
    println!("{name:28}{rate:8.0}{ratio:8.2}{cpu:14.2}");
    ratio
}

fn main() {
    let cluster = ClusterProcess::start(PARTITIONS);
    let broker = &cluster.address;
    let mut value = [0; VALUE_LEN];
    fastrand::Rng::with_seed(1).fill(&mut value);

    let (mut plain, mut spooled, mut replayed) =
        (vec![], [const { vec![] }; 3], [const { vec![] }; 3]);
    for _ in 0..ROUNDS {
        for mode in 0..SYNC_MODES.len() {
            let (dir, bytes, cost) = spool(broker, SYNC_MODES[mode], &value, VOLUME);
            spooled[mode].push(cost);
            replayed[mode].push(replay(broker, dir.path(), REPLAYS[mode], bytes));
            plain.extend((mode == 0).then(|| write_plainly(&value, bytes)));
        }
    }

    println!(
        "{} MiB of {VALUE_LEN}-byte values, {PARTITIONS} partitions, median of {ROUNDS} rounds",
        VOLUME / MIB
    );
    println!(
        "\n{:28}{:>8}{:>8}{:>14}",
        "To disk", "MB/s", "ratio", "CPU ns/byte"
    );
    print_row("plain write and sync", &plain, &plain);
    let ratios: Vec<_> = (SYNC_MODES.iter().zip(&spooled))
        .map(|(name, costs)| print_row(name, costs, &plain))
        .collect();
    let verdict = if ratios[0] >= TARGET { "met" } else { "MISSED" };
    println!("target, {TARGET} of a plain write with the default sync: {verdict}");
    println!("\nReplay");
    for (name, costs) in REPLAYS.iter().zip(&replayed) {
        print_row(name, costs, &replayed[1]);
    }

    println!("\n{:28}{:>8}", "Recovery", "ms");
    for size in [32, 128, 512] {
        let (dir, ..) = spool(broker, SYNC_MODES[0], &value, size * MIB);
        let millis = median((0..ROUNDS).map(|_| {
            let began = Instant::now();
            let _producer = start(&nowhere(), dir.path(), SYNC_MODES[0]);
            began.elapsed().as_secs_f64() * 1e3
        }));
        println!("{:28}{millis:8.1}", format!("{size} MiB"));
    }
}
