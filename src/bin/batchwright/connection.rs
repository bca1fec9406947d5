//! The flags that every sending command shares.

use std::path::PathBuf;

use batchwright::accumulator::AccumulatorKind;
use batchwright::{Config, ConfigBuilder, Producer, TransactionalProducer};
use clap::Args;
use clap::builder::PossibleValuesParser;

use crate::Outcome;

#[derive(Args)]
pub struct Connection {
    /// The brokers to ask first, separated by commas; overrides bootstrap.servers
    #[arg(long, value_name = "HOST:PORT", alias = "bootstrap-servers")]
    bootstrap_server: Option<String>,

    /// The older spelling, which yields to the newer
    #[arg(long, value_name = "HOST:PORT", hide = true)]
    broker_list: Option<String>,

    /// A properties file of producer settings, with Java's or librdkafka's names
    #[arg(long, value_name = "FILE", alias = "producer.config")]
    command_config: Option<PathBuf>,

    /// A producer setting, which overrides the file's; may be repeated
    #[arg(long, value_name = "KEY=VALUE", num_args = 1.., aliases = ["producer-property", "producer-props"])]
    command_property: Vec<String>,

    /// The codec, gzip if none is named; overrides compression.type
    #[arg(long, value_name = "CODEC", num_args = 0..=1, default_missing_value = "gzip", ignore_case = true)]
    #[arg(value_parser = ["none", "gzip", "snappy", "lz4", "zstd"])]
    compression_codec: Option<String>,

    /// The record accumulator, cas unless the settings name another; overrides accumulator
    #[arg(long, ignore_case = true)]
    #[arg(value_parser = PossibleValuesParser::new(AccumulatorKind::ALL.iter().map(|kind| kind.name())))]
    accumulator: Option<String>,
}

impl Connection {
    /// The file's settings, then the properties, then the flags.
    pub fn settings(&self) -> Outcome<ConfigBuilder> {
        let brokers = self.bootstrap_server.as_ref().or(self.broker_list.as_ref());
        if brokers.is_none() && self.command_config.is_none() && self.command_property.is_empty() {
            return Err("give --bootstrap-server HOST:PORT, or a --command-config file that sets bootstrap.servers".into());
        }
        let mut builder = Config::builder();
        if let Some(file) = &self.command_config {
            builder = builder.properties_file(file);
        }
        builder = builder.set_all(pairs("--command-property", &self.command_property)?);
        if let Some(codec) = &self.compression_codec {
            builder = builder.set("compression.type", codec);
        }
        if let Some(kind) = &self.accumulator {
            builder = builder.set("accumulator", kind);
        }
        if let Some(list) = brokers {
            builder = builder.bootstrap_servers(list);
        }
        Ok(builder)
    }
}

/// Splits each `KEY=VALUE`. This is not left to clap, whose errors would repeat a password.
pub fn pairs<'a>(flag: &str, values: &'a [String]) -> Outcome<Vec<(&'a str, &'a str)>> {
    let split = |(index, value): (usize, &'a String)| {
        let number = index + 1;
        let fault =
            || format!("{flag} takes KEY=VALUE, but value number {number} has no `=`").into();
        value.split_once('=').ok_or_else(fault)
    };
    values.iter().enumerate().map(split).collect()
}

/// A producer that has found `topic`, so that a wrong address or password shows before any input.
pub fn connect(config: &Config, topic: &str) -> Outcome<Producer> {
    let producer = Producer::new(config.clone())?;
    producer.partitions_for(topic, config.max_block())?;
    Ok(producer)
}

/// As [`connect`], for settings that have a `transactional.id`.
pub fn connect_transactional(config: &Config, topic: &str) -> Outcome<TransactionalProducer> {
    let producer = TransactionalProducer::new(config.clone())?;
    producer.partitions_for(topic, config.max_block())?;
    Ok(producer)
}

/// Gives an end that is under way as long as a record gets, and says if that was not enough.
pub fn close_transactional(producer: &TransactionalProducer, config: &Config) {
    if let Err(left_open) = producer.close(config.delivery_timeout()) {
        crate::say(left_open);
    }
}

/// The setting that limits a record's size, with its value.
pub fn size_limit(config: &Config) -> String {
    let bytes = config.max_request_size();
    let setting = if bytes == config.buffer_memory() {
        "buffer.memory"
    } else {
        "max.request.size"
    };
    format!("{setting} ({bytes} bytes)")
}
