//! A Tokio service: each line that a client sends becomes a record, and is answered with its
//! offset. Ctrl-C stops it without losing a record that it has accepted.
//!
//! `cargo run --example async_service -- localhost:9092 events`, then `nc 127.0.0.1 PORT`

use std::error::Error;
use std::time::Duration;

use batchwright::{Config, Producer, Record};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::JoinSet;

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let mut args = std::env::args().skip(1);
    let brokers = args.next().unwrap_or("localhost:9092".into());
    let topic = args.next().unwrap_or("events".into());

    let producer = Producer::new(Config::new(brokers)?)?;
    // Fail at start-up, not at the first request, if the cluster or the topic is out of reach.
    producer
        .partitions_for_async(&topic, Duration::from_secs(10))
        .await?;
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    println!("listening on {}", listener.local_addr()?);

    let (stop, stopping) = watch::channel(());
    let mut clients = JoinSet::new();
    let mut interrupt = std::pin::pin!(tokio::signal::ctrl_c());
    loop {
        tokio::select! {
            biased;
            _ = &mut interrupt => break,
            Some(_) = clients.join_next() => {}
            client = listener.accept() => {
                clients.spawn(serve(client?.0, producer.clone(), topic.clone(), stopping.clone()));
            }
        }
    }

    // Stop reading, deliver what was accepted, and let the last answers go out.
    drop(stop);
    let report = producer.close_async(Duration::from_secs(10)).await;
    clients.join_all().await;
    println!("{} records acknowledged", report?.acknowledged);
    Ok(())
}

async fn serve(
    client: TcpStream,
    producer: Producer,
    topic: String,
    mut stopping: watch::Receiver<()>,
) -> std::io::Result<()> {
    let (input, mut output) = client.into_split();
    let mut lines = BufReader::new(input).lines();
    loop {
        let line = tokio::select! {
            line = lines.next_line() => line?,
            _ = stopping.changed() => None,
        };
        let Some(line) = line else { return Ok(()) };
        // The first wait is for room, which is the back pressure; the second is for the broker.
        let result = async { producer.send_async(&topic, Record::new(&line)).await?.await };
        let answer = match result.await.map(|delivered| delivered.offset()) {
            Ok(Some(offset)) => format!("offset {offset}\n"),
            Ok(None) => "accepted\n".into(),
            Err(error) => format!("error: {error}\n"),
        };
        output.write_all(answer.as_bytes()).await?;
    }
}
