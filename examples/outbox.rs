//! An outbox relay: it sends a table's rows to Kafka, and marks each row done only when its record
//! is acknowledged. No row overtakes a failed row of its key. It serves `/health` and Prometheus
//! `/metrics`, and stops cleanly at Ctrl-C or SIGTERM.
//!
//! `cargo run --example outbox -- localhost:9092 orders 12`, then type rows as `KEY VALUE`. The
//! number is how many partitions the keys are spread over, and must be the same in every run.
//! Its tests need no Kafka: `cargo test --features testing --example outbox`.

use std::collections::{BTreeMap, HashSet};
use std::error::Error;
use std::fmt::{self, Write};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use batchwright::producer::{Histogram, Metrics, TopicMetrics};
use batchwright::{Config, ConfigBuilder, ErrorKind, Header, OwnedRecord, Producer};
use futures_util::{StreamExt, stream};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::{Notify, watch};

const ROWS_A_PASS: usize = 10_000;
const PAUSE_AFTER_FAILURE: Duration = Duration::from_millis(200);
const HEALTH_LIMIT: Duration = Duration::from_secs(2);
const CLOSE_LIMIT: Duration = Duration::from_secs(10);

#[derive(Clone)]
struct Row {
    key: String,
    value: String,
    /// The W3C trace context of the request that wrote the row.
    traceparent: String,
    /// Why Kafka will never take it. It holds back its key's later rows until someone repairs it.
    rejection: Option<String>,
}

/// Stands for a database table. A row that is done is deleted.
#[derive(Default)]
struct Table {
    rows: Mutex<BTreeMap<u64, Row>>,
    changed: Notify,
}

impl Table {
    fn insert(&self, id: u64, key: &str, value: &str) {
        let (trace, span) = (fastrand::u128(1..), fastrand::u64(1..));
        let row = Row {
            key: key.into(),
            value: value.into(),
            traceparent: format!("00-{trace:032x}-{span:016x}-01"),
            rejection: None,
        };
        self.rows.lock().unwrap().insert(id, row);
        self.changed.notify_one();
    }

    /// The oldest rows that may be sent.
    fn due(&self) -> Vec<(u64, Row)> {
        let (rows, mut held_keys) = (self.rows.lock().unwrap(), HashSet::new());
        let due = rows.iter().filter(|(_, row)| {
            held_keys.extend(row.rejection.is_some().then_some(&row.key));
            !held_keys.contains(&row.key)
        });
        (due.take(ROWS_A_PASS).map(|(id, row)| (*id, row.clone()))).collect()
    }

    fn mark_done(&self, id: u64) {
        self.rows.lock().unwrap().remove(&id);
    }

    fn reject(&self, id: u64, why: String) {
        let mut rows = self.rows.lock().unwrap();
        rows.entry(id).and_modify(|row| row.rejection = Some(why));
    }

    fn len(&self) -> usize {
        self.rows.lock().unwrap().len()
    }
}

#[derive(Clone)]
struct Service {
    producer: Producer,
    topic: String,
    table: Arc<Table>,
}

impl Service {
    fn new(config: ConfigBuilder, topic: String, partitions: u32) -> batchwright::Result<Self> {
        // If the topic grew and a key moved, its rows would escape the stop of their old partition.
        let config = config.pin_partitions(&topic, partitions);
        // After a failure, the partition takes no record until `resume`. That keeps each key's order.
        let producer = Producer::new(config.stop_on_failure(true).build()?)?;
        Ok(Self {
            producer,
            topic,
            table: Arc::default(),
        })
    }

    /// Until `shutdown`, after which every record that was accepted still gets its result.
    async fn run(&self, http: TcpListener, shutdown: impl Future) -> batchwright::Result<()> {
        let (stop, stopping) = watch::channel(());
        let closing = async {
            shutdown.await;
            drop(stop);
            // The table already says which rows have not been delivered.
            let _ = self.producer.close_async(CLOSE_LIMIT).await;
            Ok(())
        };
        let serving = tokio::spawn(self.clone().serve(http));
        let outcome = tokio::try_join!(self.relay(stopping), closing);
        serving.abort();
        outcome.map(drop)
    }

    async fn relay(&self, mut stopping: watch::Receiver<()>) -> batchwright::Result<()> {
        while stopping.has_changed().is_ok() {
            let rows = self.table.due();
            if rows.is_empty() {
                tokio::select! {
                    () = self.table.changed.notified() => {}
                    _ = stopping.changed() => {}
                }
            } else if let Err(error) = self.send(rows).await {
                eprintln!("rows are left for the next pass: {error}");
                // The next pass starts at the oldest row that is left, so it leaves no gap.
                self.producer.resume_async(&self.topic).await?;
                tokio::time::sleep(PAUSE_AFTER_FAILURE).await;
            }
        }
        Ok(())
    }

    /// Fails with the first failure, unless every row is done.
    async fn send(&self, rows: Vec<(u64, Row)>) -> batchwright::Result<()> {
        let (sender, mut results) = self.producer.tracked(ROWS_A_PASS);
        let records = stream::iter(rows).map(|(id, row)| Ok((self.record(id, row), id)));
        let sending = async {
            let sent = records.forward(sender.into_sink()).await;
            sent.inspect_err(|refused| self.note_failure(refused.unsent[0].1, &refused.error))
        };
        let marking = async {
            let mut outcome = Ok(());
            while let Some((id, result)) = results.next().await {
                match &result {
                    Ok(_) => self.table.mark_done(id),
                    Err(error) => self.note_failure(id, error),
                }
                outcome = outcome.and(result.map(drop));
            }
            outcome
        };
        let (sent, marked) = tokio::join!(sending, marking);
        marked.and(sent.map_err(Into::into))
    }

