//! Tests against real Kafka. They are one binary so that they can share brokers.

mod examples;
mod versions;
