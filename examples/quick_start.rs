//! Sends one record and waits for its offset.
//!
//! `cargo run --example quick_start -- localhost:9092 orders`

use batchwright::{Config, Producer, Record};

fn main() -> batchwright::Result<()> {
    let mut args = std::env::args().skip(1);
    let brokers = args.next().unwrap_or("localhost:9092".into());
    let topic = args.next().unwrap_or("orders".into());

    let producer = Producer::new(Config::new(brokers)?)?;
    let delivery = producer.send(&topic, Record::new("shipped").key("order-17"))?;
    println!("{:?}", delivery.wait()?);
    Ok(())
}
