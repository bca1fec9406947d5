//! Hosts and services that are stricter than Rust's runtime and Kafka.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;

use batchwright::{Config, Producer, Record};
use testbed::shared;

use super::proxy::{API_VERSIONS, Proxy, replace};

/// Has the test binary play a host that listens for SIGPIPE, against this broker and topic.
const HOST: &str = "BATCHWRIGHT_TEST_SIGPIPE_HOST";

#[test]
fn a_dropped_connection_raises_no_sigpipe() {
    let Ok(target) = std::env::var(HOST) else {
        // In a process of its own, where no other test's pipe can raise the signal.
        let kafka = shared();
        let target = format!(
            "{} {}",
            kafka.bootstrap(),
            kafka.new_topic("sigpipe", 1, &[])
        );
        let mut host = kafka.command(std::env::current_exe().unwrap());
        host.arg("a_dropped_connection_raises_no_sigpipe")
            .env(HOST, target);
        let output = host.stdout(std::process::Stdio::piped()).output().unwrap();
        let printed = String::from_utf8_lossy(&output.stdout);
        return assert!(printed.contains(" 1 passed"), "{printed}");
    };
    let (brokers, topic) = target.split_once(' ').unwrap();
    let is_raised = Arc::new(AtomicBool::new(false));
    signal_hook::flag::register(signal_hook::consts::SIGPIPE, is_raised.clone()).unwrap();

    let (proxy, batches) = (Proxy::start(brokers), AtomicUsize::new(0));
    let config = Config::builder().bootstrap_servers(proxy.bootstrap());
    // The handler runs on the I/O thread, which then writes on before it next looks at the socket.
    let producer =
        Producer::builder(config.set("acks", "0").build().unwrap()).on_batch(move |_| {
            if batches.fetch_add(1, Ordering::Relaxed) % 10 == 0 {
                proxy.cut();
                std::thread::sleep(Duration::from_millis(20));
            }
        });
    let producer = producer.build().unwrap();
    (0..1000).for_each(|_| producer.enqueue(topic, Record::new(&[0; 1000])).unwrap());
    assert!(producer.flush().is_err());
    assert!(!is_raised.load(Ordering::Relaxed));
    assert!(producer.metrics().reconnects > 3);
}

#[test]
fn the_defaults_suit_azure_event_hubs() {
    const METADATA: u8 = 3;
    let kafka = shared();
    let (topic, proxy) = (
        kafka.new_topic("hubs", 16, &[]),
        Proxy::start(&kafka.bootstrap()),
    );
    proxy.rules().edit = Some(|key, reply| {
        if key == API_VERSIONS {
            replace(
                reply,
                &[0, METADATA, 0, 0, 0, 13],
                &[0, METADATA, 0, 0, 0, 5],
            );
        }
        false
    });
    let producer = Producer::new(Config::new(proxy.bootstrap()).unwrap()).unwrap();
    // Sixteen of these, each in a batch, come to 1,048,576 bytes.
    let value = vec![7; (1 << 16) - 72];
    for _ in 0..3 {
        // Behind requests that are held, every partition gets a batch ready.
        proxy.rules().allowance = Some(0);
        for partition in (0..16).cycle().take(16 * 12) {
            producer
                .enqueue(&topic, Record::new(&value).partition(partition))
                .unwrap();
        }
        proxy.rules().allowance = None;
        producer.flush().unwrap();
    }
    assert_eq!(kafka.end_offsets(&topic), [36; 16]);
    let rules = proxy.rules();
    // A request that has reached the limit lacks less than a batch.
    assert!(
        (1_046_528 - (256 << 10)..=1_046_528).contains(&rules.largest_request),
        "{}",
        rules.largest_request
    );
    assert!(rules.requests.contains(&(METADATA.into(), 5)));
    drop(rules);

    // Azure drops a flow after 240 s. Linux lists a keep-alive timer as kind 2, in hundredths of a second.
    #[cfg(target_os = "linux")]
    testbed::wait_until("a keep-alive probe is due within a minute", || {
        let port: u16 = proxy
            .bootstrap()
            .rsplit_once(':')
            .unwrap()
            .1
            .parse()
            .unwrap();
        let sockets = std::fs::read_to_string("/proc/net/tcp").unwrap();
        sockets.lines().any(|line| {
            let fields: Vec<_> = line.split_whitespace().collect();
            let timer = fields[5]
                .strip_prefix("02:")
                .filter(|_| fields[2].ends_with(&format!(":{port:04X}")));
            timer.is_some_and(|left| u32::from_str_radix(left, 16).unwrap() <= 6000)
        })
    });
}
