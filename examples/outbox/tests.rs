//! The whole service, against the fake cluster.

use std::net::SocketAddr;
use std::ops::Range;
use std::time::Instant;

use batchwright::testing::{ErrorCode, FakeCluster, Fault};
use tokio::sync::oneshot;
use tokio::task::JoinHandle;

use super::*;

const KEYS: u64 = 5;
const PARTITIONS: u32 = 2;

struct Rig {
    cluster: FakeCluster,
    service: Service,
    http: SocketAddr,
    running: Option<(oneshot::Sender<()>, JoinHandle<batchwright::Result<()>>)>,
}

impl Rig {
    async fn start(delivery_timeout: Duration) -> Self {
        let cluster = FakeCluster::start(3).unwrap();
        cluster.create_topic("orders", PARTITIONS);
        let config = Config::builder()
            .bootstrap_servers(cluster.bootstrap_servers())
            .set("metadata.max.age.ms", "200")
            .delivery_timeout(delivery_timeout);
        let service = Service::new(config, "orders".into(), PARTITIONS).unwrap();
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (http, (stop, stopped)) = (listener.local_addr().unwrap(), oneshot::channel());
        let clone = service.clone();
        let task = tokio::spawn(async move { clone.run(listener, stopped).await });
        Self {
            cluster,
            service,
            http,
            running: Some((stop, task)),
        }
    }

    fn insert(&self, ids: Range<u64>) {
        for id in ids {
            (self.service.table).insert(id, &format!("key-{}", id % KEYS), &id.to_string());
        }
    }

    async fn until(&self, condition: impl Fn(&Service) -> bool) {
        let deadline = Instant::now() + Duration::from_secs(60);
        while !condition(&self.service) {
            assert!(Instant::now() < deadline, "the condition never held");
            tokio::time::sleep(Duration::from_millis(2)).await;
        }
    }

    async fn get(&self, path: &str) -> String {
        let mut socket = TcpStream::connect(self.http).await.unwrap();
        let request = format!("GET {path} HTTP/1.1\r\nHost: outbox\r\n\r\n");
        socket.write_all(request.as_bytes()).await.unwrap();
        let mut reply = String::new();
        socket.read_to_string(&mut reply).await.unwrap();
        reply
    }

    async fn stop(&mut self) {
        let (stop, task) = self.running.take().unwrap();
        drop(stop);
        task.await.unwrap().unwrap();
    }

    /// The log has exactly these rows, each key's in order. A consumer would drop the repeats.
    fn assert_log_has(&self, ids: impl Iterator<Item = u64>) {
        let records = self.cluster.records("orders").into_iter();
        let id = |bytes: &[u8]| str::from_utf8(bytes).unwrap().parse::<u64>().unwrap();
        let mut logged = Vec::from_iter(records.map(|it| id(it.headers[0].1.as_ref().unwrap())));
        let (mut seen, mut expected) = (HashSet::new(), Vec::from_iter(ids));
        logged.retain(|id| seen.insert(*id));
        logged.sort_by_key(|id| id % KEYS);
        expected.sort_by_key(|id| id % KEYS);
        assert_eq!(logged, expected);
    }
}

#[tokio::test]
async fn rows_are_done_once_acknowledged_and_a_shutdown_waits_for_that() {
    let mut rig = Rig::start(Duration::from_secs(60)).await;
    rig.insert(0..1000);
    rig.until(|it| it.table.len() == 0).await;
    assert!(rig.get("/health").await.starts_with("HTTP/1.0 200"));
    let page = rig.get("/metrics").await;
    assert!(
        page.contains("\nkafka_producer_record_send_total{topic=\"orders\"} 1000\n"),
        "{page}"
    );
    assert!(
        page.contains("latency_seconds_bucket{broker=\"1\",le=\"+Inf\"}"),
        "{page}"
    );
    let (name, context) = rig.cluster.records("orders").remove(0).headers.remove(1);
    assert_eq!((&*name, context.unwrap().len()), ("traceparent", 55));

    rig.cluster.hold_writes(true);
    rig.insert(1000..1010);
    rig.until(|it| it.producer.metrics().records_queued == 10)
        .await;
    assert_eq!(rig.service.table.len(), 10);
    let (stop, task) = rig.running.take().unwrap();
    drop(stop);
    while !rig.get("/health").await.contains("closed") {}
    rig.cluster.hold_writes(false);
    task.await.unwrap().unwrap();
    assert_eq!(rig.service.table.len(), 0);
    rig.assert_log_has(0..1010);
}

