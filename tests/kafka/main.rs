//! Tests against real Kafka. They are one binary so that they can share brokers.

mod codecs;
mod examples;
mod security;
mod versions;