    fn record(&self, id: u64, row: Row) -> OwnedRecord {
        // A row whose failure "may be written" is sent again. Consumers drop repeats by its id.
        let id = id.to_string();
        let headers = [
            Header::new("outbox-id", &id),
            Header::new("traceparent", &row.traceparent),
        ];
        OwnedRecord::new(self.topic.clone(), row.value)
            .key(row.key)
            .headers(&headers)
    }

    fn note_failure(&self, id: u64, error: &batchwright::Error) {
        // Any other cause, such as a refused login or a missing ACL, is mended outside the table.
        let is_about_a_record = matches!(
            error.kind(),
            ErrorKind::RecordTooLarge | ErrorKind::InvalidRecord
        );
        if is_about_a_record && !error.is_retriable() {
            eprintln!("row {id} is rejected, and holds back its key: {error}");
            self.table.reject(id, error.to_string());
        }
    }

    async fn serve(self, http: TcpListener) {
        loop {
            match http.accept().await {
                Ok((client, _)) => {
                    let answer = self.clone().answer(client);
                    tokio::spawn(tokio::time::timeout(5 * HEALTH_LIMIT, answer));
                }
                Err(_) => tokio::time::sleep(PAUSE_AFTER_FAILURE).await,
            }
        }
    }

    /// Just enough HTTP for a probe and a scraper.
    async fn answer(self, mut client: TcpStream) -> std::io::Result<()> {
        let mut head = BufReader::new((&mut client).take(16 << 10)).lines();
        let request = head.next_line().await?.unwrap_or_default();
        while head.next_line().await?.is_some_and(|line| !line.is_empty()) {}
        let (status, body) = match request.split(' ').nth(1) {
            Some("/health") => {
                match (self
                    .producer
                    .check_health_async(&[&self.topic], HEALTH_LIMIT))
                .await
                {
                    Ok(()) => ("200 OK", "ok\n".into()),
                    Err(error) => ("503 Service Unavailable", format!("{error}\n")),
                }
            }
            Some("/metrics") => {
                let page = prometheus(&self.producer.metrics(), self.table.len());
                ("200 OK", page.map_err(std::io::Error::other)?)
            }
            _ => ("404 Not Found", "try /health or /metrics\n".into()),
        };
        let reply =
            format!("HTTP/1.0 {status}\r\nContent-Type: text/plain; version=0.0.4\r\n\r\n{body}");
        client.write_all(reply.as_bytes()).await
    }
}

fn prometheus(metrics: &Metrics, rows: usize) -> Result<String, fmt::Error> {
    let mut page = format!("# TYPE outbox_rows gauge\noutbox_rows {rows}\n");
    type Figure = fn(&TopicMetrics) -> u64;
    let by_topic: [(_, Figure); 3] = [
        ("record_send_total", |it| it.record_send_total),
        ("record_retry_total", |it| it.record_retry_total),
        ("record_error_total", |it| it.record_error_total),
    ];
    for (name, figure) in by_topic {
        writeln!(page, "# TYPE kafka_producer_{name} counter")?;
        for (topic, figures) in &metrics.topics {
            writeln!(
                page,
                "kafka_producer_{name}{{topic=\"{topic}\"}} {}",
                figure(figures)
            )?;
        }
    }
    let name = "kafka_producer_request_latency_seconds";
    writeln!(page, "# TYPE {name} histogram")?;
    for (id, broker) in &metrics.brokers {
        histogram(
            &mut page,
            name,
            &format!("broker=\"{id}\","),
            &broker.request_latency,
        )?;
    }
    let name = "kafka_producer_record_queue_time_seconds";
    writeln!(page, "# TYPE {name} histogram")?;
    histogram(&mut page, name, "", &metrics.record_queue_time)?;
    Ok(page)
}

/// Each of `labels` ends in a comma.
fn histogram(page: &mut String, name: &str, labels: &str, times: &Histogram) -> fmt::Result {
    for (bound, count) in times.buckets() {
        writeln!(
            page,
            "{name}_bucket{{{labels}le=\"{}\"}} {count}",
            bound.as_secs_f64()
        )?;
    }
    writeln!(
        page,
        "{name}_bucket{{{labels}le=\"+Inf\"}} {}",
        times.count()
    )?;
    writeln!(page, "{name}_sum{{{labels}}} {}", times.sum().as_secs_f64())?;
    writeln!(page, "{name}_count{{{labels}}} {}", times.count())
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let args = Vec::from_iter(std::env::args().skip(1));
    let [brokers, topic, partitions] = &args[..] else {
        return Err("usage: outbox BROKERS TOPIC PARTITIONS".into());
    };
    let config = Config::builder().bootstrap_servers(brokers);
    let service = Service::new(config, topic.clone(), partitions.parse()?)?;

    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    let shutdown = async {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    };
    let http = TcpListener::bind("127.0.0.1:0").await?;
    println!("serving /health and /metrics on {}", http.local_addr()?);

    let table = service.table.clone();
    std::thread::spawn(move || {
        for (line, id) in std::io::stdin().lines().map_while(Result::ok).zip(0..) {
            let (key, value) = line.split_once(' ').unwrap_or((&line, ""));
            table.insert(id, key, value);
        }
    });
    service.run(http, shutdown).await?;
    println!("{} rows are left", service.table.len());
    Ok(())
}

#[cfg(all(test, feature = "testing"))]
#[path = "outbox/tests.rs"]
mod tests;