#[tokio::test]
async fn an_outage_that_outlasts_the_delivery_timeout_loses_and_reorders_nothing() {
    let mut rig = Rig::start(Duration::from_secs(1)).await;
    rig.insert(0..100);
    rig.until(|it| it.table.len() == 0).await;

    (0..3).for_each(|broker| rig.cluster.stop_broker(broker));
    rig.insert(100..200);
    rig.until(|it| it.producer.metrics().records_failed > 0)
        .await;
    rig.insert(200..300);
    assert!(rig.get("/health").await.starts_with("HTTP/1.0 503"));
    assert_eq!(rig.service.table.len(), 200);

    rig.cluster.inject("orders", 0, Fault::LoseReply, 1);
    (rig.cluster).inject(
        "orders",
        1,
        Fault::Refuse(ErrorCode::NOT_ENOUGH_REPLICAS),
        2,
    );
    (0..3).for_each(|broker| rig.cluster.start_broker(broker));
    rig.until(|it| it.table.len() == 0).await;
    rig.stop().await;
    rig.assert_log_has(0..300);
}

#[tokio::test]
async fn a_refused_row_holds_back_its_own_key_until_it_is_repaired() {
    // The broker refuses the first, and the producer itself the second.
    for len in [5000, 2 << 20] {
        let mut rig = Rig::start(Duration::from_secs(60)).await;
        rig.cluster.set_max_message_bytes(2000);
        rig.insert(0..100);
        rig.service.table.insert(42, "key-2", &"x".repeat(len));
        let is_held = |id: &u64| *id >= 42 && id % KEYS == 2;
        rig.until(|it| it.table.due().is_empty()).await;
        rig.assert_log_has((0..100).filter(|id| !is_held(id)));
        assert_eq!(rig.service.table.len(), (0..100).filter(is_held).count());

        rig.insert(42..43);
        rig.until(|it| it.table.len() == 0).await;
        rig.stop().await;
        rig.assert_log_has(0..100);
    }
}

#[tokio::test]
async fn a_failure_that_is_no_fault_of_the_row_rejects_nothing() {
    for code in [
        ErrorCode::TOPIC_AUTHORIZATION_FAILED,
        ErrorCode::POLICY_VIOLATION,
    ] {
        let mut rig = Rig::start(Duration::from_secs(60)).await;
        (0..PARTITIONS).for_each(|it| rig.cluster.inject("orders", it, Fault::Refuse(code), 1));
        rig.insert(0..100);
        rig.until(|it| it.table.due().is_empty()).await;
        assert!(rig.service.producer.metrics().records_failed > 0);
        rig.stop().await;
        rig.assert_log_has(0..100);
    }
}

#[tokio::test]
async fn no_key_moves_when_the_topic_grows() {
    let mut rig = Rig::start(Duration::from_secs(60)).await;
    rig.insert(0..100);
    rig.until(|it| it.table.len() == 0).await;
    rig.cluster.create_topic("orders", 7);
    let count = |it: &Service| it.producer.partitions_for("orders", HEALTH_LIMIT);
    rig.until(|it| count(it) == Ok(7)).await;
    rig.insert(100..200);
    rig.until(|it| it.table.len() == 0).await;
    rig.stop().await;
    let records = rig.cluster.records("orders").into_iter();
    let places: HashSet<_> = records.map(|it| (it.key, it.partition)).collect();
    assert_eq!(places.len() as u64, KEYS);
}
