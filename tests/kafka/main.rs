//! Tests against real Kafka. They are one binary so that they can share brokers.

mod cli;
mod cli_certificates;
mod cli_input;
mod cli_outage;
mod cli_perf;
mod cli_produce;
mod cli_settings;
mod codecs;
mod examples;
mod faults;
mod fidelity;
mod growth;
mod kfake;
mod logins;
mod monitoring;
mod security;
mod spool_limits;
mod spool_outage;
mod spool_replay;
mod transactions;
mod versions;
mod zones;
